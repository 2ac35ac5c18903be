package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"

	"github.com/spf13/cobra"

	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/dta/store"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/station"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
)

func init() { commands = append(commands, newDemoCommand) }

type demoCommand struct{ sendCommand }

// The flags of send that the demo's own network and collector decide.
var notForDemo = []string{"collector", "iface", "src-ip", "src-mac", "dst-mac", "port", "region-len", "wait", "verbose"}

func newDemoCommand() *cobra.Command {
	c := new(demoCommand)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the main job between two private network namespaces, and verify it",
		Long: "The demo makes two namespaces and a veth pair, starts the built-in collector, sends a million reports and\n" +
			"compares the collector's memory with what was sent. It needs no other program and leaves nothing behind.\n" +
			"As an ordinary user it runs in a user namespace, where only the packet back end is allowed.",
		Example: "  rocegen demo\n  rocegen demo --primitive postcard --count 100k\n  rocegen demo --count 100k --inject drop=1%",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	c.register(cmd)
	for _, name := range notForDemo {
		cmd.Flags().Lookup(name).Hidden = true
	}
	return cmd
}

func (c *demoCommand) run(ctx context.Context) error {
	for _, name := range notForDemo {
		if flag := c.command.Flags().Lookup(name); flag.Changed && environment(name) == "" {
			return usage.Errorf("the demo has its own network and collector, so --%s does not apply; use `rocegen send`", name)
		}
	}
	link := &c.link.options
	link.Interface, link.SrcIP, link.SrcMAC, link.DstMAC = "", lab.SenderIPv4, nil, nil
	c.stream.Port, c.stream.RegionLen, c.stream.Scratch, c.options.Wait = 0, 0, true, 0
	if discards(link) {
		return usage.Errorf("--backend null reaches no collector; run `rocegen send --backend null`")
	}
	if !lab.Privileged() {
		status, err := lab.RunInUserNamespace(ctx)
		if err == nil && status != 0 {
			return exitStatus(status)
		} else if err == nil {
			return nil
		}
		return c.report(nil, err)
	}
	if lab.InUserNamespace() && link.Backend == backend.Auto {
		stderr.notice("not root: running in a user namespace on the packet back end. Root would add AF_XDP, which is faster: sudo rocegen demo")
		link.Backend = backend.Packet
	}
	if c.workload.generated.Count == 0 && c.workload.duration == 0 && c.workload.input == "" {
		c.workload.generated.Count = 1_000_000
	}
	c.verbose, c.stream.Verify = !c.out.json, c.stream.Operation != dta.OpSend && c.stream.Operation != dta.OpRead
	o, load, err := c.prepare()
	if err != nil {
		return err
	}
	summary, samples, err := c.play(ctx, o, load)
	if err = c.report(summary, ignoreInterruption(err)); err == nil && !c.out.json && summary != nil {
		w := c.out.writer()
		for _, sample := range samples {
			row(w, "read back", "%s", sample)
		}
		advise(w, c.stream.Primitive)
	}
	return err
}

func advise(w io.Writer, p dta.Primitive) {
	primitive := ""
	if p != dta.KeyWrite {
		primitive = " --primitive " + p.String()
	}
	fmt.Fprintf(w, "\nA veth pair has no zero-copy mode, so the kernel sets this rate. For a real collector:\n  rocegen send COLLECTOR%s --count 1M\n", primitive)
}

// stores returns dimensions that keep nearly every report.
func (c *demoCommand) stores() store.Options {
	const least, most, spare = 1 << 10, 1 << 23, 4
	s := &c.stream
	o := store.Options{Lists: max(1, s.Lists), Hash: s.Hash}
	want := min(cmp.Or(c.workload.generated.Count, most), most)
	switch s.Primitive {
	case dta.KeyWrite:
		want, o.Size = want*spare*uint64(cmp.Or(s.Copies, 2)), s.Size
	case dta.KeyIncrement:
		want *= spare * uint64(cmp.Or(s.Copies, 2))
	case dta.Write:
		want *= uint64(cmp.Or(s.Size, 8)+7) / 8
	}
	o.Slots = 1 << bits.Len64(max(least, min(want, most), uint64(s.Size+7)/8)-1)
	return o
}

func (c *demoCommand) play(ctx context.Context, o sender.Options, load sender.Load) (_ *sender.Summary, samples []string, err error) {
	queues := 1
	for _, queue := range o.Link.Queues {
		queues = max(queues, queue+1)
	}
	mtu := 1500
	if o.Link.MTU > roce.LargestMTU(mtu, false) {
		mtu = o.Link.MTU.LinkMTU(true)
	}
	pair, err := lab.NewPair(lab.Wire{Queues: queues, MTU: mtu})
	if err != nil {
		return nil, nil, err
	}
	defer pair.Close()

	var running *collector.Collector
	options := collector.Options{Stores: c.stores(), Link: station.Options{
		Interface: lab.Interface, Queues: o.Link.Queues, VLAN: o.Link.VLAN, Notice: stderr.notice,
	}}
	if o.Link.Backend == backend.Packet {
		options.Link.Backend = backend.Packet
	}
	if err := pair.Collector.Do(func() (err error) {
		running, err = collector.Start(ctx, options)
		return err
	}); err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, running.Close()) }()
	stores := running.Stores.ByPort
	stores[c.stream.Primitive.Port()].Prefault()
	if !c.out.json {
		fmt.Fprintf(os.Stderr, "Two network namespaces and a veth pair: the sender is %v, the collector %v.\n", lab.SenderIPv4, lab.CollectorIPv4)
	}

	var s *sender.Sender
	if err := pair.Sender.Do(func() (err error) {
		s, err = sender.Open(ctx, lab.CollectorIPv4.String(), o)
		return err
	}); err != nil {
		return nil, nil, errors.Join(err, c.link.close(ctx, nil))
	}
	summary, err := c.send(ctx, s, load, func(st *sender.Stream) error {
		running.Quiesce()
		if c.stream.Verify && c.workload.generated.Keys == workload.Sequential && c.workload.input == "" {
			samples = readBack(stores[c.stream.Primitive.Port()], &c.stream, st.Progress().Reports, c.workload.generated.Modulus)
		}
		_, err := st.VerifyMemory(func(port uint16) []byte { return stores[port].Mem })
		return err
	})
	return summary, samples, err
}

// readBack queries a store for the last few of the reports that were sent.
func readBack(s *store.Store, stream *sender.StreamOptions, reports, modulus uint64) (lines []string) {
	const few = 3
	copies, keys := cmp.Or(stream.Copies, stream.Primitive.DefaultCopies()), reports
	switch stream.Primitive {
	case dta.Append:
		list := s.List()
		values, _, _ := list.Read(nil, list.End()-min(list.End(), 2*few), 2*few)
		return []string{fmt.Sprintf("list 0 ends with %v", values)}
	case dta.Postcard:
		keys /= dta.Hops
	}
	for i := keys - min(keys, few); i < keys; i++ {
		key, value, found := uint32(i%cmp.Or(modulus, 1<<32)), "", true
		switch stream.Primitive {
		case dta.Write:
			size := uint64(cmp.Or(stream.Size, 8))
			offset := uint64(key) % (uint64(len(s.Mem)) / size) * size
			lines = append(lines, fmt.Sprintf("offset %d starts with %x", offset, s.Mem[offset:][:min(size, 16)]))
			continue
		case dta.KeyWrite:
			var data []byte
			data, found = dta.QueryKeyWrite(s.Mem, &s.Layout, key, copies)
			value = fmt.Sprintf("%#x", data)
		case dta.KeyIncrement:
			var sum uint64
			sum, found = dta.QueryKeyIncrement(s.Mem, &s.Layout, key, copies)
			value = fmt.Sprint(sum)
		case dta.Postcard:
			var path dta.Path
			path, found = dta.QueryPostcard(s.Mem, &s.Layout, key, copies, dta.DefaultMaxValue)
			value = fmt.Sprint(path.Values)
		}
		if !found {
			value = "nothing: other keys took its slots"
		}
		lines = append(lines, fmt.Sprintf("key %d (%#x) has %s", key, key, value))
	}
	return lines
}
