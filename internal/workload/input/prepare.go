package input

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// Prepared is a load that is ready to be sent: its defaults are filled in, and its file is checked.
type Prepared struct {
	scenario.Load
	Generated workload.Generated
	// File, if not nil, takes the place of Generated.
	File *Reports
}

// Prepare reads a load's file through once, unless that is a pipe.
// reporters says how those of a capture are told apart.
func Prepare(ctx context.Context, o *scenario.Options, l scenario.Load, reporters Reporters) (*Prepared, error) {
	const defaultDuration = 10 * time.Second
	_, l, err := option.Resolve(*o, l)
	if err = cmp.Or(err, option.CheckLayout(o)); err != nil {
		return nil, err
	}
	p := &Prepared{Load: l, Generated: workload.NewGenerated(o, &l)}
	path := cmp.Or(l.Input, l.Traffic)
	if len(l.Steps) > 0 {
		p.Rate = 0
		p.Duration = p.Schedule().Length()
	}
	if l.Count == 0 && (path == "" || l.Loop) {
		p.Duration = cmp.Or(p.Duration, defaultDuration)
	}
	spec := Spec{
		Primitive: dta.PrimitiveOf(o.Primitive), AnyPrimitive: o.Primitive == "", Sizes: dta.SizesOf(o),
		Lists: max(1, o.Lists), Columns: Columns{Key: l.KeyColumns, Value: l.ValueColumn, Time: l.TimeColumn},
		Traffic: l.Traffic != "", Mix: p.Generated.Mix, Speed: l.Speed, Reporters: reporters,
		MaxValue: dta.HighestValue(o), TimeUnit: timeUnits[l.TimeUnit],
	}
	if err := cmp.Or(spec.takeRecords(o, &l), checkLoad(&l, &spec), checkFile(&l, &spec)); err != nil || path == "" {
		return p, err
	}
	p.File, err = Open(ctx, path, Options{
		Spec: spec, Count: l.Count, Loop: l.Loop, Redundancy: o.Redundancy, Notice: o.Link.Notice,
	})
	return p, err
}

// Schedule returns when the reports are due.
func (p *Prepared) Schedule() *workload.Schedule {
	return &workload.Schedule{
		Rate: scenario.Rate{Value: p.Rate, Unit: p.RateUnit}, Pattern: p.Pattern, Burst: p.Burst, Seed: p.Seed,
		Steps: p.Steps,
	}
}

// Weights returns those of the load's primitives, as far as they are known before it runs.
func (p *Prepared) Weights() workload.Mix {
	if p.File != nil {
		return cmp.Or(p.File.Mix(), p.Generated.Mix)
	}
	return p.Generated.Mix
}

// Live reports whether the reports come when they please, and not as fast as they are taken.
func (p *Prepared) Live() bool { return p.File != nil && !p.Loop && (p.File.IsPipe() || p.Speed > 0) }

// checkLoad refuses the options that need another and lack it.
func checkLoad(l *scenario.Load, spec *Spec) error {
	fileless := l.Input == "" && l.Traffic == ""
	switch err := spec.Columns.CheckKey(); {
	case err != nil:
		return usage.Errorf("%v: %w", option.KeyColumns, err)
	case l.Pattern != scenario.Steady && l.Rate == 0 && len(l.Steps) == 0:
		return usage.Errorf("%v %s needs a mean rate; give %v", option.Pattern, l.Pattern, option.Rate)
	case spec.Primitive.Traits().Plain && len(l.Mix) > 0:
		return usage.Errorf("%v is of reports, and %v write is plain RDMA; drop one of them",
			option.Mix, option.Primitive)
	case spec.Primitive.Traits().Records && len(l.Mix) > 0:
		return usage.Errorf("%v is of DTA's reports, and has no %v; drop one of them", option.Mix, option.RecordFormat)
	case l.Input != "" && l.Traffic != "":
		return usage.Errorf("%v and %v each name the file to read; give one of them", option.Input, option.Traffic)
	case l.Input == "" && spec.Columns.Named():
		return usage.Errorf("%v, %v and %v name the columns of %v; give that",
			option.KeyColumns, option.ValueColumn, option.TimeColumn, option.Input)
	case fileless && l.Loop:
		return usage.Errorf("%v repeats the reports of a file; give %v or %v",
			option.Loop, option.Input, option.Traffic)
	case fileless && l.Speed > 0:
		return usage.Errorf("%v keeps the timing of a file; give %v or %v, or else %v",
			option.Speed, option.Input, option.Traffic, option.Rate)
	}
	return nil
}

// checkFile refuses the options that do not go with a file.
func checkFile(l *scenario.Load, spec *Spec) error {
	file := option.Input
	if spec.Traffic {
		file = option.Traffic
	}
	primitives := spec.Mix.Primitives()
	mixed := len(primitives) > 0
	if !mixed {
		primitives = append(primitives, spec.Primitive)
	}
	switch {
	case l.Input == "" && l.Traffic == "":
	case spec.Primitive.Traits().Plain:
		return usage.Errorf("%v holds reports, and %v write takes none; name %s",
			file, option.Primitive, units.Choices(dta.StoredNames()))
	case cmp.Or(l.Keys, scenario.Sequential) != scenario.Sequential || l.Keyspace != 0:
		return usage.Errorf("%v brings its own keys; drop %v and %v", file, option.Keys, option.Keyspace)
	case l.Interleave > 1:
		return usage.Errorf("%v brings its own order; drop %v", file, option.Interleave)
	case mixed && !spec.Traffic:
		return usage.Errorf("%v brings its own primitives, in a column of that name or in a capture; drop %v",
			file, option.Mix)
	case spec.Traffic && slices.ContainsFunc(primitives, func(p dta.Primitive) bool { return p.Traits().Paths }):
		return usage.Errorf("a packet of %v has no hop, so it makes no postcard; choose another primitive", file)
	case l.Speed > 0 && (l.Rate > 0 || len(l.Steps) > 0 || l.Loop):
		return usage.Errorf("%v keeps the file's own timing, once; drop it, or else the rate and %v",
			option.Speed, option.Loop)
	}
	return nil
}
