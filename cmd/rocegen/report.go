package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/reporter"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
	"github.com/rocegen/rocegen/scenario"
)

func init() { commands = append(commands, newReportCommand) }

// socketBackend is the default backend of report.
const socketBackend = "socket"

type reportCommand struct {
	settings
	reporter reporter.Options
	backend  scenario.Backend
	header   string
	port     uint16
}

// reportResult is what --json prints.
type reportResult struct {
	reporter.Summary
	Sources []reporter.SourceSummary `json:"sources,omitempty"`
	scenario.SourcesSpread
	scenario.InputCounts
}

func newReportCommand() *cobra.Command {
	c := &reportCommand{reporter: reporter.Options{Notice: stderr.notice}}
	cmd := &cobra.Command{
		Use:   "report ADDRESS[:PORT]",
		Short: "Send DTA reports over UDP, as a reporter switch does",
		Long: "ADDRESS is that of `rocegen translate`, or of a collector behind a Tofino. " +
			"The default backend, a UDP socket,\n" +
			"needs no privileges.\n" +
			"Without --retransmit nothing tells whether a report arrived: " +
			"keep --rate within what the translator takes.",
		Example: "  rocegen report 192.0.2.1 --count 10k --rate 100k\n" +
			"  rocegen report 192.0.2.1 --primitive append --lists 4 --count 10k --retransmit",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	o := &c.reporter
	group(cmd, "Report", func(f *pflag.FlagSet) {
		addFlag(f, "port,p", option.Count(&c.port, 1, math.MaxUint16), "UDP port (default 40040)")
		addFlag(f, "header", option.Among(&c.header, "long",
			"short"), "the long header has a sequence number (default long)")
		f.BoolVar(&o.Immediate, "immediate", false, "ask that the collector be notified of each report")
		f.BoolVar(&o.Retransmit, "retransmit", false,
			"number the reports, send each until the translator has it, and wait until the collector has all")
	})
	c.register(cmd, option.InReport)
	group(cmd, string(option.GroupDatapath), func(f *pflag.FlagSet) {
		addFlag(f, "backend", option.Among(&c.backend, append(c.backend.Values(), socketBackend)...),
			"socket is the host's UDP; xdp, packet and the other backends of send build the frames (default socket)")
	})
	return cmd
}

// chooseLink refuses the typed flags that a socket cannot obey.
func (c *reportCommand) chooseLink() error {
	if cmp.Or(c.backend, socketBackend) != socketBackend {
		c.Link().Backend = c.backend
		err := c.attachRecordings()
		c.reporter.Link = &node.Options{Link: *c.Link()}
		return err
	}
	for _, row := range option.For(option.InReport) {
		ofLink := strings.HasPrefix(row.Field, "Link.") && row != option.Sources && row != option.Timeout
		if ofLink && typed(c.command, row.Flag) {
			return usage.Errorf("%v does nothing for a UDP socket; give --backend xdp or --backend packet", row)
		}
	}
	return nil
}

// source returns the reports, and when to send them.
func (c *reportCommand) source(ctx context.Context) (reporter.Source, *input.Prepared, error) {
	p := dta.PrimitiveOf(c.Options.Primitive)
	switch traits := p.Traits(); {
	case !p.Stored():
		return nil, nil, usage.Errorf("%v %v is plain RDMA and has no report; use `rocegen send`", option.Primitive, p)
	case traits.Redundancy > 0 && !traits.ReportsRedundancy && c.Options.Redundancy > 1 && len(c.Load.Mix) == 0:
		return nil, nil, usage.Errorf("a %v carries no redundancy; give %v to `rocegen translate`",
			p, option.Redundancy)
	}
	if err := cmp.Or(c.Resolve(), c.chooseLink()); err != nil {
		return nil, nil, err
	}
	o := &c.reporter
	o.From, o.Timeout = c.Link().Sources, c.Link().Timeout
	o.Redundancy, o.Sizes, o.Short = c.Options.Redundancy, dta.SizesOf(&c.Options), c.header == "short"
	reporters := input.ByAddressAndPort
	if len(o.From) > 1 {
		reporters = input.ByAddress
	}
	load, err := input.Prepare(ctx, &c.Options, c.Load, reporters)
	if err != nil {
		return nil, nil, err
	}
	o.ByKey = load.File != nil && load.File.Reporters() == 1
	o.Mix, o.Schedule = load.Weights(), *load.Schedule()
	source, err := reportsOf(ctx, load, p, o.Sizes)
	return source, load, err
}

// reportsOf returns the reports of a load. p is their primitive, unless the load has its own.
func reportsOf(ctx context.Context, load *input.Prepared, p dta.Primitive, sizes dta.Sizes) (reporter.Source, error) {
	if load.File == nil {
		return batchesOf(&load.Generated, load.Generated.Mix, p, sizes), nil
	}
	if !load.File.IsCapture() {
		var layouts []dta.Layout
		for p := range dta.NumStored {
			layouts = append(layouts, sizes.Layout(p))
		}
		if err := load.File.Settle(ctx, layouts...); err != nil {
			return nil, err
		}
	}
	if !load.File.Loops() {
		return load.File.Each, nil
	}
	loop, err := load.File.Hold(ctx, nil)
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
	var from netip.Addr
	if sources := c.Link().Sources; len(sources) > 0 {
		from = sources[0]
	}
	addr, err := route.Lookup(ctx, host, from)
	if err != nil {
		return nil, err
	}
	if err := c.openRecordings(); err != nil {
		return nil, err
	}
	return reporter.Dial(ctx, netip.AddrPortFrom(addr, cmp.Or(c.port, port)), c.reporter)
}

func (c *reportCommand) run(ctx context.Context, target string) error {
	if strings.HasSuffix(target, ".json") {
		return usage.Errorf("report sends DTA reports to a translator; to draw %s, run `rocegen bench plot`", target)
	}
	var summary reporter.Summary
	var r *reporter.Reporter
	each, load, err := c.source(ctx)
	if err == nil {
		r, err = c.dial(ctx, target)
	}
	if err != nil {
		return finish(&c.out, &summary, nil, errors.Join(ignoreInterruption(err), c.closeRecordings(ctx)))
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
	err = errors.Join(ignoreInterruption(sourceErr), flushErr, noticeIfInterrupted(ctx, r.Close()),
		c.closeRecordings(ctx))
	summary = r.Summary()
	printed := reportResult{Summary: summary, Sources: r.Sources(), InputCounts: load.File.Counts()}
	printed.SourcesSpread = result.SpreadOf(printed.Sources, func(s *reporter.SourceSummary) (float64, string) {
		return s.ReportsPerSecond, s.Error
	})
	return finish(&c.out, &printed, func(w io.Writer) {
		row(w, "reports", "%s sent in %.3f s, %sreports/s",
			units.Grouped(summary.Reports), summary.Seconds, units.SI(summary.ReportsPerSecond))
		mixRow(w, summary.ByPrimitive)
		spreadRow(w, "reporters", len(printed.Sources), printed.SourcesSpread)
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
