package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/cm/profile"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// congestionControl is the value of --cc.
type congestionControl uint8

const (
	ccDCQCN congestionControl = iota
	ccOff
)

// senderFlags are the flags of the commands that connect to a collector.
type senderFlags struct {
	link      linkFlags
	options   sender.Options
	stream    sender.StreamOptions
	collector string
	cc        *congestionControl
	verbose   bool
	profile   string
	command   *cobra.Command
}

// registerConnection adds the link flags and those of the handshake.
func (s *senderFlags) registerConnection(cmd *cobra.Command) {
	s.command = cmd
	group(cmd, "Connection", func(f *pflag.FlagSet) {
		f.StringVar(&s.collector, "collector", "", "the collector's `ADDRESS` or host name, in place of the argument")
		f.Var(optional(&s.stream.Settle, func(d *time.Duration) *flagValue { return duration(d, 0) }), "settle",
			"wait between the collector's SEND and the first WRITE (default: 2.2s, or 0 for rocegen's own collector)")
		f.Var(duration(&s.options.Wait, 0), "wait", "keep trying for this long until the collector is up")
		f.Var(count(&s.stream.RegionLen, 1, math.MaxInt64), "region-len", "length of the collector's memory, in place of what it tells")
		f.StringVar(&s.profile, "profile", "", "ask with the REQ parameters in `FILE`, which dump --profile learns from a capture")
		f.BoolVarP(&s.verbose, "verbose", "v", false, "show each step of the handshake")
	})
	s.link.register(cmd)
}

// registerPort adds the flags for a command that uses one store.
func (s *senderFlags) registerPort(cmd *cobra.Command) {
	group(cmd, "Connection", func(f *pflag.FlagSet) {
		f.VarP(count(&s.stream.Port, 1, math.MaxUint16), "port", "p", "RDMA-CM port (default: the primitive's; 1337 for keywrite and write)")
		f.Var(count(&s.stream.LocalQPN, 2, roce.Mask24-1), "local-qpn", "our queue pair number (default: the port for connect, else random)")
	})
}

// registerTransport adds the flags that say how frames are sent.
func (s *senderFlags) registerTransport(cmd *cobra.Command) {
	group(cmd, "Transport", func(f *pflag.FlagSet) {
		f.Var(choice(&s.options.Transport, rc.TransportNames), "transport", "reliable resends what is lost; tofino counts it; blind expects no answer")
		f.VarP(count(&s.stream.QPs, 1, sender.MaxQPs), "qps", "q", "queue pairs (default: one for each queue)")
		f.VarP(count(&s.options.Window, 1, rc.MaxWindow), "window", "t", "frames in flight on each queue pair (default: sized from the round trip)")
		f.Var(count(&s.options.Outstanding, 1, math.MaxUint8), "outstanding", "most READs and atomics in flight (default: what the collector grants)")
		f.Var(optional(&s.cc, func(c *congestionControl) *flagValue { return choice(c, []string{"dcqcn", "off"}) }), "cc",
			"congestion control (default: dcqcn for reliable, else off)")
	})
}

// registerHash adds --hash.
func registerHash(f *pflag.FlagSet, to **dta.Hash, help string) {
	f.Var(optional(to, func(h *dta.Hash) *flagValue { return choice(h, dta.HashNames) }), "hash", help)
}

// registerLayout adds the flags that say how reports are laid out in a store.
func (s *senderFlags) registerLayout(cmd *cobra.Command) {
	group(cmd, "Workload", func(f *pflag.FlagSet) {
		f.Var(count(&s.stream.Batch, 1, dta.MaxBatch), "batch", "append: values in each WRITE, 1, 2, 4, 8 or 16 (default 4)")
		registerHash(f, &s.stream.Hash, "where copies go (default: what the collector tells, else dta)")
	})
}

// host returns the collector from the argument or the flag.
func (s *senderFlags) host(args []string) (string, error) {
	if len(args) == 0 {
		return s.collector, nil
	}
	if s.collector != "" && s.collector != args[0] && s.collector != environment("collector") {
		return "", usage.Errorf("the argument %s and --collector %s disagree; give one of them", args[0], s.collector)
	}
	return args[0], nil
}

// open returns the sender's options. Call s.link.close when the sender is closed.
func (s *senderFlags) open(out *output) (o sender.Options, err error) {
	if o = s.options; s.profile != "" {
		if o.Profile, err = profile.Read(s.profile); err != nil {
			return o, err
		}
	}
	if o.Link, err = s.link.open(out); s.verbose {
		o.OnEvent = stderr.line
	}
	if o.DCQCN = o.Transport == rc.Reliable && !discards(&o.Link); s.cc != nil {
		o.DCQCN = *s.cc == ccDCQCN
	}
	if o.DCQCN && !s.command.Flags().Changed("ecn") {
		const capable = 2 // without it a switch drops where it could mark
		o.Link.ECN = capable
	}
	return o, err
}

func parseRemote(text string) (*sender.Remote, error) {
	limits := map[string]uint64{"qpn": roce.Mask24, "psn": roce.Mask24, "addr": math.MaxUint64, "len": math.MaxInt64, "rkey": math.MaxUint32}
	values := map[string]uint64{}
	form := errors.New("expected qpn=…,psn=…,addr=…,len=…,rkey=…, each once")
	for item := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(item), "=")
		if _, twice := values[name]; twice || limits[name] == 0 {
			return nil, form
		}
		n, err := units.ParseCount(value, 0, limits[name])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		values[name] = n
	}
	if len(values) != len(limits) {
		return nil, form
	}
	if values["qpn"] < 2 || values["addr"]+cmp.Or(values["len"], 1)-1 < values["addr"] {
		return nil, errors.New("expected a qpn of at least 2, and a region that ends within 64 bits")
	}
	return &sender.Remote{
		QPN: roce.QPN(values["qpn"]), PSN: roce.PSN(values["psn"]),
		Region: dta.Region{Addr: values["addr"], Len: values["len"], RKey: roce.RKey(values["rkey"])},
	}, nil
}
