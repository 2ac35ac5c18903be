package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

func init() { commands = append(commands, newDemoCommand) }

type demoCommand struct {
	sendCommand
	verify bool
	slots  uint64
}

// inMemory is the backend that only the demo has.
const inMemory = "memory"

func newDemoCommand() *cobra.Command {
	c := &demoCommand{verify: true}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the main job between two private network namespaces, and verify it",
		Long: "The demo makes two namespaces and a veth pair, starts the built-in collector, " +
			"sends a million reports and\n" +
			"compares the collector's memory with what was sent. " +
			"It needs no other program and leaves nothing behind.\n" +
			"As an ordinary user it runs in a user namespace, where only the packet backend is allowed.",
		Example: "  rocegen demo\n  rocegen demo --primitive postcard --count 100k\n" +
			"  rocegen demo --count 100k --inject drop=1%",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	c.register(cmd, option.InDemo)
	group(cmd, string(option.GroupDatapath), func(f *pflag.FlagSet) {
		backend := &c.Options.Link.Backend
		addFlag(f, "backend", option.Among(backend, append(backend.Values(), inMemory)...),
			"xdp, asavie, packet, or memory, which needs no kernel and no privilege (default auto)")
	})
	group(cmd, string(option.GroupWorkload), func(f *pflag.FlagSet) {
		addFlag(f, "verify", option.Switch(&c.verify),
			"compare the collector's memory with what was sent; --verify=false only measures")
		addFlag(f, "slots", option.Count(&c.slots, 1, 1<<32),
			"slots in each of the collector's stores (default: enough to keep nearly every report)")
	})
	return cmd
}

func (c *demoCommand) run(ctx context.Context) error {
	if c.Options.Link.Backend == rocegen.Null {
		return usage.Errorf("--backend null reaches no collector; run `rocegen send --backend null`")
	}
	if err := node.CheckWorkers(c.Options.Link.Queues); err != nil {
		return err
	}
	if c.Options.Link.Backend == inMemory {
		c.Options.Link.Backend = ""
		c.Options.Link.Network = &rocegen.Network{Lossless: true}
		if c.Options.Link.CPUs == nil {
			c.Options.Link.CPUs = node.AllowedCPUs()
		}
	} else if !lab.Privileged() {
		return c.runInUserNamespace(ctx)
	}
	c.settle()
	if err := cmp.Or(c.Resolve(), option.CheckLayout(&c.Options)); err != nil { // before the stores are sized from them
		return err
	}
	summary, samples, err := c.play(ctx)
	err = c.report(summary, ignoreInterruption(err))
	if err == nil && !c.out.json && summary.Mode != "" {
		w := c.out.writer()
		for _, sample := range samples {
			row(w, "read back", "%s", sample)
		}
		advise(w, workloadFlag(summary.Workload), summary.Mode)
	}
	return err
}

func (c *demoCommand) runInUserNamespace(ctx context.Context) error {
	status, err := lab.RunInUserNamespace(ctx, "demo")
	switch {
	case err != nil:
		return c.report(result.Unopened(&c.Options), err)
	case status != 0:
		return exitStatus(status)
	}
	return nil
}

// settle sets what the demo decides.
func (c *demoCommand) settle() {
	o := &c.Options
	o.Link.Address = lab.SenderIPv4
	o.Verify = c.verify && dta.OperationOf(o.Operation).Effect().Changes && o.Size != rocegen.Empty
	c.verbose = !c.out.json
	if lab.InUserNamespace() && o.Link.Network == nil && cmp.Or(o.Link.Backend, "auto") == "auto" {
		stderr.notice("not root: running in a user namespace on the packet backend. " +
			"Root would add AF_XDP, which is faster: sudo rocegen demo")
		o.Link.Backend = rocegen.Packet
	}
	if load := &c.Load; load.Count == 0 && load.Duration == 0 && load.Input+load.Traffic == "" {
		load.Count = 1_000_000
	}
}

// workloadFlag returns the flag that gives send the demo's primitives, after a space, or "".
func workloadFlag(sent *scenario.Workload) string {
	switch {
	case sent == nil:
	case sent.Mix != "":
		return " --mix " + sent.Mix
	case sent.Record != "":
		return " --record FIELDS"
	case sent.Primitive != rocegen.KeyWrite:
		return " --primitive " + string(sent.Primitive)
	}
	return ""
}

func advise(w io.Writer, workload string, mode datapath.Mode) {
	limit := "A veth pair has no zero-copy mode, so the kernel sets this rate."
	if mode == datapath.ModeMemory {
		limit = "No kernel and no NIC took part, so this is the rate of rocegen alone."
	}
	fmt.Fprintf(w, "\n%s For a real collector:\n  rocegen send COLLECTOR%s --count 1M\n", limit, workload)
}

// maySend reports whether the load can have reports of a primitive.
func (c *demoCommand) maySend(p dta.Primitive) bool {
	load := &c.Load
	if len(load.Mix) > 0 {
		return load.Mix[rocegen.Primitive(p.String())] > 0
	}
	layout := dta.SizesOf(&c.Options).Layout(p)
	return p == dta.PrimitiveOf(c.Options.Primitive) || load.Input != "" && p.TakesSize(layout.Size)
}

// mostSlots bounds the memory of the stores that the load writes to.
func (c *demoCommand) mostSlots() uint64 {
	const mostSlots, mostBytes = 1 << 23, 256 << 20
	sizes := dta.SizesOf(&c.Options)
	slotsLen := 0
	for p := range dta.NumStored {
		if layout := sizes.Layout(p); c.maySend(p) {
			slotsLen += layout.SlotLen()
		}
	}
	return min(mostSlots, uint64(1)<<(bits.Len(uint(mostBytes/max(1, slotsLen)))-1))
}

// collectorOptions returns a collector whose stores keep nearly every report.
func (c *demoCommand) collectorOptions() rocegen.CollectorOptions {
	const least, spare = 1 << 10, 4
	most := c.mostSlots()
	s := &c.Options
	p := dta.PrimitiveOf(s.Primitive)
	o := rocegen.CollectorOptions{
		Lists: max(1, s.Lists), Hash: s.Hash,
		Link: rocegen.Link{
			Interface: lab.Interface, Queues: s.Link.Queues, AllQueues: s.Link.AllQueues, VLAN: s.Link.VLAN,
			Log: stderr.notice,
		},
	}
	if s.Link.Network != nil {
		o.Link.Network = s.Link.Network
		o.Link.Address = lab.CollectorIPv4
		o.Link.CPUs = node.AllowedCPUs()
		slices.Reverse(o.Link.CPUs)
	}
	if s.Link.Backend == rocegen.Packet {
		o.Link.Backend = rocegen.Packet
	}
	if o.Record, o.Ring, o.Table = s.Record, s.Ring, s.Table; p.Traits().Records {
		o.Slots = least
		return o
	}
	o.Prefault = p.Port()
	slotsEach := uint64(1)
	if p.Traits().Plain { // its region is a store of 8-byte slots
		slotsEach = uint64(cmp.Or(max(0, s.Size), 8)+7) / 8
	}
	if c.maySend(dta.KeyWrite) {
		o.Size = s.Size
	}
	if c.maySend(dta.Append) {
		o.EntrySize = s.EntrySize
	}
	want := min(cmp.Or(c.Load.Count, most), most) * slotsEach
	if p.Traits().Redundancy > 0 && !p.Traits().Paths {
		want *= spare * uint64(cmp.Or(s.Redundancy, p.DefaultRedundancy()))
	}
	o.Slots = cmp.Or(c.slots, 1<<bits.Len64(max(least, min(want, most), slotsEach)-1))
	return o
}

func (c *demoCommand) wire() lab.Wire {
	w := lab.Wire{Queues: 1, MTU: 1500}
	if c.Options.Link.AllQueues {
		w.Queues = max(1, runtime.NumCPU()/2) // the collector takes as many cores
	}
	for _, queue := range c.Options.Link.Queues {
		w.Queues = max(w.Queues, queue+1)
	}
	if mtu := roce.MTU(c.Options.Link.MTU); mtu > roce.LargestMTU(w.MTU, false) {
		w.MTU = mtu.LinkMTU(true)
	}
	return w
}

func (c *demoCommand) play(ctx context.Context) (summary rocegen.Summary, samples []string, err error) {
	here := func(f func() error) error { return f() }
	asCollector, asSender := here, here
	network := "A network in memory"
	if c.Options.Link.Network == nil {
		pair, err := lab.NewPair(c.wire())
		if err != nil {
			return result.Unopened(&c.Options), nil, err
		}
		defer pair.Close()
		asCollector = pair.Collector.Do
		asSender = pair.Sender.Do
		network = "Two network namespaces and a veth pair"
	}
	var collector *rocegen.Collector
	err = asCollector(func() (err error) {
		collector, err = rocegen.StartCollector(ctx, c.collectorOptions())
		return err
	})
	if err != nil {
		return result.Unopened(&c.Options), nil, err
	}
	if !c.out.json {
		stderr.line(fmt.Sprintf("%s: the sender is %v, the collector %v.", network, lab.SenderIPv4, lab.CollectorIPv4))
	}
	c.Options.Memory = collector.Memory
	err = asSender(func() (err error) {
		summary, err = c.send(ctx, []string{lab.CollectorIPv4.String()})
		return err
	})
	load := &c.Load
	if r := collector.Summary().RecordCounts; r != nil && err == nil {
		samples = []string{fmt.Sprintf("the collector consumed %s records, of which %s bad",
			units.Grouped(r.ReportsConsumed), units.Grouped(r.RecordsBad))}
		if r.RecordsBad > 0 {
			err = fmt.Errorf("%w: %s", rocegen.ErrDifferent, samples[0])
		}
	}
	if err == nil && c.Options.Verify && c.Options.Record == "" && load.Input+load.Traffic == "" &&
		cmp.Or(load.Keys, rocegen.Sequential) == rocegen.Sequential {
		for _, name := range dta.PrimitiveNames {
			if reports := summary.ReportsByPrimitive[name]; reports > 0 {
				samples = append(samples, c.readBack(collector, rocegen.Primitive(name), reports)...)
			}
		}
	}
	return summary, samples, errors.Join(err, collector.Close())
}

// readBack queries the collector for the last few of the reports of a primitive.
func (c *demoCommand) readBack(collector *rocegen.Collector, name rocegen.Primitive, reports uint64) (lines []string) {
	const few = 3
	p := dta.PrimitiveOf(name)
	label := ""
	if len(c.Load.Mix) > 0 {
		label = p.String() + " "
	}
	if p.Traits().Lists {
		entries := collector.Entries(0)
		var values []string
		for _, entry := range entries[max(0, len(entries)-2*few):] {
			values = append(values, describeValue(entry))
		}
		return []string{fmt.Sprintf("list 0 ends with %v", values)}
	}
	var memory []byte
	if p.Traits().Plain {
		memory = collector.Memory(p.Port())
	}
	keys := reports / p.ReportsPerKey()
	for i := keys - min(keys, few); i < keys; i++ {
		key := uint32(i % cmp.Or(c.Load.Keyspace, 1<<32))
		if !p.Traits().Plain {
			lines = append(lines, label+describeAnswer(collector.Query(name, key, c.Options.Redundancy)))
			continue
		}
		size := uint64(cmp.Or(c.Options.Size, 8))
		offset := uint64(key) % (uint64(len(memory)) / size) * size
		lines = append(lines, fmt.Sprintf("offset %d starts with %x", offset, memory[offset:][:min(size, 16)]))
	}
	return lines
}

func describeAnswer(a rocegen.Answer) string {
	return fmt.Sprintf("key %d (%#x) has %s", a.Key, a.Key, describeValue(a))
}

func describeValue(a rocegen.Answer) string {
	switch {
	case !a.Found:
		return "nothing: other keys took its slots"
	case a.Data != nil:
		return fmt.Sprintf("%#x", a.Data)
	case slices.Contains(a.HasHop[:], true):
		return fmt.Sprint(a.Hops)
	}
	return fmt.Sprint(a.Value)
}
