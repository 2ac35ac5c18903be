package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
)

// reportInput is the --input of a command that sends reports.
type reportInput struct {
	file *input.File
	spec input.Spec
	// limit is --count.
	limit uint64
	// copies, if not 0, overrides the redundancy of a capture's reports.
	copies int
	// What the check of a regular file found.
	stats            input.Stats
	shortest, widest int // Key-Write data
}

var errEnough = errors.New("the count is reached")

// openInput checks the input, if it can be read twice. With mixed, and no
// --primitive, it takes all the reports of a capture.
func (w *workloadFlags) openInput(stream *sender.StreamOptions, mixed bool) (*reportInput, error) {
	if stream.Primitive == dta.Write {
		return nil, usage.Errorf("--input holds reports, and --primitive write takes none; name one of DTA's four")
	}
	if w.generated.Keys != workload.Sequential || w.generated.Modulus != 0 {
		return nil, usage.Errorf("--input brings its own keys; drop --keys and --keyspace")
	}
	if err := stream.Check(new(sender.Options)); err != nil {
		return nil, err
	}
	file, err := input.Find(w.input)
	if err != nil {
		return nil, err
	}
	in := &reportInput{file: file, limit: cmp.Or(w.generated.Count, math.MaxUint64), copies: stream.Copies, spec: input.Spec{
		Primitive: stream.Primitive, Size: stream.Size, Lists: max(1, stream.Lists), AnyPrimitive: mixed && !w.command.Flags().Changed("primitive"),
	}}
	return in, in.check(w.command.Context())
}

// check reads a regular file through, and sends nothing.
func (in *reportInput) check(ctx context.Context) (err error) {
	if !in.file.Regular {
		return nil
	}
	in.shortest = math.MaxInt
	in.stats, err = in.read(ctx, input.Visitor{Report: func(r *dta.Report) error {
		if r.Primitive == dta.KeyWrite {
			in.shortest, in.widest = min(in.shortest, len(r.Data)), max(in.widest, len(r.Data))
		}
		return nil
	}})
	if err == nil && in.stats.Capture && slices.Max(in.stats.Reports[:]) == 0 {
		return usage.Errorf("%s has no %v report to UDP port %d, and %d of other primitives; check the capture and --primitive",
			in.file.Name, in.spec.Primitive, dta.ReportPort, in.stats.Others)
	}
	return err
}

// settleSize fixes the length of Key-Write data, and checks the file again if some
// of it may not fit.
func (in *reportInput) settleSize(ctx context.Context, size int) error {
	if in.spec.Size = size; in.widest > size || in.stats.Capture && in.shortest < size {
		return in.check(ctx)
	}
	return nil
}

// read visits the reports, up to the count.
func (in *reportInput) read(ctx context.Context, v input.Visitor) (input.Stats, error) {
	visit, left := v.Report, in.limit
	v.Report = func(r *dta.Report) error {
		if in.copies != 0 {
			r.Copies = uint8(in.copies)
		}
		err := visit(r)
		if left--; left == 0 && err == nil {
			return errEnough
		}
		return err
	}
	stats, err := in.file.Read(ctx, in.spec, v)
	if errors.Is(err, errEnough) {
		err = nil
	}
	return stats, err
}

// send is read, and tells what it left out.
func (in *reportInput) send(ctx context.Context, v input.Visitor) error {
	stats, err := in.read(ctx, v)
	if tellSkipped(in.file, &stats); err == nil && slices.Max(stats.Reports[:]) == 0 {
		stderr.notice(in.file.Name + " holds no reports")
	}
	return err
}

func tellSkipped(file *input.File, stats *input.Stats) {
	if stats.Others+stats.Malformed > 0 {
		stderr.notice(fmt.Sprintf("left out of %s: %s reports of other primitives, and %s malformed datagrams", file.Name, units.Grouped(stats.Others), units.Grouped(stats.Malformed)))
	}
}

// produce is for sender.Load.
func (in *reportInput) produce(ctx context.Context, l dta.Layout, queue *workload.Queue) error {
	if l.Primitive == dta.KeyWrite {
		if err := in.settleSize(ctx, l.Size); err != nil {
			return err
		}
	}
	const batch = 4096
	gathered := workload.Gatherer{Queue: queue}
	defer gathered.Flush()
	flush, added := func() error {
		gathered.Flush()
		return queue.Await(ctx)
	}, 0
	return in.send(ctx, input.Visitor{Pause: flush, Report: func(r *dta.Report) error {
		gathered.Add(r)
		if added++; added%batch == 0 {
			return flush()
		}
		return nil
	}})
}
