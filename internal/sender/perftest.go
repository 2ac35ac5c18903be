package sender

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// Peer is the kind of program at the other end.
type Peer uint8

// The peers.
const (
	// DTA tells its region in one SEND.
	DTA Peer = iota
	// Perftest is the server of `ib_write_bw -R`.
	Perftest
)

// PeerNames lists the names of the peers, by value.
var PeerNames = []string{"dta", "perftest"}

const (
	perftestPort = 18515
	// perftestVersion is the release whose exchange we speak.
	perftestVersion = "6.06"
	// perftestRegion is the server's default message size. It does not tell its own.
	perftestRegion = 65536

	// The record that describes a queue pair.
	recordLen  = 56
	recordQPN  = 8
	recordRKey = 16
	recordAddr = 24
	recordGID  = 32
)

// perftest is the control connection to ib_write_bw. Each SEND of ours is
// answered by one of the same size.
type perftest struct {
	sender  *Sender
	control *lane
	version string // the server's
	record  []byte // ours, once the server waits for WRITEs
}

// exchange sends each message in turn, and returns the answer to the last.
func (p *perftest) exchange(ctx context.Context, messages ...[]byte) (answer []byte, err error) {
	s, l := p.sender, p.control
	for _, message := range messages {
		l.conn.Endpoint().Call(func(clock.Time) {
			l.conn.Requester.Post(&rc.Message{Operation: rc.Send, Length: len(message), Data: message})
		})
		if answer, err = s.receive(ctx, l); err != nil {
			return nil, err
		}
		if len(answer) != len(message) {
			return nil, fmt.Errorf("%s is %w for Options.Peer perftest: it answered a SEND of %d bytes with %d (its version: %q); start it as `ib_write_bw -R` with no other option, "+
				"from a release that works with a client of version %s", s.name(l.port), ErrUnsuitable, len(message), len(answer), p.version, perftestVersion)
		}
	}
	return answer, nil
}

// connectPerftest makes the control connection and then the one for data.
func (st *Stream) connectPerftest(ctx context.Context) error {
	const pageLen, cacheLineLen = 4096, 64
	s, p, be := st.sender, &perftest{sender: st.sender}, binary.BigEndian
	a := attempt{port: st.options.Port, params: endpoint.Params{Transport: s.transport(&st.parts[0].pool, 1)}}
	err := s.persist(ctx, func(patience time.Duration) (err error) {
		if a.params.Flow, err = s.flow(ctx); err != nil {
			return err
		}
		a.patience, a.params.Flow.SrcPort = patience, sourcePort(rand.Uint32())
		control := a
		control.params.Transport.Transport = rc.Reliable
		p.control, err = s.handshake(ctx, control)
		return err
	})
	if err != nil {
		return err
	}
	st.perftest = p
	version, err := p.exchange(ctx, append([]byte(perftestVersion), make([]byte, 16-len(perftestVersion))...))
	if err != nil {
		return err
	}
	version, _, _ = bytes.Cut(version, []byte{0})
	p.version = string(version)
	mtuCode := byte('0' + bits.Len(uint(s.options.Link.MTU/roce.MinMTU)))
	blank := make([]byte, recordLen)
	if _, err = p.exchange(ctx, be.AppendUint32(nil, pageLen), be.AppendUint32(nil, cacheLineLen), []byte{mtuCode, 0}, blank); err != nil {
		return err
	}
	a.params.LocalQPN = st.options.LocalQPN
	data, err := p.connectData(ctx, a)
	if err != nil {
		return err
	}
	record, gid := make([]byte, recordLen), a.params.Flow.Src.As16()
	be.PutUint32(record[recordQPN:], uint32(data.conn.LocalQPN))
	copy(record[recordGID:], gid[:])
	theirs, err := p.exchange(ctx, blank, record, record, record)
	if err != nil {
		s.drop(data)
		return err
	}
	data.region = dta.Region{Addr: be.Uint64(theirs[recordAddr:]), Len: perftestRegion, RKey: roce.RKey(be.Uint32(theirs[recordRKey:]))}
	s.options.OnEvent(fmt.Sprintf("SEND perftest %q, its region: address %#x, rkey %#x", p.version, data.region.Addr, data.region.RKey))
	p.record = record
	st.adopt(data)
	return nil
}

// connectData waits for the server, which listens anew for its second connection.
func (p *perftest) connectData(ctx context.Context, a attempt) (*lane, error) {
	const pause = 20 * time.Millisecond
	for start := time.Now(); ; {
		l, err := p.sender.handshake(ctx, a)
		var rejected *rejection
		if !errors.As(err, &rejected) || rejected.Reason != cm.InvalidService || time.Since(start) > p.sender.timeout() {
			return l, err
		}
		if err := sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// finish hands the server the figures that it prints, which lets it exit.
func (p *perftest) finish(st *Stream) error {
	if p.record == nil || st.Err() != nil { // the run has told of that failure
		return nil
	}
	done, target := st.Progress(), &st.lanes[0].target
	size := uint64(target.SlotLen())
	if target.Primitive == dta.Append {
		size *= uint64(target.Batch)
	}
	messages := done.Acked / uint64(max(1, st.sender.options.Link.MTU.Frames(int(size))))
	perSecond := float64(messages) / max(done.Ended-done.Started, time.Microsecond).Seconds()
	steps := [][]byte{p.record}
	const noPeak = 0
	for _, figure := range []uint64{size, messages, noPeak, math.Float64bits(perSecond * float64(size) / (1 << 20)), math.Float64bits(perSecond / 1e6)} {
		steps = append(steps, binary.BigEndian.AppendUint64(nil, figure))
	}
	_, err := p.exchange(context.Background(), append(steps, p.record)...)
	return err
}
