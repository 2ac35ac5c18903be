package main

import (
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
	"github.com/rocegen/rocegen/cmd/rocegen/internal/metrics"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/roce"
)

func init() { commands = append(commands, newCollectCommand) }

type collectCommand struct {
	options  rocegen.CollectorOptions
	link     linkFlags
	out      output
	metrics  metricsFlags
	duration time.Duration
}

func newCollectCommand() *cobra.Command {
	c := &collectCommand{options: rocegen.CollectorOptions{MaxConnections: hook.DefaultConnections}}
	cmd := &cobra.Command{
		Use:   "collect",
		Short: "Be a collector: accept connections and hold the stores",
		Long: "Each store has an RDMA-CM port: " + storePorts() + ".\n" +
			"A dimension that is left out is taken from the stores that the directory has. The host's firewall decides\n" +
			"who may connect, unless --allow says it.",
		Example: "  rocegen collect -i eth1 --store stores\n  rocegen collect -i eth1 --store big --slots 4Mi " +
			"--lists 2 --hash dta",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	o := &c.options
	group(cmd, "Store", func(f *pflag.FlagSet) {
		f.StringVar(&o.Dir, "store", "", "the directory of the stores, `DIR` (default: in memory, and gone at exit)")
		f.Var(count(&o.Slots, 1, math.MaxUint64), "slots", "slots in each store, a power of two (default 1Mi)")
		f.Var(count(&o.Lists, 1, dta.MaxLists), "lists", "number of Append lists (default 4)")
		f.VarP(count(&o.Size, 1, math.MaxInt32), "size", "s", "data bytes of Key-Write: 4, 8, … 60 (default 4)")
		registerEntrySize(f, &o.EntrySize, "4")
		registerHash(f, &o.Hash, "where copies go (default: independent, but dta with --ignore-icrc)")
	})
	group(cmd, "Collector", func(f *pflag.FlagSet) {
		registerAllow(f, &o.Allow, "connect")
		f.BoolVar(&o.IgnoreICRC, "ignore-icrc", false,
			"accept DTA's original script and a real Tofino, which send no valid ICRC")
		f.Var(count(&o.MaxConnections, 1, hook.MaxConnections), "max-connections",
			"connections on each queue; one more disconnects the longest idle")
		f.Var(parsed("RATE", &o.MaxRate, units.ParsePositive), "max-rate",
			"drop what arrives above this many frames a second, to stand in for a slower collector")
		f.Var(parsed("RATE", &o.ReceiveRate, parseReceiveRate), "receive-rate",
			"post only this many receives a second; SENDs and immediate data beyond get RNR NAKs")
		f.Var(optional(&o.FirstPSN, func(psn *roce.PSN) *flagValue {
			return count(psn, 0, roce.Mask24)
		}), "first-psn", "the first PSN of every sender, to try the wrap (default: random)")
		f.VarP(duration(&c.duration, time.Millisecond), "duration", "D", "stop after this long (default: on a signal)")
	})
	registerPeers(cmd, o)
	c.link.register(cmd, &o.Link)
	cmd.Flags().Lookup("iface").Usage = "the interface to serve, `NAME` (required)"
	cmd.Flags().Lookup("src-ip").Usage = "serve this address alone (default: all of the interface); " +
		"the host need not own it"
	c.out.register(cmd)
	c.metrics.register(cmd)
	return cmd
}

func parseReceiveRate(text string) (float64, error) {
	if text == "0" {
		return -1, nil
	}
	return units.ParsePositive(text)
}

// start starts the collector, and returns the line that says so.
func (c *collectCommand) start(ctx context.Context) (collector *rocegen.Collector, ready string, err error) {
	extras := hook.Of(&c.options)
	if err := c.link.attach(&c.options.Link, &extras.Trace, &c.out); err != nil {
		return nil, "", err
	}
	if err := c.link.open(); err != nil {
		return nil, "", err
	}
	var where, limit string
	extras.Serving = func(iface string, addresses []netip.Addr, mtu int, admitted string) {
		where = fmt.Sprintf("%s %v", iface, addresses)
		limit = fmt.Sprintf("path MTU up to %d, admitting %s", mtu, admitted)
	}
	if collector, err = rocegen.StartCollector(ctx, c.options); err != nil {
		return nil, "", err
	}
	s := collector.Summary()
	return collector, fmt.Sprintf("ready on %s (%s), %s", where, describeMode(s.Backend, s.Mode), limit), nil
}

func (c *collectCommand) run(ctx context.Context) error {
	var result struct {
		rocegen.CollectorSummary
		Error string `json:"error,omitempty"`
	}
	if err := c.metrics.open(); err != nil {
		return err
	}
	defer c.metrics.close()
	collector, ready, err := c.start(ctx)
	if err != nil {
		return finish(&c.out, &result, &result.Error, nil, errors.Join(ignoreInterruption(err), c.link.close(ctx)))
	}
	stopWatching := c.metrics.watch(&c.out, func() []metrics.Sample { return metrics.OfCollector(collector.Summary()) })
	stderr.line(ready)
	serving, cancel := limited(ctx, c.duration)
	defer cancel()
	var executed uint64
	stopLine := stderr.live(func(elapsed time.Duration) string {
		s := collector.Summary()
		rate := perSecond(s.FramesExecuted-executed, elapsed)
		executed = s.FramesExecuted
		return fmt.Sprintf("%d connected  %s frames executed  %sframes/s  %s NAKs",
			s.Open, units.Grouped(executed), rate, units.Grouped(s.NAKs))
	})
	err = collector.Wait(serving)
	stopLine()
	stopWatching()
	err = errors.Join(err, noticeIfInterrupted(ctx, collector.Close()), c.link.close(ctx))
	result.CollectorSummary = collector.Summary()
	text := func(w io.Writer) { printCollectSummary(w, &result.CollectorSummary) }
	return finish(&c.out, &result, &result.Error, text, err)
}

func printCollectSummary(w io.Writer, s *rocegen.CollectorSummary) {
	n := units.Grouped
	row(w, "backend", "%s", describeMode(s.Backend, s.Mode))
	row(w, "senders", "%s connections, %s rejected, %s pushed out", n(s.Connections), n(s.Rejected), n(s.Evicted))
	row(w, "executed", "%s frames, %s bytes; %s SENDs, %s with immediate data",
		n(s.FramesExecuted), n(s.BytesExecuted), n(s.Sends), n(s.Immediates))
	row(w, "answered", "%s NAKs, %s CNPs", n(s.NAKs), n(s.CNPs))
	if s.FramesMissed+s.MessagesBroken > 0 {
		row(w, "UC", "%s frames missed, %s messages broken", n(s.FramesMissed), n(s.MessagesBroken))
	}
	countsRow(w, "dropped", s.Dropped)
	arrivalRows(w, s.ViaOtherQueues, s.Steering, s.DroppedInNIC)
	countsRow(w, "injected", s.Injected)
}
