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

	// What a regular file held.
	spool            spool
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

// Open finds an input and, if it is a regular file, parses all of it. So a fault
// in a file is found before anything is sent, and a later change of the file has no effect.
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
	if !file.Regular {
		return r, nil
	}
	if err = r.check(ctx); err == nil && o.Speed > 0 {
		o.Notice(fmt.Sprintf("the replay of %s will take %v", file.Name, r.stats.Span.Round(time.Millisecond)))
	}
	file.Notice = nil
	return r, err
}

// Close gives back what holds the reports of a file. It does nothing on nil.
func (r *Reports) Close() {
	if r != nil {
		r.spool.close()
	}
}

// check parses a regular file into the spool.
func (r *Reports) check(ctx context.Context) (err error) {
	r.Close()
	clear(r.shortest[:])
	clear(r.widest[:])
	r.stats, err = r.parse(ctx, Batches{}, func(b *batch) error {
		p := b.primitive
		r.shortest[p] = min(cmp.Or(r.shortest[p], b.Width), b.Width)
		r.widest[p] = max(r.widest[p], b.Width)
		return r.spool.add(b)
	})
	if err != nil {
		r.Close()
	}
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

// Settle fixes the length of the data of some stores.
func (r *Reports) Settle(ctx context.Context, layouts ...dta.Layout) (err error) {
	for _, l := range layouts {
		if l.Records != nil {
			r.records = &l
		} else if err == nil {
			err = r.settle(ctx, l.Primitive, l.Width())
		}
	}
	return err
}

// settle fixes that of one. Shorter numbers get zeros in front. Only if some data does not fit is the file
// parsed again, to name the place.
func (r *Reports) settle(ctx context.Context, p dta.Primitive, width int) error {
	r.options.Sizes.Set(p, width)
	if r.widest[p] > width || r.stats.Capture && !r.options.Traffic && cmp.Or(r.shortest[p], width) < width {
		return r.check(ctx)
	}
	return nil
}

// parse visits the reports of the input, up to the count.
func (r *Reports) parse(ctx context.Context, v Batches, visit func(*batch) error) (Stats, error) {
	o := &r.options
	taken := 0
	return r.file.parse(ctx, o.Spec, cmp.Or(o.Count, math.MaxUint64), v, func(b *batch) error {
		if taken += b.Len(); o.Loop && taken > MostLooped {
			return usage.Errorf("%s has more than the %s reports that %v holds in memory; "+
				"shorten it, or drop %v", r.file.Name, units.Grouped(MostLooped), option.Loop, option.Loop)
		}
		return visit(b)
	})
}

// unspool is parse for a regular file, whose reports are in the spool.
func (r *Reports) unspool(ctx context.Context, v Batches, visit func(*batch) error) (Stats, error) {
	for p, count := range r.Mix() {
		if p := dta.Primitive(p); count > 0 && v.Meet != nil && !p.Traits().Records {
			width, err := v.Meet(p)
			if err == nil {
				err = r.settle(ctx, p, width)
			}
			if err != nil {
				return r.stats, err
			}
		}
	}
	var spare []byte
	return r.stats, r.spool.each(ctx, func(b *batch) error {
		if width := r.options.Sizes.Of(b.primitive); b.Width < width {
			b.Data, spare = appendWidened(spare[:0], b.Data, b.Width, width), b.Data
			b.Width = width
		}
		return visit(b)
	})
}

// Each visits the reports, and tells what it left out.
func (r *Reports) Each(ctx context.Context, v Batches) error {
	var numbers numbering
	timing := &replay{Batches: v}
	timing.Batch = func(p dta.Primitive, batch *dta.Reports) error {
		if r.records != nil {
			batch = numbers.of(batch, r.records)
		}
		return v.Batch(p, batch)
	}
	read := r.unspool
	if r.IsPipe() { // of a file, the whole time has been told
		read = r.parse
		timing.tell = func(wait time.Duration) {
			r.options.Notice(fmt.Sprintf("%s has its next report in %v", r.file.Name, wait.Round(time.Second)))
		}
	}
	var part batch
	stats, err := read(ctx, v, func(b *batch) error {
		part = *b
		part.Redundancy = cmp.Or(r.options.Redundancy, b.Redundancy)
		if r.stripped {
			part.Redundancy, part.Immediate = 0, false
		}
		return timing.hand(ctx, &part)
	})
	err = timing.end(&stats, err)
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
