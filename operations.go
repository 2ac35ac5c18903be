package rocegen

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/rocegen/rocegen/internal/rc"
)

// The operations in this file use the first queue pair. Each comes after all that was
// queued before it, and returns when it is done. An error that leaves open whether it was carried
// out is ErrUnconfirmed.

// Region returns the peer's region, as it or the options told it.
func (s *Sender) Region() Region {
	r := s.stream.Region()
	return Region{Address: r.Addr, Length: r.Len, RKey: r.RKey}
}

// PrivateData returns that of the peer's REP, with the zeros that pad it. It is nil
// where there was no RDMA-CM handshake.
func (s *Sender) PrivateData() []byte { return s.stream.PrivateData() }

func (s *Sender) do(ctx context.Context, offset uint64, m *rc.Message) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	if err := cmp.Or(s.usable(), ctx.Err()); err != nil {
		return err
	}
	if s.queued != nil {
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	err := s.stream.Do(ctx, offset, m)
	refused := errors.Is(err, ErrInvalid) || errors.Is(err, ErrUnsuitable) || errors.Is(err, ErrRefused)
	if err == nil || refused || m.Operation == rc.Read {
		return err
	}
	return fmt.Errorf("%w; the operation is %w, so a second try may carry it out twice", err, ErrUnconfirmed)
}

// Read READs length bytes at an offset in the region. It needs the transport Reliable.
func (s *Sender) Read(ctx context.Context, offset uint64, length int) ([]byte, error) {
	m := rc.Message{Operation: rc.Read, Length: length}
	if err := s.do(ctx, offset, &m); err != nil {
		return nil, err
	}
	return m.Data, nil
}

// SendMessage SENDs data to the peer's receive queue.
func (s *Sender) SendMessage(ctx context.Context, data []byte) error {
	return s.do(ctx, 0, &rc.Message{Operation: rc.Send, Length: len(data), Data: bytes.Clone(data)})
}

// WriteImmediate WRITEs data at an offset in the region, and hands the peer's receive
// queue the immediate value.
func (s *Sender) WriteImmediate(ctx context.Context, offset uint64, data []byte, immediate uint32) error {
	m := rc.Message{Length: len(data), Data: bytes.Clone(data), HasImmediate: true, Immediate: immediate}
	return s.do(ctx, offset, &m)
}

// FetchAdd adds to the 8 bytes at an offset in the region, and returns what they held.
// It needs the transport Reliable.
func (s *Sender) FetchAdd(ctx context.Context, offset, amount uint64) (earlier uint64, err error) {
	return s.atomic(ctx, offset, rc.Message{Operation: rc.FetchAdd, Word: amount})
}

// CompareSwap sets the 8 bytes at an offset in the region to swap if they equal compare,
// and returns what they held. It needs the transport Reliable.
func (s *Sender) CompareSwap(ctx context.Context, offset, compare, swap uint64) (earlier uint64, err error) {
	return s.atomic(ctx, offset, rc.Message{Operation: rc.CompareSwap, Word: swap, Compare: compare})
}

func (s *Sender) atomic(ctx context.Context, offset uint64, m rc.Message) (uint64, error) {
	m.Length = 8
	if err := s.do(ctx, offset, &m); err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(m.Data), nil
}
