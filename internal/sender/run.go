package sender

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/pace"
	"github.com/rocegen/rocegen/roce"
)

// Load is what to send, how fast and for how long.
type Load struct {
	Workload workload.Workload
	// Produce, if set, takes the place of Workload. It runs beside the run and
	// fills the queue until it has no more or ctx ends. What it pushed before an
	// error is still sent.
	Produce func(ctx context.Context, l dta.Layout, q *workload.Queue) error
	// Schedule is for the whole workload, of which a shard sends its part.
	Schedule pace.Schedule
	// Duration, if not 0, ends the run before the workload does.
	Duration time.Duration
	// Latency, if set, is handed samples of the time from when a frame was due
	// until its ACK, by the worker that it names. None is from a resent frame.
	Latency func(worker int, sample time.Duration)
}

// Run sends a load and waits until the fate of every frame is known. The end of
// ctx stops it early and shortens that wait, and is no error in itself. After a
// run that ended by itself, the stream can run another.
func (st *Stream) Run(ctx context.Context, load Load) error {
	if load.Produce != nil {
		return st.runProducer(ctx, load)
	}
	rate, err := st.reportRate(load.Schedule.Rate)
	if err != nil {
		return err
	}
	ctx, stopAll := context.WithCancel(ctx) // one worker's failure stops the others
	defer stopAll()
	start := clock.Now()
	err = st.eachPart(func(worker int, p *part) error {
		f := st.newFeeder(ctx, worker, &load, pace.New(load.Schedule, rate, start))
		if load.Duration > 0 {
			f.stopAt = start + load.Duration
		}
		if f.worker.Do(ctx, f.turn); f.err != nil {
			stopAll()
		}
		return f.err
	})
	if c := st.Progress(); err == nil && st.sender.options.Transport == rc.Reliable && c.Acked != c.Sent {
		return fmt.Errorf("%d frames were still %w when the run was stopped; the collector may or may not have them", c.Sent-c.Acked, ErrUnconfirmed)
	}
	return err
}

func (st *Stream) runProducer(ctx context.Context, load Load) error {
	const ahead = 1 << 14 // reports
	queue, produce, produced := workload.NewQueue(len(st.parts), ahead), load.Produce, make(chan error)
	producing, stop := context.WithCancel(ctx)
	go func() {
		err := produce(producing, st.Layout(), queue)
		queue.Close()
		produced <- err
	}()
	load.Workload, load.Produce = queue, nil
	err := st.Run(ctx, load)
	stop()
	if failure := <-produced; !Interrupted(failure) {
		return errors.Join(failure, err)
	}
	return err
}

// Unsent returns how many frames were made and have never been sent, as after a
// run that lost its connection.
func (st *Stream) Unsent() (frames uint64) {
	for _, l := range st.lanes {
		l.conn.Endpoint().Call(func(clock.Time) { frames += l.conn.Requester.Unsent() })
	}
	return frames
}

// FramesPerReport returns how many frames a report takes, on average.
func (st *Stream) FramesPerReport() float64 {
	frames, _ := st.lanes[0].target.Cost(st.sender.options.Link.MTU)
	return frames
}

// BitsPerReport returns how many bits a report takes on the wire, on average.
func (st *Stream) BitsPerReport() float64 {
	l, mtu := st.lanes[0], st.sender.options.Link.MTU
	frames, bytes := l.target.Cost(mtu)
	size := int(math.Round(bytes / frames))
	wire := func(op roce.Opcode, payload int) float64 {
		p := roce.Packet{BTH: roce.BTH{Opcode: op}, Payload: make([]byte, payload)}
		return 8 * float64(l.conn.Flow.HeaderLen()+p.Len()+roce.WireOverhead)
	}
	switch t := &l.target; {
	case t.Primitive == dta.KeyIncrement || t.Operation == dta.OpFetchAdd:
		return frames * wire(roce.FetchAdd, 0)
	case t.Primitive != dta.Write:
		return frames * wire(roce.WriteOnly, size)
	}
	// The headers of the whole message, and then a bare BTH for each further frame.
	op := [...]roce.Opcode{dta.OpWrite: roce.WriteOnly, dta.OpWriteImmediate: roce.WriteOnlyImmediate, dta.OpSend: roce.SendOnly, dta.OpRead: roce.ReadResponseOnly}[l.target.Operation]
	return wire(op, l.target.Size-int(frames-1)*int(mtu)) + (frames-1)*wire(roce.WriteMiddle, int(mtu))
}

// reportRate returns a rate in reports a second.
func (st *Stream) reportRate(r pace.Rate) (float64, error) {
	switch wire := st.sender.Station.Path.Wire; r.Unit {
	case pace.Frames:
		return r.Value / st.FramesPerReport(), nil
	case pace.Bits:
		return r.Value / st.BitsPerReport(), nil
	case pace.LinkShare:
		if wire.Speed == 0 {
			return 0, usage.Errorf("interface %s does not tell its speed, so Load.Rate cannot be a share of it; give a bit rate such as 10Gbps", wire.Name)
		}
		return r.Value * float64(wire.Speed) / st.BitsPerReport(), nil
	}
	return r.Value, nil
}

// Err returns why the stream is of no more use, or nil.
func (st *Stream) Err() error {
	return st.eachPart(func(worker int, p *part) (err error) {
		w := st.sender.Station.Workers[worker]
		w.Call(func(now clock.Time) { err = st.partError(now, worker) })
		return err
	})
}

func (st *Stream) partError(now clock.Time, worker int) error {
	if err := st.sender.Station.Workers[worker].Err(now, st.sender.timeout()); err != nil {
		return err
	}
	for _, l := range st.parts[worker].lanes {
		if err := st.sender.laneError(l); err != nil {
			return err
		}
	}
	return nil
}

// Interrupted reports whether err says no more than that a context ended.
func Interrupted(err error) bool { return errors.Is(err, context.Canceled) }
