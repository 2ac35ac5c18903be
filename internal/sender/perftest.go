package sender

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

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

// perftest is the handshake of ib_write_bw: a control connection, on which the
// two sides describe themselves, and then one for data.
type perftest struct{}

func (perftest) port(dta.Primitive) uint16 { return perftestPort }

func (perftest) check(o *StreamOptions, _ *Options) error {
	switch {
	case o.QPs > 1 || o.Lists > 1:
		return usage.Errorf("Options.Peer perftest drives one queue pair; drop Options.QueuePairs and Options.Lists, " +
			"or use the verbs collector from the examples")
	case o.Verify || o.effect() != dta.OpWrite.Effect():
		return usage.Errorf("ib_write_bw takes plain WRITEs only, so Options.Peer perftest goes with neither " +
			"Options.Verify, Options.Operation nor keyincrement")
	}
	return nil
}

func (perftest) connect(ctx context.Context, st *Stream) error {
	s := st.sender
	control := &perftestControl{sender: s}
	data := handshake{sender: s, port: st.options.Port, feed: st.feeds[0], patience: s.timeout()}
	err := s.persist(ctx, func() error {
		flow, err := s.flow(ctx)
		if err != nil {
			return err
		}
		flow.SrcPort = sourcePort(rand.Uint32())
		data.params = st.params(data.feed, flow, 1)
		first := data
		first.params.LocalQPN = 0
		first.params.Transport.Transport = rc.Reliable
		control.qp, err = first.run(ctx)
		return err
	})
	if err != nil {
		return err
	}
	st.extra = append(st.extra, control.qp)
	if err := control.introduce(ctx); err != nil {
		return err
	}
	qp, err := control.connectData(ctx, data)
	if err != nil {
		return err
	}
	if err := control.describe(ctx, qp); err != nil {
		qp.disconnect()
		return err
	}
	st.adopt(qp)
	st.beforeClose = func() error { return control.finish(st) }
	return nil
}

// perftestControl is the control connection. Each SEND of ours is answered by one
// of the same size.
type perftestControl struct {
	sender  *Sender
	qp      *queuePair
	version string // the server's
	record  []byte // ours
}

// exchange sends each message in turn, and returns the answer to the last.
func (c *perftestControl) exchange(ctx context.Context, messages ...[]byte) (answer []byte, err error) {
	s := c.sender
	for _, message := range messages {
		c.qp.worker.Call(func(clock.Time) {
			c.qp.conn.Requester.Post(&rc.Message{Operation: rc.Send, Length: len(message), Data: message})
		})
		if answer, err = s.receive(ctx, c.qp, s.Now().Add(s.timeout())); err != nil {
			return nil, err
		}
		if len(answer) != len(message) {
			return nil, fmt.Errorf("%s is %w for Options.Peer perftest: it answered a SEND of %d bytes with %d "+
				"(its version: %q); start it as `ib_write_bw -R` with no other option, "+
				"from a release that works with a client of version %s",
				s.name(c.qp.port), ErrUnsuitable, len(message), len(answer), c.version, perftestVersion)
		}
	}
	return answer, nil
}

// introduce exchanges versions, sizes and the path MTU.
func (c *perftestControl) introduce(ctx context.Context) error {
	const versionLen, pageLen, cacheLineLen = 16, 4096, 64
	ours := make([]byte, versionLen)
	copy(ours, perftestVersion)
	theirs, err := c.exchange(ctx, ours)
	if err != nil {
		return err
	}
	theirs, _, _ = bytes.Cut(theirs, []byte{0})
	c.version = string(theirs)
	mtuCode := byte('0' + bits.Len(uint(c.sender.options.Link.MTU/roce.MinMTU)))
	_, err = c.exchange(ctx,
		be.AppendUint32(nil, pageLen), be.AppendUint32(nil, cacheLineLen), []byte{mtuCode, 0}, make([]byte, recordLen))
	return err
}

// connectData waits for the server, which listens anew for its second connection.
func (c *perftestControl) connectData(ctx context.Context, h handshake) (*queuePair, error) {
	const pause = 20 * time.Millisecond
	s := c.sender
	giveUp := s.Now().Add(s.timeout())
	for {
		qp, err := h.run(ctx)
		if !rejectedFor(err, cm.InvalidService) || s.Now() > giveUp {
			return qp, err
		}
		if err := s.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// describe exchanges the records of the queue pairs for data, which tells the region.
func (c *perftestControl) describe(ctx context.Context, data *queuePair) error {
	c.record = make([]byte, recordLen)
	gid := data.conn.Flow.Src.As16()
	be.PutUint32(c.record[recordQPN:], uint32(data.conn.LocalQPN))
	copy(c.record[recordGID:], gid[:])
	theirs, err := c.exchange(ctx, make([]byte, recordLen), c.record, c.record, c.record)
	if err != nil {
		return err
	}
	data.region = dta.Region{
		Addr: be.Uint64(theirs[recordAddr:]), Len: perftestRegion, RKey: roce.RKey(be.Uint32(theirs[recordRKey:])),
	}
	c.sender.tell("SEND perftest %q, its region: address %#x, rkey %#x", c.version, data.region.Addr, data.region.RKey)
	return nil
}

// finish hands the server the figures that it prints, which lets it exit.
func (c *perftestControl) finish(st *Stream) error {
	if st.Err() != nil { // the run has told of that failure
		return nil
	}
	target := &st.qps[0].target
	size := uint64(target.SlotLen())
	if target.Primitive.Traits().Lists {
		size *= uint64(target.Batch)
	}
	done := st.Progress()
	messages := done.Acked / uint64(max(1, st.sender.options.Link.MTU.Frames(int(size))))
	perSecond := float64(messages) / done.Seconds()
	mebibytes := math.Float64bits(perSecond * float64(size) / (1 << 20))
	const noPeak = 0
	steps := [][]byte{c.record}
	for _, figure := range []uint64{size, messages, noPeak, mebibytes, math.Float64bits(perSecond / 1e6)} {
		steps = append(steps, be.AppendUint64(nil, figure))
	}
	_, err := c.exchange(context.Background(), append(steps, c.record)...)
	return err
}
