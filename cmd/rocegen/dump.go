package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/rocegen/rocegen/cmd/rocegen/internal/sniff"
	"github.com/rocegen/rocegen/internal/analyze"
	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/internal/fields"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

func init() { commands = append(commands, newDumpCommand) }

type dumpCommand struct {
	source                         sniff.Options
	filter                         decode.Filter
	out                            output
	count                          uint64
	verbose, hex, summary, reports bool
	profile                        string
	// command tells which flags were typed. ROCEGEN_PROFILE and ROCEGEN_IFACE are
	// meant for the commands that send.
	command *cobra.Command

	text         fields.Writer
	start        time.Time
	stoppedEarly bool // --count ended the reading
	undecoded    decode.Undecoded
}

func newDumpCommand() *cobra.Command {
	c := new(dumpCommand)
	cmd := &cobra.Command{
		Use:   "dump FILE|- | -i DEVICE",
		Short: "Decode a capture, a pipe or a live interface",
		Long: "dump reads pcap, pcapng and ERF, also in gzip or zstd, and prints each RoCE frame and DTA report.\n" +
			"A capture that is cut or damaged prints its whole frames, and then gives exit status 2.",
		Example: "  rocegen dump run.pcap\n" +
			"  rocegen dump run.pcap --summary\n" +
			"  rocegen dump run.pcap --opcode write --json\n" +
			"  rocegen dump run.pcap --profile nic.json\n" +
			"  rocegen dump -i eth1 --count 100",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.command = cmd
	group(cmd, "Input", func(f *pflag.FlagSet) {
		f.StringVarP(&c.source.Device, "iface", "i", "",
			"capture on `DEVICE`: an interface, or an RDMA device such as mlx5_0 or mlx5_0:2 (with tcpdump)")
		addFlag(f, "count,n", option.Count(&c.count, 1, math.MaxInt64),
			"stop after this many frames have passed the filters")
		qpn := func(to *roce.QPN) option.Value { return option.Count(to, 0, roce.Mask24) }
		addFlag(f, "qp", option.ListOf(&c.filter.QPs, qpn), "only frames to these queue pairs")
		addFlag(f, "opcode", option.Value{Kind: "LIST", Adds: true, Set: c.addOpcodes},
			"only these opcodes: numbers, names, or parts of names such as write")
		addFlag(f, "host", option.ListOf(&c.filter.Hosts, option.Address), "only frames from or to these addresses")
	})
	group(cmd, "Output", func(f *pflag.FlagSet) {
		const noFrames = "with --summary, which prints no frames"
		summary := func() bool { return c.summary }
		addFlag(f, "verbose,v", option.Switch(&c.verbose), "show all fields").ignored("verbose", noFrames, summary)
		addFlag(f, "hex,x", option.Switch(&c.hex), "show the bytes").ignored("hex", noFrames, summary)
		f.BoolVar(&c.summary, "summary", false, "follow the connections and say what went wrong")
		f.StringVar(&c.profile, "profile", "",
			"write the parameters of the first REQ to `FILE`, for connect and send; - is standard output")
		addFlag(f, "reports",
			option.Switch(&c.reports), "with --json, print DTA reports, pause frames and ICMP errors too").
			ignored("reports", "without --json", func() bool { return !c.out.json })
	})
	c.out.register(cmd)
	return cmd
}

func (c *dumpCommand) addOpcodes(text string) error {
	for part := range strings.SplitSeq(text, ",") {
		opcodes, err := decode.ParseOpcodes(strings.TrimSpace(part))
		if err != nil {
			return err
		}
		c.filter.Opcodes = append(c.filter.Opcodes, opcodes...)
	}
	return nil
}

func (c *dumpCommand) chooseSource(args []string) error {
	if !typed(c.command, "profile") {
		c.profile = ""
	}
	switch {
	case len(args) == 1 && typed(c.command, "iface"):
		return usage.Errorf("give a capture or --iface, not both")
	case len(args) == 1 && args[0] != "":
		c.source.Path = args[0]
	case c.profile != "" && !typed(c.command, "iface"): // the only file that is named is the capture
		c.source.Path = c.profile
		c.profile = "-"
	case c.source.Device == "":
		return usage.Errorf("name a capture, - for standard input, or an interface with -i")
	}
	switch {
	case c.source.Path == "-" && term.IsTerminal(int(os.Stdin.Fd())):
		return usage.Errorf("standard input is a terminal; pipe a capture in, as in `tcpdump -U -w - | rocegen dump -`")
	case c.summary && c.profile != "":
		return usage.Errorf("--summary and --profile are separate jobs; give one of them")
	case c.summary && (c.filter.QPs != nil || c.filter.Opcodes != nil):
		return usage.Errorf("--summary needs both directions of a connection, which --qp and --opcode would hide; " +
			"narrow it with --host")
	}
	return nil
}

func (c *dumpCommand) run(ctx context.Context, args []string) error {
	err := c.chooseSource(args)
	if err != nil {
		return err
	}
	c.text.JSON = c.out.json
	c.source.Idle = c.flush
	c.source.Notice = stderr.notice
	c.source.Ready = func() { stderr.line("ready: capturing on " + c.source.Device) }
	switch {
	case c.summary:
		err = c.summarise(ctx)
	case c.profile != "":
		err = c.learn(ctx)
	default:
		err = c.print(ctx)
	}
	if errors.Is(err, syscall.EPIPE) {
		return nil // the reader has seen enough
	}
	return err
}

var errSeenEnough = errors.New("enough frames")

// each calls visit for the frames that pass the filters, RoCE or not.
func (c *dumpCommand) each(ctx context.Context, visit func(*decode.Frame) error) error {
	var f decode.Frame
	var passed uint64
	err := sniff.Read(ctx, c.source, func(captured *capture.Frame) error {
		if c.start.IsZero() {
			c.start = captured.Time
		}
		kind := f.Read(captured)
		c.undecoded.Add(&f)
		if kind == decode.Other || kind == decode.Pause { // these have no address to filter by
			return visit(&f)
		}
		if !c.filter.Passes(&f) {
			return nil
		}
		if err := visit(&f); err != nil || kind == decode.Undelivered {
			return err
		}
		passed++
		if passed == c.count {
			return errSeenEnough
		}
		return nil
	})
	c.stoppedEarly = errors.Is(err, errSeenEnough)
	if c.stoppedEarly {
		return nil
	}
	return err
}

func (c *dumpCommand) flush() (err error) {
	if len(c.text.B) > 0 {
		_, err = stdout.Write(c.text.B)
		c.text.B = c.text.B[:0]
	}
	return err
}

func (c *dumpCommand) print(ctx context.Context) error {
	const flushAt = 64 << 10
	var printed, hidden uint64
	err := c.each(ctx, func(f *decode.Frame) error {
		switch {
		case f.Kind == decode.Other || f.Kind == decode.Pause && !c.filter.Empty():
		case f.Kind != decode.RoCE && c.out.json && !c.reports:
			hidden++
		default:
			printed++
			c.format(f)
			if len(c.text.B) >= flushAt {
				return c.flush()
			}
		}
		return nil
	})
	err = errors.Join(c.flush(), err)
	switch {
	case err != nil || printed > 0:
	case hidden > 0:
		stderr.notice("no RoCE frames, but DTA reports, pause frames or ICMP errors; --reports prints them")
	case c.undecoded.String() != "":
		stderr.notice("no RoCE frames to show; " + c.undecoded.String())
	default:
		stderr.notice("no RoCE frames to show; check the filters, and note that a NIC hides offloaded traffic from " +
			"its interface")
	}
	return err
}

func (c *dumpCommand) format(f *decode.Frame) {
	w := &c.text
	at := f.Captured.Time
	w.Begin()
	if w.JSON {
		w.Uint("frame", f.Captured.Number)
		if !at.IsZero() {
			w.Time("time", at)
		}
	} else {
		if at.IsZero() {
			at = c.start
		}
		w.B = append(strconv.AppendUint(w.B, f.Captured.Number, 10), ' ')
		w.B = strconv.AppendFloat(w.B, at.Sub(c.start).Seconds(), 'f', 6, 64)
		f.Line(w)
	}
	if w.JSON || c.verbose {
		f.Fields(w)
	}
	if c.verbose {
		f.Details(w)
	}
	if c.hex {
		f.Dump(w)
	}
	w.End()
	w.Plain("\n")
}

func (c *dumpCommand) summarise(ctx context.Context) error {
	result := analyze.New()
	err := c.each(ctx, func(f *decode.Frame) error {
		result.Add(f)
		return nil
	})
	if err != nil && result.Frames == 0 {
		return err
	}
	if ends := c.undecoded.String(); ends != "" {
		stderr.notice("no RoCE frames; " + ends)
	}
	result.Unread = c.stoppedEarly
	result.Finish()
	for i := range result.Findings {
		result.Findings[i].Text = oneLine(result.Findings[i].Text)
	}
	return finish(&c.out, result, func(to io.Writer) {
		w := bufio.NewWriter(to)
		result.Print(w)
		_ = w.Flush() // standard output keeps its failure for the exit status
	}, err)
}

// learn writes the parameters of the first REQ as a profile.
func (c *dumpCommand) learn(ctx context.Context) error {
	var learnt cm.Profile
	var source string
	err := c.each(ctx, func(f *decode.Frame) error {
		if !f.HasCM || f.CM.Type != cm.REQ {
			return nil
		}
		learnt = f.CM.Request.Profile
		source = fmt.Sprintf("the REQ from %v in frame %d", f.Src, f.Captured.Number)
		return errSeenEnough
	})
	switch {
	case err != nil:
	case source == "":
		err = usage.Errorf("there is no whole REQ to learn from; start capturing before the client connects, " +
			"with a snap length of at least 400")
	case c.profile == "-":
		_, err = stdout.Write(connect.EncodeProfile(learnt, source))
	default:
		if err = connect.WriteProfile(c.profile, learnt, source); err == nil {
			stderr.notice("wrote " + c.profile + " from " + source)
		}
	}
	return err
}
