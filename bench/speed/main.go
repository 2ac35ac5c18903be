// Speed measures rocegen beside its baselines and prints one table. `make bench`
// runs it, as root.
//
// Identical runs on a virtual machine differ by a fifth, so each ratio is the
// median of many short pairs of runs, in alternating order. The exit status is 1
// if a median misses its target.
//
// With -against it measures each rocegen command beside another rocegen binary
// instead, and the target is to be no more than 5% slower.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/units"
)

// blind sends to a queue pair that is not there, for the far end to drop.
const blind = "192.0.2.2 -D 500ms --backend xdp --dst-mac 02:00:00:00:00:02 --transport blind " +
	"--remote qpn=17,psn=0,addr=0x7f0000000000,len=8Mi,rkey=1"

func (r *rig) comparisons() []comparison {
	veth := r.dropping.Sender
	plain := goBaseline(nil, "plain")
	copying := goBaseline(nil, "copy")
	scapy := printed(nil, "/usr/bin/python3", filepath.Join(r.dir, "baselines", "scapy_frames.py"))
	null := func(flags string) side { return r.send(nil, "--backend null -D 300ms "+flags) }
	portable := func(flags string) side { return null("--kernel portable " + flags) }
	collected := func(transport string) side {
		return r.send(r.collecting.Sender, "192.0.2.2 -D 500ms --transport "+transport)
	}
	xdp := r.send(veth, blind)
	return []comparison{
		{"null: Key-Write, dta", "the baseline", null("--hash dta"), plain, 8, 14},
		{"null: Key-Write, independent", "the baseline", null("--hash independent"), plain, 8, 14},
		{"null: Key-Increment", "the baseline", null("--primitive keyincrement"), plain, 5, 10},
		{"null: Append", "the baseline", null("--primitive append"), plain, 5, 10},
		{"null: Postcarding", "the baseline", null("--primitive postcard"), plain, 5, 10},
		{"null: 8-byte WRITE", "the baseline", null("--primitive write"), plain, 5, 10},
		{"null: Key-Write, dta, portable", "the baseline", portable(""), plain, 5, 8},
		{"null: Key-Write, independent, portable", "the baseline", portable("--hash independent"), plain, 5, 8},
		{"null: Append, portable", "the baseline", portable("--primitive append"), plain, 0, 0},
		{"null: Postcarding, portable", "the baseline", portable("--primitive postcard"), plain, 0, 0},
		{"null: 4096-byte WRITE", "copy plus hash/crc32", null("--primitive write --size 4096"), copying, 1, 1.5},
		{"null: Key-Write", "scapy", null(""), scapy, 0, 0},
		{"null: two workers", "one", null("--queue 0-1"), null(""), 1.7, 1.95},
		{"null: 1,024 queue pairs", "one", null("-q 1024"), null(""), 0.7, 0.9},
		{"veth: blind", "minimal constant-frame loop", xdp, printed(veth, r.constant, "xdp", "eth1"), 0.97, 1.05},
		{"veth: blind", "that loop, tuned", xdp, printed(veth, r.constant, "xdp", "eth1", "tuned"), 0, 0},
		{"veth: blind", "AF_PACKET, a write a frame", xdp, printed(veth, r.constant, "packet", "eth1"), 1.5, 2},
		{"veth: blind", "asavie/xdp, constant frame", xdp, goBaseline(veth, "asavie"), 0, 0},
		{"veth: blind", "trafgen, constant frame", xdp, side{rate: r.trafgen}, 0, 0},
		{"veth: two workers", "one", r.send(veth, blind+" --queue 0-1 -q 2"), xdp, 1.7, 1.95},
		{"veth: random keys into collect, verified", "sequential keys", collected("reliable --verify --keys uniform"),
			collected("reliable --verify"), 0, 0},
		{"veth: reliable into collect", "tofino", collected("reliable"), collected("tofino"), 0.8, 0.95},
	}
}

func main() {
	var r rig
	flag.StringVar(&r.rocegen, "rocegen", "bin/rocegen", "the binary to measure")
	pairs := flag.Int("pairs", 15, "pairs of runs for each ratio")
	only := flag.String("only", "", "measure only the rows that match this regular expression")
	flag.StringVar(&r.chart, "chart", "", "draw the ratios of building frames in this PNG file")
	baseline := flag.String("baseline", "", "run one baseline and print its rate")
	against := flag.String("against", "", "compare each command with this other rocegen binary")
	flag.Parse()
	var err error
	if measure := baselines[*baseline]; measure != nil {
		var rate float64
		rate, err = measure()
		fmt.Println(rate)
	} else {
		err = r.measureAll(max(1, *pairs), *only, *against)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "speed:", err)
		os.Exit(1)
	}
}

var errMissed = errors.New("a target was missed")

func (r *rig) measureAll(pairs int, only, against string) error {
	filter, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	defer r.close()
	if err := r.open(); err != nil {
		return err
	}
	if against != "" {
		return r.measureAgainst(against, pairs, filter)
	}
	return r.measureTargets(pairs, filter)
}

func (r *rig) measureTargets(pairs int, filter *regexp.Regexp) error {
	fmt.Println("| rocegen | Frames/s | Range | Against | Frames/s | Ratio | Quartiles | At least | Aim |")
	fmt.Println("|---|--:|--:|---|--:|--:|--:|--:|--:|")
	var bars chart
	var missed, chartErr, sweepErr, limitsErr error
	var limits strings.Builder
	if filter.MatchString("limits") { // first, as Linux starts a child's peak of memory from that of its parent
		limitsErr = r.measureLimits(&limits)
	}
	for _, c := range slices.Concat(r.realisticRows(), r.endToEndRows(), r.reportRows(), r.workloadRows(),
		r.inputRows(), r.comparisons(), r.testpmdRows()) {
		if !filter.MatchString(c.name + " " + c.against) {
			continue
		}
		m, err := c.measure(pairs)
		if err != nil {
			return err
		}
		bars.add(&c, median(m.ratios))
		targets := "| |"
		if c.least > 0 {
			targets = fmt.Sprintf("%g× | %g× |", c.least, c.aim)
		}
		if m.misses(c.least) {
			missed = errMissed
			targets = "**missed** " + targets
		}
		fmt.Printf("| %s | %s | %s to %s | %s | %s | %s | %s\n",
			c.name, units.SI(median(m.ours)), units.SI(slices.Min(m.ours)), units.SI(slices.Max(m.ours)),
			c.against, units.SI(median(m.theirs)), m.ratioCells(), targets)
	}
	if r.chart != "" {
		chartErr = bars.save(r.chart)
	}
	for _, s := range sweeps {
		if filter.MatchString("sweep " + s.name) {
			sweepErr = errors.Join(sweepErr, r.measureSweep(&s))
		}
	}
	fmt.Print(&limits)
	return errors.Join(chartErr, sweepErr, limitsErr, missed)
}
