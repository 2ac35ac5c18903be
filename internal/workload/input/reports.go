package input

import (
	"context"
	"errors"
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
	shortest, widest int // of the data that the user sizes
}

// Options says how an input becomes a workload.
type Options struct {
	Spec
	// Count, if not 0, is the most reports to take.
	Count uint64
	// Copies, if not 0, overrides the redundancy of a capture's reports.
	Copies int
	// Notice is told what was left out.
	Notice func(text string)
}

var errEnough = errors.New("the count is reached")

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
	r.shortest = math.MaxInt
	r.stats, err = r.read(ctx, Visitor{Report: func(report *dta.Report) error {
		if report.Primitive.Sized() {
			r.shortest = min(r.shortest, len(report.Data))
			r.widest = max(r.widest, len(report.Data))
		}
		return nil
	}})
	if err == nil && r.stats.Capture && slices.Max(r.stats.Reports[:]) == 0 {
		return usage.Errorf("%s has no %v report to UDP port %d, and %d of other primitives; "+
			"check the capture and Options.Primitive", r.file.Name, r.options.Primitive, dta.ReportPort, r.stats.Others)
	}
	return err
}

// IsCapture reports whether the check found a capture.
func (r *Reports) IsCapture() bool { return r.stats.Capture }

// SettleSize fixes the length of the data, and checks the file again if some of
// it may not fit.
func (r *Reports) SettleSize(ctx context.Context, size int) error {
	r.options.Size = size
	if r.widest > size || r.stats.Capture && r.shortest < size {
		return r.check(ctx)
	}
	return nil
}

// read visits the reports, up to the count.
func (r *Reports) read(ctx context.Context, v Visitor) (Stats, error) {
	visit := v.Report
	var taken uint64
	v.Report = func(report *dta.Report) error {
		if r.options.Copies != 0 {
			report.Copies = uint8(r.options.Copies)
		}
		err := visit(report)
		taken++
		if taken == r.options.Count && err == nil {
			return errEnough
		}
		return err
	}
	stats, err := r.file.Read(ctx, r.options.Spec, v)
	if errors.Is(err, errEnough) {
		err = nil
	}
	return stats, err
}

// Each visits the reports, and tells what it left out.
func (r *Reports) Each(ctx context.Context, v Visitor) error {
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
	const batch = 4096
	gathered := workload.Gatherer{Queue: queue}
	defer gathered.Flush()
	flush := func() error {
		gathered.Flush()
		return queue.Await(ctx)
	}
	added := 0
	return r.Each(ctx, Visitor{Pause: flush, Report: func(report *dta.Report) error {
		gathered.Add(report)
		added++
		if added%batch == 0 {
			return flush()
		}
		return nil
	}})
}
