// Package doctor owns the checks of a host and of its path to a collector. Each
// failure comes with the command that mends it. Nothing here changes a setting. A
// program is attached only on request, as on many NICs that resets the link.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// Status is how a check came out.
type Status string

// The outcomes.
const (
	OK   Status = "ok"
	Warn Status = "warn" // a run works, but less well than it could
	Fail Status = "fail"
	Skip Status = "skip" // it could not be made
)

// Check is one result.
type Check struct {
	Name   string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// verdict returns a check without its name.
func verdict(status Status, format string, args ...any) Check {
	return Check{Status: status, Detail: fmt.Sprintf(format, args...)}
}

func (c Check) fix(format string, args ...any) Check {
	c.Fix = fmt.Sprintf(format, args...)
	return c
}

type examination struct {
	ctx     context.Context
	run     rocegen.Options // as planned
	options node.Options    // the link with its defaults
	attach  bool
	tell    func(Check)
	failed  []string
}

// note reports a check, and returns whether it did not fail.
func (e *examination) note(name string, c Check) bool {
	if e.ctx.Err() != nil {
		return false // it was cut short, and says nothing
	}
	c.Name = name
	e.tell(c)
	if c.Status == Fail {
		e.failed = append(e.failed, name)
	}
	return c.Status != Fail
}

// Examine tells each check as it is made, and returns an error if any failed.
// Without a host it sends nothing. With attach it opens the link as a run would.
// It describes the host in the report, unless that is nil.
func Examine(
	ctx context.Context, host string, run rocegen.Options, attach bool, report *Report, tell func(Check),
) error {
	planned, err := connect.New(host, run)
	if err != nil {
		return err
	}
	request := planned.Request(connect.Inspect)
	if err := planned.Check(&request); err != nil {
		return err
	}
	o := node.Options{Link: planned.Options.Link}
	if o.Backend == scenario.Null {
		return usage.Errorf("%v null uses no interface, so there is nothing to check", option.Backend)
	}
	e := &examination{ctx: ctx, run: run, options: o, attach: attach, tell: tell}
	var path *route.Path
	var routeErr error
	if host != "" {
		path, routeErr = node.FindPath(ctx, host, &o)
		if errors.Is(routeErr, usage.Err) {
			return routeErr
		}
	}
	interfaces, err := candidates(path, &o)
	if err != nil {
		return err
	}
	if attach && host == "" && len(interfaces) > 1 {
		return usage.Errorf("--attach resets some links, so it wants to be told which: "+
			"name a collector, or give %v", option.Interface)
	}
	forecasts, err := planAll(interfaces, o)
	if err != nil {
		return err
	}
	e.note("privileges", privileges())
	e.note("locked memory", e.lockedMemory(forecasts))
	e.note("kernel", kernel(forecasts))
	if len(interfaces) == 0 {
		e.note("driver", verdict(Fail, "this host has no Ethernet interface").fix("rocegen demo"))
	}
	carrier := true
	for _, f := range forecasts {
		carrier = e.examineInterface(f, len(forecasts) == 1)
		if attach && host == "" {
			info, err := f.Try(ctx)
			e.note("attach", attached(f.Survey.Name, info, err))
		}
	}
	if host != "" {
		e.examinePath(host, path, routeErr, carrier)
	}
	if report != nil {
		report.describeHost()
		for _, f := range forecasts {
			report.Interfaces = append(report.Interfaces, e.describe(f))
		}
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted before all checks were made")
	case e.failed != nil:
		return fmt.Errorf("failed checks: %s", strings.Join(e.failed, ", "))
	}
	return nil
}

// planAll leaves out the interfaces that the options do not fit, unless that is all of them.
func planAll(interfaces []*nic.Interface, o node.Options) (forecasts []*node.Forecast, misfit error) {
	for _, iface := range interfaces {
		f, err := node.Plan(iface, o)
		if err != nil {
			misfit = err
			continue
		}
		forecasts = append(forecasts, f)
	}
	if len(forecasts) > 0 {
		return forecasts, nil
	}
	return nil, misfit
}

// candidates returns the interface that a run would use, or else all that it might.
func candidates(path *route.Path, o *node.Options) (found []*nic.Interface, err error) {
	if path != nil && path.Wire.Ethernet {
		_, err := node.FitMTU(&route.Path{Routed: path.Routed, MTU: 1 << 16}, *o) // is --mtu a path MTU at all?
		return []*nic.Interface{path.Wire}, err
	}
	if o.Interface != "" {
		iface, err := nic.ByName(o.Interface)
		if err == nil && iface.Parent != 0 {
			iface, err = nic.ByIndex(iface.Parent)
		}
		return []*nic.Interface{iface}, err
	}
	links, err := netlink.LinkList()
	for _, link := range links {
		if iface := nic.Describe(link); iface.Ethernet {
			found = append(found, iface)
		}
	}
	return found, err
}
