// Package soak holds the long run that `make soak` starts.
package soak

import (
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/dta/store"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

var duration = flag.Duration("soak", 4*time.Second, "how long to send")

func TestMain(m *testing.M) { labtest.Main(m) }

// footprint is a process's resident memory, but for mapped files, and its descriptors.
type footprint struct{ KiB, descriptors int }

func measure(t *testing.T, cmd *exec.Cmd) (f footprint) {
	out := labtest.Shell(t, nil, fmt.Sprintf("awk '/^RssAnon/ { print $2 }' /proc/%d/status; ls /proc/%[1]d/fd | wc -l",
		cmd.Process.Pid))
	_, err := fmt.Sscan(out, &f.KiB, &f.descriptors)
	labtest.Check(t, err)
	return f
}

func TestKeyIncrementUnderLossIsExactAndFlat(t *testing.T) {
	labtest.Longest += *duration
	network := labtest.NewBridged(t, lab.Wire{})
	dir := t.TempDir()
	labtest.Rule(t, network.Switch, "udp dport 4791 numgen random mod 1000 0 drop")
	collector := labtest.Collect(t, network.Collector, "--store", dir)
	sender := labtest.Start(t, network.Sender, "send 192.0.2.2 -v --json --primitive keyincrement -D",
		duration.String()).Await("SEND its region")
	var samples [2][2]footprint
	for i, wait := range []time.Duration{*duration / 5, *duration / 2} {
		if *duration > time.Minute && i == 1 {
			wait = *duration * 3 / 4
		}
		time.Sleep(wait)
		samples[i] = [2]footprint{measure(t, sender.Cmd), measure(t, collector.Cmd)}
	}
	s := sender.Wait().OK().Summary()
	memory, err := os.ReadFile(filepath.Join(dir, "keyincrement.store"))
	labtest.Check(t, err)
	var total uint64
	for counter := range slices.Chunk(memory[store.HeaderLen:], 8) {
		total += binary.LittleEndian.Uint64(counter)
	}
	t.Logf("%d reports, %d frames resent, total %d; sender and collector early %+v, late %+v",
		s.Reports, s.Retransmits, total, samples[0], samples[1])
	if total != 2*s.Reports || s.Retransmits == 0 {
		t.Error("the total is wrong, or nothing was lost")
	}
	for side, early := range samples[0] {
		const slack = 4 << 10
		if late := samples[1][side]; late.KiB > early.KiB+slack || late.descriptors != early.descriptors {
			t.Errorf("%+v grew to %+v", early, late)
		}
	}
}
