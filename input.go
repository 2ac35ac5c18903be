package rocegen

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/netip"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
)

// FlowKey returns the key that an Input, Traffic and `rocegen query` give one direction of
// a flow: the IEEE CRC-32 of source, destination, source port, destination port and
// protocol, big-endian. An IPv4-mapped address counts as IPv4.
func FlowKey(source, destination netip.AddrPort, protocol uint8) uint32 {
	unmapped := func(end netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(end.Addr().Unmap(), end.Port()) }
	flow := dta.Flow{Src: unmapped(source), Dst: unmapped(destination), Protocol: protocol}
	return flow.Key()
}

// path returns the file that the load reads, or "".
func (l *Load) path() string { return cmp.Or(l.Input, l.Traffic) }

// open returns the load's input, or nil if it has none. It reads a file through once.
func (l *Load) open(ctx context.Context, p *hook.Plan, config *sender.Config) (*input.Reports, error) {
	var c checker
	stream := &config.Stream
	spec := input.Spec{
		Primitive: stream.Primitive, AnyPrimitive: stream.AnyPrimitive,
		Sizes: stream.Sizes(), Lists: max(1, stream.Lists),
		Columns: input.Columns{Key: l.KeyColumns, Value: l.ValueColumn, Time: l.TimeColumn},
		Traffic: l.Traffic != "", Mix: p.Generated.Mix, Speed: within(&c, "Load.Speed", l.Speed, math.MaxFloat64),
		Reporters: hook.Of(l).Reporters, MaxValue: stream.HighestValue(),
	}
	if err := spec.Columns.CheckKey(); err != nil {
		c.fault("Load.KeyColumns: %w", err)
	}
	l.checkInput(&c, p, &spec)
	if c.err != nil || l.path() == "" {
		return nil, c.err
	}
	file, err := input.Open(ctx, l.path(), input.Options{
		Spec: spec, Count: l.Count, Loop: l.Loop, Redundancy: stream.Redundancy, Notice: config.Link.Notice,
	})
	if err == nil && !l.Loop && (file.IsPipe() || l.Speed > 0) {
		stream.Caching.Live = true
	}
	return file, err
}

// checkInput refuses the options that need a file and lack one, and those that do not go with it.
func (l *Load) checkInput(c *checker, p *hook.Plan, spec *input.Spec) {
	option := "Load.Input"
	if spec.Traffic {
		option = "Load.Traffic"
	}
	mixed := spec.Mix.Total() > 0
	switch {
	case l.Input != "" && l.Traffic != "":
		c.fault("Load.Input and Load.Traffic each name the file to read; give one of them")
	case l.Input == "" && spec.Columns.Named():
		c.fault("Load.KeyColumns, Load.ValueColumn and Load.TimeColumn name the columns of Load.Input; give that")
	case l.path() == "" && l.Loop:
		c.fault("Load.Loop repeats the reports of a file; give Load.Input or Load.Traffic")
	case l.path() == "" && l.Speed > 0:
		c.fault("Load.Speed keeps the timing of a file; give Load.Input or Load.Traffic, or else Load.Rate")
	case l.path() == "":
	case spec.Primitive == dta.Write:
		c.fault("%s holds reports, and Options.Primitive write takes none; name %s",
			option, units.Choices(dta.StoredNames()))
	case p.Generated.Keys != workload.Sequential || l.Keyspace != 0:
		c.fault("%s brings its own keys; drop Load.Keys and Load.Keyspace", option)
	case l.Interleave > 1:
		c.fault("%s brings its own order; drop Load.Interleave", option)
	case mixed && !spec.Traffic:
		c.fault("Load.Input brings its own primitives, in a column of that name or in a capture; drop Load.Mix")
	case spec.Traffic && (spec.Mix[dta.Postcard] > 0 || !mixed && spec.Primitive == dta.Postcard):
		c.fault("a packet of Load.Traffic has no hop, so it makes no postcard; choose another primitive")
	case l.Speed > 0 && (l.Rate > 0 || p.Schedule.Steps != nil || l.Loop):
		c.fault("Load.Speed keeps the file's own timing, once; drop it, or else the rate and Load.Loop")
	}
}

// start starts a load, with the reports of a file if that is not nil. It returns when the run
// has them all. An error beside a run is that of the file.
func (s *Sender) start(ctx context.Context, file *input.Reports, load sender.Load) (*sender.Run, error) {
	if file == nil {
		return s.stream.Start(ctx, load)
	}
	if err := file.Settle(ctx, s.stream.Layouts(file.Mix())...); err != nil {
		return nil, err
	}
	if !file.Loops() {
		return (&feeding{sender: s, load: load}).all(ctx, file)
	}
	loop, err := file.Hold(ctx, func(p dta.Primitive) (int, error) { return s.join(ctx, p) })
	if err != nil {
		return nil, err
	}
	load.Workload = loop
	load.Mix = loop.Mix
	return s.stream.Start(ctx, load)
}

// join connects to a primitive's store if need be, and returns the length of its data.
func (s *Sender) join(ctx context.Context, p dta.Primitive) (width int, _ error) {
	var only workload.Mix
	only[p] = 1
	if err := s.stream.Join(ctx, only); err != nil {
		return 0, err
	}
	return s.stream.Layouts(only)[0].Width(), nil
}

// feeding moves the reports of an input into a run. A pipe shows its primitives only as they
// come, so each new one hands the load over to a run that has it too.
type feeding struct {
	sender   *Sender
	load     sender.Load
	conveyor *input.Queue
	run      *sender.Run
	// stop ends the reading, which the end of the run does too until forget is called.
	stop   context.CancelFunc
	forget func() bool
}

func (f *feeding) all(ctx context.Context, file *input.Reports) (*sender.Run, error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	f.stop = stop
	if f.load.Mix.Total() == 0 {
		f.load.Mix[f.sender.config.Stream.Primitive] = 1
	}
	f.load.Since = f.sender.link.Now()
	if err := f.startRun(ctx, 0); err != nil {
		return nil, err
	}
	err := file.Each(reading, input.Batches{
		Meet:  func(p dta.Primitive) (int, error) { return f.meet(ctx, p) },
		Batch: func(p dta.Primitive, batch *dta.Reports) error { return f.conveyor.Put(reading, p, batch) },
		Pause: func() error { return f.conveyor.Flush(reading) },
		Drain: func() error { return f.conveyor.Drain(reading) },
	})
	if errors.Is(err, reading.Err()) {
		err = nil
	}
	f.conveyor.Close()
	return f.run, err
}

func (f *feeding) startRun(ctx context.Context, taken uint64) error {
	conveyor := input.NewQueue(len(f.sender.link.Node.Workers), f.load.Mix.Primitives(), taken)
	f.load.Workload = conveyor
	f.load.Ordered = true
	run, err := f.sender.stream.Start(ctx, f.load)
	if err != nil {
		return err
	}
	conveyor.Pace(run.NewPacer())
	f.conveyor = conveyor
	f.run = run
	f.forget = context.AfterFunc(run.Stopping(), f.stop)
	return nil
}

// meet is input.Batches.Meet.
func (f *feeding) meet(ctx context.Context, p dta.Primitive) (width int, err error) {
	width, err = f.sender.join(ctx, p)
	if err != nil || f.load.Mix[p] > 0 {
		return width, err
	}
	if !f.forget() { // the run has stopped
		f.stop()
		return 0, context.Canceled
	}
	f.run.KeepBack()
	f.conveyor.Close()
	if err := f.run.Wait(); err != nil {
		f.stop()
		return 0, context.Canceled // the run's error is told when its caller waits for it
	}
	if f.conveyor.Taken() == 0 {
		f.load.Mix = workload.Mix{}
	}
	f.load.Mix[p] = 1
	return width, f.startRun(ctx, f.conveyor.Taken())
}
