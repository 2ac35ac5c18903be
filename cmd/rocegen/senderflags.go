package main

import (
	"cmp"
	"math"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// senderFlags are the flags of the commands that connect to a collector.
type senderFlags struct {
	options   rocegen.Options
	link      linkFlags
	collector string
	verbose   bool
	command   *cobra.Command
	// regionFields are those that --region has.
	regionFields []string
}

// registerConnection adds the link flags and those of the handshake.
func (s *senderFlags) registerConnection(cmd *cobra.Command) {
	s.command = cmd
	group(cmd, "Connection", func(f *pflag.FlagSet) {
		f.StringVar(&s.collector, "collector", "", "the collector's `ADDRESS` or host name, in place of the argument")
		f.Var(settle(&s.options.Settle), "settle",
			"wait between the collector's SEND and the first WRITE (default: 2.2s, or 0 for rocegen's own collector)")
		f.Var(duration(&s.options.Wait, 0), "wait", "keep trying for this long until the collector is up")
		f.Var(count(&s.options.RegionLength, 1, math.MaxInt64), "region-len",
			"length of the collector's memory, in place of what it tells")
		f.StringVar(&s.options.Profile, "profile", "",
			"ask with the REQ parameters in `FILE`, which dump --profile learns from a capture")
		f.BoolVarP(&s.verbose, "verbose", "v", false, "show each step of the handshake")
	})
	s.link.register(cmd, &s.options.Link)
}

// registerPort adds the flags for a command that uses one store.
func (s *senderFlags) registerPort(cmd *cobra.Command) {
	group(cmd, "Connection", func(f *pflag.FlagSet) {
		f.VarP(count(&s.options.Port, 1, math.MaxUint16), "port", "p",
			"RDMA-CM port (default: the primitive's; 1337 for keywrite and write)")
		f.Var(count(&s.options.LocalQPN, 2, roce.Mask24-1), "local-qpn",
			"our queue pair number (default: the port for connect, else random)")
	})
}

// registerOverwrite adds the flag for a command that could destroy what a collector has stored.
func (s *senderFlags) registerOverwrite(cmd *cobra.Command) {
	group(cmd, "Connection", func(f *pflag.FlagSet) {
		f.BoolVar(&s.options.Overwrite, "overwrite", false,
			"write over what the collector has stored, in place of using a private copy or refusing")
	})
}

// registerTransport adds the flags that say how frames are sent.
func (s *senderFlags) registerTransport(cmd *cobra.Command) {
	group(cmd, "Transport", func(f *pflag.FlagSet) {
		f.Var(named(&s.options.Transport, hook.TransportNames), "transport",
			"reliable resends what is lost; tofino counts it; blind expects no answer")
		f.VarP(count(&s.options.QueuePairs, 1, hook.MaxQueuePairs), "qps", "q",
			"queue pairs (default: one for each queue)")
		f.VarP(count(&s.options.Window, 1, hook.MaxWindow), "window", "t",
			"frames in flight on each queue pair (default: sized from the round trip)")
		f.Var(count(&s.options.Outstanding, 1, math.MaxUint8), "outstanding",
			"most READs and atomics in flight (default: what the collector grants)")
		f.Var(unset(named(&s.options.Congestion, []string{string(rocegen.DCQCN), string(rocegen.CongestionOff)})), "cc",
			"congestion control (default: dcqcn for reliable, else off)")
	})
}

// registerHash adds --hash.
func registerHash(f *pflag.FlagSet, to *rocegen.Hash, help string) {
	f.Var(unset(named(to, dta.HashNames)), "hash", help)
}

// settle is a duration for Options.Settle, in which 0 would mean the default.
func settle(to *time.Duration) *flagValue {
	v := duration(to, 0)
	set := v.set
	v.set = func(text string) error {
		err := set(text)
		*to = cmp.Or(*to, -1)
		return err
	}
	return v
}

// registerLayout adds the flags that say how reports are laid out in a store.
func (s *senderFlags) registerLayout(cmd *cobra.Command) {
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.Var(count(&s.options.Batch, 1, dta.MaxBatch), "batch",
			"append: values in each WRITE, 1, 2, 4, 8 or 16 (default 4)")
		f.Var(count(&s.options.CacheRows, 1, dta.MaxCacheRows), "cache",
			"postcard: rows of the cache that gathers paths, for each queue pair (default 32Ki)")
		f.Var(duration(&s.options.PathTimeout, time.Millisecond), "path-timeout",
			"postcard: write out a path that still lacks hops after this long "+
				"(default: 500ms in translate, from a pipe and with --speed; else never)")
		registerHash(f, &s.options.Hash, "where copies go (default: what the collector tells, else dta)")
		registerMaxValue(f, &s.options)
	})
}

// registerMaxValue adds --max-value for a command that takes postcards.
func registerMaxValue(f *pflag.FlagSet, o *rocegen.Options) {
	o.MaxValue = dta.DefaultMaxValue
	f.Var(count(&o.MaxValue, 0, math.MaxUint32), "max-value",
		"postcard: raise the bound on values, by which queries tell a flow's path from another's")
}

// registerHead adds --head.
func (s *senderFlags) registerHead(cmd *cobra.Command) {
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.Var(optional(&s.options.Head, func(slot *uint64) *flagValue { return count(slot, 0, math.MaxUint32) }),
			"head", "append: the slot at which a list starts if the collector tells no head (default 0)")
	})
	ignoreEnvironment(cmd, "head")
}

// host returns the collector from the argument or the flag.
func (s *senderFlags) host(args []string) (string, error) {
	if len(args) == 0 {
		return s.collector, nil
	}
	if typed(s.command, "collector") && s.collector != "" && s.collector != args[0] {
		return "", usage.Errorf("the argument %s and --collector %s disagree; give one of them", args[0], s.collector)
	}
	return args[0], nil
}

// unopened returns the summary of a run that did not get as far as its link.
func (s *senderFlags) unopened() rocegen.Summary {
	return rocegen.Summary{
		Backend:   string(cmp.Or(s.options.Link.Backend, "auto")),
		Transport: string(cmp.Or(s.options.Transport, rocegen.Reliable)),
	}
}

// needHost is host for a command that cannot do without a collector.
func (s *senderFlags) needHost(args []string) (string, error) {
	host, err := s.host(args)
	if err == nil && host == "" && s.options.Link.Backend != rocegen.Null && s.options.Resume == "" {
		err = usage.Errorf("name the collector: give its address or host name as an argument, " +
			"with --collector or in ROCEGEN_COLLECTOR")
	}
	return host, err
}

// prepare completes the options. Call s.link.close when the sender is closed.
func (s *senderFlags) prepare(out *output) error {
	if err := s.checkRegion(); err != nil {
		return err
	}
	extras := hook.Of(&s.options)
	extras.Opening = s.link.open
	if s.verbose {
		extras.OnEvent = stderr.line
	}
	return s.link.attach(&s.options.Link, &extras.Trace, out)
}
