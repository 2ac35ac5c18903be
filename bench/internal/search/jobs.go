package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// Run checks the arguments, and runs a job for each combination of the swept options that need
// the link or the connections anew. The result is nil if the arguments were refused.
func Run(ctx context.Context, host string, base option.Settings, onTrial func(*Point)) (*Result, error) {
	outer, err := divideSweep(&base)
	if err != nil {
		return nil, err
	}
	combinations := outer.combinations()
	newJob := func(settings []setting) (*Job, error) {
		s := base
		for _, v := range settings {
			s = v.on(s)
		}
		return NewJob(ctx, host, s.Options, s.Load, s.Search)
	}
	for _, settings := range combinations[1:] { // so that none is refused after others have run
		j, err := newJob(settings)
		if err != nil {
			return nil, err
		}
		_ = j.close() // it has opened nothing
	}
	var whole *Result
	var points []Point
	for i, settings := range combinations {
		j, err := newJob(settings)
		if err != nil {
			return finished(ctx, whole, points, err)
		}
		j.search.OnStatus = statusAmong(base.Search.OnStatus, i, len(combinations), points)
		r, err := j.Run(ctx, func(p *Point) {
			name(&p.Workload, settings)
			onTrial(p)
		})
		for _, p := range r.Points() {
			if name(&p.Workload, settings); p.Workload.Primitive != "" {
				points = append(points, p)
			}
		}
		if whole == nil {
			whole = r
		} else {
			whole.Seconds += r.Seconds
		}
		if err != nil {
			return finished(ctx, whole, points, err)
		}
	}
	return finished(ctx, whole, points, nil)
}

// finished completes the result of the jobs so far, if there are any.
func finished(ctx context.Context, whole *Result, points []Point, err error) (*Result, error) {
	if whole == nil {
		return nil, err
	}
	whole.SetPoints(points)
	if whole.Incomplete = err != nil; err != nil && !errors.Is(err, ctx.Err()) {
		whole.Error = err.Error()
	}
	return whole, err
}

// divideSweep leaves the search those dimensions that one job can vary, and returns the others.
func divideSweep(s *option.Settings) (outer sweep, err error) {
	if err := s.Resolve(); err != nil {
		return nil, err
	}
	all, _ := option.ParseSweep(s.Search.Sweep)
	var inner []string
	for i, d := range all {
		if d.Sweep.Reconnects {
			outer = append(outer, d)
		} else {
			inner = append(inner, s.Search.Sweep[i])
		}
	}
	o := &s.Options
	choosePrimitive(s, all)
	s.Search.Sweep = inner
	alone := *s
	alone.Command, alone.Search.Sweep = option.InBench, nil
	for _, d := range outer {
		switch warning := d.Warning(&alone); {
		case warning != "" && sweep(all).varied(option.Primitive) == nil:
			return nil, usage.Errorf("%v %s changes nothing, as %s", option.Sweep, d.Flag, warning)
		case o.Shard.Count > 1 || o.Link.Record != nil || o.Link.Trace.Out != nil:
			return nil, usage.Errorf("%v %s opens the link anew for each value, which does not go with %v, %v or %v",
				option.Sweep, d.Flag, option.Shard, option.Record, option.Trace)
		}
	}
	return outer, nil
}

// choosePrimitive gives one to a search that names none, unless its mix or its file does.
func choosePrimitive(s *option.Settings, all sweep) {
	switch o := &s.Options; {
	case o.Primitive != "":
	case cmp.Or(o.Operation, scenario.OpWrite) != scenario.OpWrite:
		o.Primitive = scenario.Plain
	case len(s.Load.Mix) == 0 && s.Load.Input+s.Load.Traffic == "":
		o.Primitive = all.implied()
		if all != nil && all.varied(option.Primitive) == nil {
			o.Link.Notice(fmt.Sprintf("the sweep measures %v %s", option.Primitive, o.Primitive))
		}
	}
}

// name adds the swept options to a workload that does not tell them already.
func name(w *scenario.Workload, settings []setting) {
	w.Swept = ""
	told := w.Settings()
	for _, v := range settings {
		has := func(s scenario.Setting) bool { return s.Name == v.Flag }
		if !slices.ContainsFunc(told, has) && v.Row != option.Keys {
			w.Swept = strings.TrimSpace(w.Swept + " " + v.Flag + "=" + strings.TrimSpace(v.value))
		}
	}
}

// statusAmong tells the status of one of several jobs as that of all.
func statusAmong(tell func(scenario.SearchStatus), job, jobs int, earlier []Point) func(scenario.SearchStatus) {
	if tell == nil {
		return nil
	}
	return func(s scenario.SearchStatus) {
		s.Workload, s.Workloads = s.Workload+len(earlier), len(earlier)+s.Workloads*(jobs-job)
		s.Done = (float64(job) + s.Done) / float64(jobs)
		for _, p := range earlier {
			s.Trials += len(p.Trials)
		}
		tell(s)
	}
}
