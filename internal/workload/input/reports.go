package input

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
)

// Reports is an input as the workload of a run.
type Reports struct {
	file    *File
	options Options

	// What the check of a regular file found.
	stats            Stats
	shortest, widest [dta.Write]int // of the data, or 0
}

// Options says how an input becomes a workload.
type Options struct {
	Spec
	// Count, if not 0, is the most reports to take.
	Count uint64
	// Loop says that the reports will be held in memory, which limits their number.
	Loop bool
	// Copies, if not 0, overrides the redundancy of a capture's reports.
	Copies int
	// Notice is told what was left out.
	Notice func(text string)
}

// MostLooped is the most reports that a loop holds.
const MostLooped = 1 << 24

// Open finds an input and, if it can be read twice, checks all of it. So a fault
// in a file is found before anything is sent.
func Open(ctx context.Context, path string, o Options) (*Reports, error) {
	file, err := Find(path)
	if err != nil {
		return nil, err
	}
	r := &Reports{file: file, options: o}
	return r, r.check(ctx)
}

func (r *Reports) check(ctx context.Context) (err error) {
	if !r.file.Regular {
		return nil
	}
	clear(r.shortest[:])
	clear(r.widest[:])
	r.stats, err = r.read(ctx, Batches{Batch: func(p dta.Primitive, batch *dta.Reports) error {
		r.shortest[p] = min(cmp.Or(r.shortest[p], batch.Width), batch.Width)
		r.widest[p] = max(r.widest[p], batch.Width)
		return nil
	}})
	return cmp.Or(err, r.stats.Barren(r.file, r.options.Primitive))
}

// Barren returns an error if the file was a capture with no report to visit.
func (s *Stats) Barren(file *File, p dta.Primitive) error {
	if !s.Capture || slices.Max(s.Reports[:]) > 0 {
		return nil
	}
	return usage.Errorf("%s has no %v report to UDP port %d, and %d of other primitives; "+
		"check the capture and the primitive", file.Name, p, dta.ReportPort, s.Others)
}

// IsCapture reports whether the check found a capture.
func (r *Reports) IsCapture() bool { return r.stats.Capture }

// Settle fixes the length of the data of some stores, and checks the file again if some
// of it may not fit.
func (r *Reports) Settle(ctx context.Context, layouts ...dta.Layout) error {
	misfit := false
	for _, l := range layouts {
		p := l.Primitive
		r.options.Sizes.Set(p, l.Width())
		misfit = misfit || r.widest[p] > l.Width() || r.stats.Capture && cmp.Or(r.shortest[p], l.Width()) < l.Width()
	}
	if misfit {
		return r.check(ctx)
	}
	return nil
}

// read visits the reports, up to the count.
func (r *Reports) read(ctx context.Context, v Batches) (Stats, error) {
	o := &r.options
	visit := v.Batch
	taken := 0
	v.Batch = func(p dta.Primitive, batch *dta.Reports) error {
		taken += batch.Len()
		if o.Loop && taken > MostLooped {
			return usage.Errorf("%s has more than the %s reports that Load.Loop holds in memory; "+
				"shorten it, or drop Load.Loop", r.file.Name, units.Grouped(MostLooped))
		}
		batch.Copies = cmp.Or(o.Copies, batch.Copies)
		return visit(p, batch)
	}
	return r.file.readBatches(ctx, o.Spec, cmp.Or(o.Count, math.MaxUint64), v)
}

// Each visits the reports, and tells what it left out.
func (r *Reports) Each(ctx context.Context, v Batches) error {
	stats, err := r.read(ctx, v)
	if skipped := stats.Skipped(r.file); skipped != "" {
		r.options.Notice(skipped)
	}
	if err == nil && slices.Max(stats.Reports[:]) == 0 {
		r.options.Notice(r.file.Name + " holds no reports")
	}
	return err
}

// Skipped says what a reading of the file left out, or returns "".
func (s *Stats) Skipped(file *File) string {
	if s.Others+s.Malformed == 0 {
		return ""
	}
	return fmt.Sprintf("left out of %s: %s reports of other primitives, and %s malformed datagrams",
		file.Name, units.Grouped(s.Others), units.Grouped(s.Malformed))
}

// Fill pushes the reports into a queue, as fast as that is read, until they or
// ctx end. What it read before an error is pushed too.
func (r *Reports) Fill(ctx context.Context, queue *workload.Queue) error {
	return r.Each(ctx, Batches{Batch: func(_ dta.Primitive, batch *dta.Reports) error {
		queue.Push(batch)
		if queue.Room() > 0 {
			return nil
		}
		return queue.Await(ctx)
	}})
}

// Loops reports whether the reports are to be repeated.
func (r *Reports) Loops() bool { return r.options.Loop }

// Hold reads the reports into a workload that repeats them up to the count, and
// returns their primitive. They must have one, and data of one length.
func (r *Reports) Hold(ctx context.Context) (*workload.Loop, dta.Primitive, error) {
	loop := &workload.Loop{Count: r.options.Count}
	primitive := r.options.Primitive
	width := 0
	held := 0
	var short []dta.Reports // all the batches, if they are fewer reports than a full one
	err := r.Each(ctx, Batches{Batch: func(p dta.Primitive, batch *dta.Reports) error {
		if width != 0 && (p != primitive || batch.Width != width) {
			return usage.Errorf("%s has reports of several primitives or sizes, and Load.Loop repeats one kind; "+
				"give Options.Primitive, or filter the capture", r.file.Name)
		}
		primitive = p
		width = batch.Width
		loop.Push(batch)
		held += batch.Len()
		if held < batchLen {
			kept := *batch
			kept.Keys = slices.Clone(batch.Keys)
			kept.Data = slices.Clone(batch.Data)
			kept.Hops = slices.Clone(batch.Hops)
			short = append(short, kept)
		}
		return nil
	}})
	// A batch ends where the loop does, so a short input is held many times over.
	for total := held; total > 0 && total < batchLen; total += held {
		for i := range short {
			loop.Push(&short[i])
		}
	}
	return loop, primitive, err
}
