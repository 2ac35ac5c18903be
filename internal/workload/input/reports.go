package input

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// Reports is an input as the workload of a run.
type Reports struct {
	file     *File
	options  Options
	stripped bool
	// records is the layout of a user's own records, once Settle has told it.
	records *dta.Layout
	counts  scenario.InputCounts

	// What the check of a regular file found.
	stats            Stats
	shortest, widest [dta.NumPrimitives]int // of the data, or 0
}

// Options says how an input becomes a workload.
type Options struct {
	Spec
	// Count, if not 0, is the most reports to take.
	Count uint64
	// Loop says that the reports will be held in memory, which limits their number.
	Loop bool
	// Copies, if not 0, overrides the redundancy of a capture's reports.
	Redundancy int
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
	if o.Notice == nil {
		o.Notice = func(string) {}
	}
	file.Notice = o.Notice
	r := &Reports{file: file, options: o}
	if err = r.check(ctx); err == nil && file.Regular && o.Speed > 0 {
		file.Notice(fmt.Sprintf("the replay of %s will take %v", file.Name, r.stats.Span.Round(time.Millisecond)))
	}
	return r, err
}

func (r *Reports) check(ctx context.Context) (err error) {
	if !r.file.Regular {
		return nil
	}
	clear(r.shortest[:])
	clear(r.widest[:])
	r.stats, err = r.read(ctx, Batches{checking: true, Batch: func(p dta.Primitive, batch *dta.Reports) error {
		r.shortest[p] = min(cmp.Or(r.shortest[p], batch.Width), batch.Width)
		r.widest[p] = max(r.widest[p], batch.Width)
		return nil
	}})
	if err = cmp.Or(err, r.stats.CheckNotEmpty(r.file, &r.options.Spec)); err == nil && r.stats.isEmpty() {
		return usage.Errorf("%s holds no reports; check that the program that writes it has finished", r.file.Name)
	}
	return err
}

// IsPipe reports whether the input can be read only once, and so may have no end.
func (r *Reports) IsPipe() bool { return !r.file.Regular }

// IsCapture reports whether the check found a capture.
func (r *Reports) IsCapture() bool { return r.stats.Capture }

// Mix returns how many reports of each primitive the check found. It is zero for a pipe.
func (r *Reports) Mix() workload.Mix { return r.stats.Reports }

// Reporters returns how many the check found in a capture. It is 0 for a pipe.
func (r *Reports) Reporters() int { return r.stats.Reporters }

// Settle fixes the length of the data of some stores, and checks the file again if some
// of it may not fit.
func (r *Reports) Settle(ctx context.Context, layouts ...dta.Layout) error {
	misfit := false
	for _, l := range layouts {
		p := l.Primitive
		if l.Records != nil {
			r.records = &l
			continue
		}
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
	var numbers numbering
	v.Batch = func(p dta.Primitive, batch *dta.Reports) error {
		taken += batch.Len()
		if o.Loop && taken > MostLooped {
			return usage.Errorf("%s has more than the %s reports that %v holds in memory; "+
				"shorten it, or drop %v", r.file.Name, units.Grouped(MostLooped), option.Loop, option.Loop)
		}
		batch.Redundancy = cmp.Or(o.Redundancy, batch.Redundancy)
		if r.stripped {
			batch.Redundancy = 0
			batch.Immediate = false
		}
		if r.records != nil {
			batch = numbers.of(batch, r.records)
		}
		return visit(p, batch)
	}
	return r.file.readBatches(ctx, o.Spec, cmp.Or(o.Count, math.MaxUint64), v)
}

// Each visits the reports, and tells what it left out.
func (r *Reports) Each(ctx context.Context, v Batches) error {
	stats, err := r.read(ctx, v)
	for _, remark := range stats.Remarks(r.file, &r.options.Spec) {
		r.options.Notice(remark)
	}
	r.counts = stats.counts()
	if err = cmp.Or(err, stats.CheckNotEmpty(r.file, &r.options.Spec)); err == nil &&
		stats.isEmpty() {
		r.options.Notice(r.file.Name + " holds no reports")
	}
	return err
}

// Counts returns what the last Each or Hold left out. Generated reports, which have no file, leave out nothing.
func (r *Reports) Counts() scenario.InputCounts {
	if r == nil {
		return scenario.InputCounts{}
	}
	return r.counts
}

// Name returns that of the file, without its directory.
func (r *Reports) Name() string { return filepath.Base(r.file.Name) }

// Strip leaves out the redundancy and the immediate flag that a capture's reports have of their own.
func (r *Reports) Strip() { r.stripped = true }

// Loops reports whether the reports are to be repeated.
func (r *Reports) Loops() bool { return r.options.Loop }

// Hold reads the reports into a workload that repeats them up to the count. Its Mix has
// the number of each primitive's reports, which must have data of one length. meet is
// Batches.Meet.
func (r *Reports) Hold(ctx context.Context, meet func(dta.Primitive) (int, error)) (*workload.Loop, error) {
	loop := &workload.Loop{Count: r.options.Count}
	var widths [dta.NumPrimitives]int
	var short [dta.NumPrimitives][]dta.Reports // all the batches, if they are fewer reports than a full one
	err := r.Each(ctx, Batches{Meet: meet, Batch: func(p dta.Primitive, batch *dta.Reports) error {
		if cmp.Or(widths[p], batch.Width) != batch.Width {
			return usage.Errorf("%s has %v reports of several sizes, and %v repeats one; filter the capture",
				r.file.Name, p, option.Loop)
		}
		widths[p] = batch.Width
		loop.Push(p, batch)
		loop.Mix[p] += uint64(batch.Len())
		if loop.Mix[p] < batchLen {
			kept := *batch
			kept.Keys = slices.Clone(batch.Keys)
			kept.Data = slices.Clone(batch.Data)
			kept.Hops = slices.Clone(batch.Hops)
			short[p] = append(short[p], kept)
		}
		return nil
	}})
	// A batch ends where the loop does, so a short input is held many times over.
	for _, p := range loop.Mix.Primitives() {
		for total := loop.Mix[p]; total < batchLen; total += loop.Mix[p] {
			for i := range short[p] {
				loop.Push(p, &short[p][i])
			}
		}
	}
	return loop, err
}
