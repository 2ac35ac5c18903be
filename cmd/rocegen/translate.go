package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/cmd/rocegen/internal/metrics"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/translator"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
)

func init() { commands = append(commands, newTranslateCommand) }

type translateCommand struct {
	settings
	translator translator.Options
	metrics    metricsFlags
	duration   time.Duration
}

func newTranslateCommand() *cobra.Command {
	c := &translateCommand{translator: translator.Options{
		Listen:  netip.AddrPortFrom(netip.Addr{}, dta.ReportPort),
		Backlog: translator.DefaultBacklog,
	}}
	for p := range dta.NumStored {
		c.translator.Primitives = append(c.translator.Primitives, p)
	}
	cmd := &cobra.Command{
		Use:   "translate COLLECTOR",
		Short: "Receive DTA reports over UDP and turn them into RDMA, as the Tofino does",
		Long: "The translator holds a connection to each store, and makes it anew when the collector restarts. " +
			"The host's\n" +
			"firewall decides who may report, unless --allow says it.",
		Example: "  rocegen translate 192.0.2.2\n  rocegen translate 192.0.2.2 --listen 192.0.2.1:40040 " +
			"--primitives keywrite,append --lists 2",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	o := &c.translator
	group(cmd, "Translator", func(f *pflag.FlagSet) {
		addFlag(f, "listen", option.Parsed("ADDRESS:PORT", &o.Listen, parseListen),
			"where reports arrive (default: port 40040 of loopback and of the interface that leads to the collector)")
		addFlag(f, "allow", option.Prefixes((*[]netip.Prefix)(&o.Allow)),
			"exactly these sources may report (default: those that the host's firewall lets in)")
		addFlag(f, "primitives", option.Parsed("LIST", &o.Primitives, parsePrimitives),
			"those to translate, such as keywrite,append (default: all)")
		addFlag(f, "backlog", option.Count(&o.Backlog, 1, 1<<26),
			fmt.Sprintf("reports that may wait for each store; more are dropped and counted (default %d)", o.Backlog))
		f.BoolVar(&o.Intercept, "intercept", false,
			"also take the reports that are addressed to the collector, on its interface, as the Tofino does")
		addFlag(f, "intercept-iface", option.List("LIST", &o.InterceptOn, parseInterface),
			"intercept on these interfaces too; it implies --intercept")
		addServingTime(f, &c.duration)
	})
	c.register(cmd, option.InTranslate)
	c.metrics.register(cmd)
	return cmd
}

func parseInterface(name string) (string, error) {
	if name == "" {
		return "", errors.New("expected names of interfaces, such as eth2 or eth2,eth3")
	}
	return name, nil
}

// splitPort takes the port off HOST:PORT. Without one it is that of reports.
func splitPort(text string) (host string, port uint16, err error) {
	host, digits, err := net.SplitHostPort(text)
	if err != nil {
		return strings.Trim(text, "[]"), dta.ReportPort, nil
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("the port in %s is no number up to 65535", text)
	}
	return host, uint16(n), nil
}

func parseListen(text string) (at netip.AddrPort, err error) {
	if _, err := strconv.Atoi(text); err == nil {
		text = ":" + text
	}
	host, port, err := splitPort(text)
	addr := netip.IPv6Unspecified()
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if err == nil && host != "" {
		addr, err = netip.ParseAddr(host)
	}
	if err != nil {
		return at, errors.New(
			"expected an address of this host and a port, such as 192.0.2.1:40040, [2001:db8::1]:40040 or :40040")
	}
	return netip.AddrPortFrom(addr.Unmap(), port), nil
}

func parsePrimitives(text string) (primitives []dta.Primitive, err error) {
	for name := range strings.SplitSeq(text, ",") {
		p, err := option.StoredPrimitive(name)
		if err != nil {
			return nil, err
		}
		primitives = append(primitives, dta.PrimitiveOf(p))
	}
	return primitives, nil
}

func (c *translateCommand) start(ctx context.Context, args []string) (*translator.Translator, error) {
	if c.Options.Peer == rocegen.PeerPerftest {
		return nil, usage.Errorf("--peer perftest serves one run and has no stores; use send or bench with it")
	}
	host, err := c.prepareSender(args)
	if err != nil {
		return nil, err
	}
	c.Options.Events.Latency = c.metrics.latency()
	o := c.translator
	o.Sender = c.Options
	return translator.Start(ctx, host, o)
}

func (c *translateCommand) run(ctx context.Context, args []string) error {
	var summary translator.Summary
	if err := c.metrics.open(); err != nil {
		return err
	}
	defer c.metrics.close()
	t, err := c.start(ctx, args)
	if err != nil {
		summary.Summary = result.Unopened(&c.Options)
		return finish(&c.out, &summary, nil, errors.Join(ignoreInterruption(err), c.closeRecordings(ctx)))
	}
	receiving := "recvmmsg"
	if iface := t.Diverted(); iface != "" {
		receiving = "AF_XDP on " + iface + ", else recvmmsg"
	}
	if to, interfaces := t.Intercepted(); interfaces != nil {
		receiving += fmt.Sprintf("; also for %v on %s", to, strings.Join(interfaces, ", "))
	}
	summary = t.Summary()
	stopWatching := c.metrics.watch(&c.out, func() []metrics.Sample { return metrics.OfTranslator(t.Summary()) })
	stderr.line(fmt.Sprintf("ready on UDP %v (%s), writing to %d stores (%s), admitting %s",
		t.Listening(), receiving, summary.Stores, describeMode(summary.Backend, summary.Mode), t.Admitting()))

	serving, cancel := limited(ctx, c.duration)
	defer cancel()
	stop := stderr.live(func(elapsed time.Duration) string {
		before := summary.Reports
		summary = t.Summary()
		return fmt.Sprintf("%d stores  %s reports  %sreports/s  %s rejected  %s dropped",
			summary.Stores, units.Grouped(summary.Reports),
			perSecond(summary.Reports-before, elapsed), units.Grouped(summary.ReportsRejected),
			units.Grouped(summary.ReportsDropped))
	})
	err = t.Run(serving)
	stop()
	stopWatching()
	err = errors.Join(err, c.closeRecordings(ctx))
	summary = t.Summary()
	return finish(&c.out, &summary, func(w io.Writer) { printTranslateSummary(w, &summary) }, err)
}

func printTranslateSummary(w io.Writer, s *translator.Summary) {
	printSummary(w, &s.Summary)
	row(w, "not taken", "%s reports rejected, %s dropped",
		units.Grouped(s.ReportsRejected), units.Grouped(s.ReportsDropped))
	countsRow(w, "rejected", s.RejectedBy)
	countsRow(w, "dropped", s.DroppedBy)
	if s.Reconnects+s.FramesAbandoned > 0 {
		row(w, "outages", "%d reconnections, %s frames never sent", s.Reconnects, units.Grouped(s.FramesAbandoned))
	}
}
