package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/reporter"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
)

func init() { commands = append(commands, newReportCommand) }

// headerForm is the value of --header.
type headerForm uint8

const (
	headerLong headerForm = iota
	headerShort
)

type reportCommand struct {
	workload workloadFlags
	shape    rocegen.Options
	options  reporter.Options
	header   headerForm
	port     uint16
	link     reportLink
	out      output
}

// reportResult is what --json prints.
type reportResult struct {
	reporter.Summary
	Sources []reporter.SourceSummary `json:"sources,omitempty"`
	result.Crowd
}

func newReportCommand() *cobra.Command {
	c := &reportCommand{options: reporter.Options{Timeout: 8 * time.Second, Notice: stderr.notice}}
	cmd := &cobra.Command{
		Use:   "report ADDRESS[:PORT]",
		Short: "Send DTA reports over UDP, as a reporter switch does",
		Long: "ADDRESS is that of `rocegen translate`, or of a collector behind a Tofino. " +
			"The default backend, a UDP socket,\n" +
			"needs no privileges. The flags from --backend on read no ROCEGEN_ variable.\n" +
			"Without --retransmit nothing tells whether a report arrived: " +
			"keep --rate within what the translator takes.",
		Example: "  rocegen report 192.0.2.1 --count 10k --rate 100k\n" +
			"  rocegen report 192.0.2.1 --primitive append --lists 4 --count 10k --retransmit",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	c.workload.registerReports(cmd, &c.shape)
	cmd.Flags().Lookup("primitive").Usage = units.Choices(dta.StoredNames())
	cmd.Flags().Lookup("size").Usage = "data bytes of keywrite: 4, 8, … 60 (default 4)"
	cmd.Flags().Lookup("entry-size").Usage = "bytes of an append entry: 4, 8, … 32 (default 4)"
	group(cmd, "Workload", func(f *pflag.FlagSet) { registerMaxValue(f, &c.shape) })
	c.workload.registerPace(cmd)
	o := &c.options
	group(cmd, "Report", func(f *pflag.FlagSet) {
		f.VarP(count(&c.port, 1, math.MaxUint16), "port", "p", "UDP port (default 40040)")
		f.Var(address(&c.shape.Link.Address), "src-ip", "the address to send from; a socket needs one of this host")
		f.Var(choice(&c.header, []string{"long", "short"}), "header", "the long header has a sequence number")
		f.BoolVar(&o.Immediate, "immediate", false, "ask that the collector be notified of each report")
		f.BoolVar(&o.Retransmit, "retransmit", false,
			"number the reports, send each until the translator has it, and wait until the collector has all")
		f.Var(duration(&o.Timeout, 10*time.Millisecond), "timeout",
			"how long the link may be down, or the translator may confirm nothing under --retransmit")
	})
	allowManySources(cmd, &c.shape, "reporter")
	c.link.register(cmd, &c.shape.Link)
	c.out.register(cmd)
	return cmd
}

// source returns the reports, and how long to send them.
func (c *reportCommand) source(ctx context.Context) (reporter.Source, hook.Plan, error) {
	p := primitiveOf(c.shape.Primitive)
	switch {
	case p == dta.Write:
		return nil, hook.Plan{}, usage.Errorf("--primitive write is plain RDMA and has no report; use `rocegen send`")
	case p.Traits().Redundancy > 0 && !p.Traits().ReportsRedundancy && c.shape.Redundancy > 1 &&
		!given(c.workload.command, "mix"):
		return nil, hook.Plan{}, usage.Errorf("a %v carries no redundancy; give --redundancy to `rocegen translate`", p)
	}
	c.shape.Link.Timeout = c.options.Timeout
	c.shape.Congestion = rocegen.CongestionOff // nothing answers a mark, so the frames are not ECN-capable
	if err := c.link.prepare(c.workload.command, &c.shape, &c.out); err != nil {
		return nil, hook.Plan{}, err
	}
	config, err := hook.Configure(&c.shape)
	if err != nil {
		return nil, hook.Plan{}, err
	}
	c.options.From = hook.Of(&c.shape).Sources
	c.options.Redundancy = c.shape.Redundancy
	if c.link.onDatapath() {
		c.options.Link = &config.Link
	}
	load := &c.workload.load
	hook.Of(load).Reporters = input.ByAddressAndPort
	if len(c.options.From) > 1 {
		hook.Of(load).Reporters = input.ByAddress
	}
	plan, err := hook.PlanLoad(ctx, load, &config)
	if err != nil {
		return nil, plan, err
	}
	c.options.ByKey = plan.Input != nil && plan.Input.Reporters() == 1
	c.options.Mix = plan.Mix()
	c.options.Sizes = config.Stream.Sizes()
	source, err := reportsOf(ctx, &plan, p, c.options.Sizes)
	return source, plan, err
}

// reportsOf returns the reports of a plan. p is their primitive, unless the plan has its own.
func reportsOf(ctx context.Context, plan *hook.Plan, p dta.Primitive, sizes dta.Sizes) (reporter.Source, error) {
	if plan.Input == nil {
		return batchesOf(&plan.Generated, plan.Generated.Mix, p, sizes), nil
	}
	if !plan.Input.IsCapture() {
		var layouts []dta.Layout
		for p := range dta.Write {
			layouts = append(layouts, sizes.Layout(p))
		}
		if err := plan.Input.Settle(ctx, layouts...); err != nil {
			return nil, err
		}
	}
	if !plan.Input.Loops() {
		return plan.Input.Each, nil
	}
	loop, err := plan.Input.Hold(ctx, nil)
	return batchesOf(loop, loop.Mix, p, sizes), err
}

func batchesOf(w workload.Workload, mix workload.Mix, p dta.Primitive, sizes dta.Sizes) reporter.Source {
	primitives := mix.Primitives()
	if len(primitives) > 1 {
		return func(_ context.Context, v input.Batches) error { return workload.EachRun(w, mix, sizes, v.Batch) }
	}
	layout := sizes.Layout(append(primitives, p)[0])
	return func(_ context.Context, v input.Batches) error {
		visit := func(batch *dta.Reports) error { return v.Batch(layout.Primitive, batch) }
		return workload.EachBatch(w, &layout, visit)
	}
}

func (c *reportCommand) dial(ctx context.Context, target string) (*reporter.Reporter, error) {
	host, port, err := splitPort(target)
	if err != nil || port == 0 || host == "" {
		return nil, usage.Errorf("%q is not an address or a host name, with a port from 1 to 65535 if any", target)
	}
	addr, err := route.Lookup(ctx, host, c.shape.Link.Address)
	if err != nil {
		return nil, err
	}
	c.options.Short = c.header == headerShort
	if err := c.link.open(); err != nil {
		return nil, err
	}
	return reporter.Dial(ctx, netip.AddrPortFrom(addr, cmp.Or(c.port, port)), c.options)
}

func (c *reportCommand) run(ctx context.Context, target string) error {
	var summary reporter.Summary
	var r *reporter.Reporter
	each, load, err := c.source(ctx)
	c.options.Schedule = load.Schedule
	if err == nil {
		r, err = c.dial(ctx, target)
	}
	if err != nil {
		return finish(&c.out, &summary, &summary.Error, nil, errors.Join(ignoreInterruption(err), c.link.close(ctx)))
	}
	sending, end := context.WithCancel(ctx)
	defer end()
	if load.Duration > 0 {
		defer time.AfterFunc(load.Duration, end).Stop()
	}
	stop := stderr.live(func(elapsed time.Duration) string {
		before := summary.Reports
		summary = r.Summary()
		return fmt.Sprintf("%s reports  %sreports/s  %s resent", units.Grouped(summary.Reports),
			perSecond(summary.Reports-before, elapsed), units.Grouped(summary.Retransmits))
	})
	sourceErr, flushErr := r.Run(sending, each)
	stop()
	err = errors.Join(ignoreInterruption(sourceErr), flushErr, noticeIfInterrupted(ctx, r.Close()), c.link.close(ctx))
	summary = r.Summary()
	printed := reportResult{Summary: summary, Sources: r.Sources()}
	printed.Crowd = result.CrowdOf(printed.Sources, func(s *reporter.SourceSummary) (float64, string) {
		return s.ReportsPerSecond, s.Error
	})
	return finish(&c.out, &printed, &printed.Error, func(w io.Writer) {
		row(w, "reports", "%s sent in %.3f s, %sreports/s",
			units.Grouped(summary.Reports), summary.Seconds, units.SI(summary.ReportsPerSecond))
		mixRow(w, summary.ByPrimitive)
		crowdRow(w, "reporters", len(printed.Sources), printed.Crowd)
		printDelivery(w, &summary)
	}, err)
}

func printDelivery(w io.Writer, s *reporter.Summary) {
	if s.NoListener {
		row(w, "lost", "some or all, as nothing listened")
	}
	if s.Confirmed == nil {
		row(w, "confirmed", "none: only --retransmit tells whether a report arrived")
		return
	}
	row(w, "confirmed", "%s, with %s resent", units.Grouped(*s.Confirmed), units.Grouped(s.Retransmits))
	if s.Rejected+s.Unconfirmed > 0 {
		row(w, "the rest", "%s rejected, %s unconfirmed; the translator took %s",
			units.Grouped(s.Rejected), units.Grouped(s.Unconfirmed), units.Grouped(s.Taken))
	}
	if s.Unproven {
		row(w, "unproven", "this translator does not tell what the collector has acknowledged")
	}
}
