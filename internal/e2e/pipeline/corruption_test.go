package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// harms are shell commands on the store $s, and what is said about each.
var harms = map[string]string{
	`cp $s $s.old; sleep 0.5; cp $s.old $s`: "while it was in use",
	`truncate -s 0 $s`:                      "cut short",
	`truncate -s 8192 $s`:                   "cut short",
	`cp $s $s.old; mv $s.old $s`:            "removed or replaced",
	`rm -r $(dirname $s)/*`:                 "removed or replaced",
}

func TestCorruptionOfAStoreEndsTheCollector(t *testing.T) {
	t.Parallel()
	for harm, cause := range harms {
		for _, rate := range []string{"", "50k"} {
			t.Run(cause, func(t *testing.T) {
				t.Log(harm, rate)
				r := newRig(t, "--slots 64Ki")
				r.run(send, "-n 100").OK()
				if rate != "" {
					labtest.Start(t, r.Sender, send, "--keys uniform -D 20s --rate", rate)
					labtest.Eventually(t, "reports arrive", func() bool {
						return strings.Count(r.query("keywrite --csv", keysUpTo(100)), "true") < 100
					})
				}
				labtest.Shell(t, r.Collector, "s="+r.dir+"/keywrite.store; "+harm)
				result := r.collector.Wait().Fails(1, r.dir, cause)
				if !strings.Contains(result.Stdout, "frames_executed") || strings.Contains(result.Stderr, "goroutine") {
					t.Errorf("no summary, or a trace: %+v", result)
				}
			})
		}
	}
}

func keysUpTo(n int) (keys string) {
	for key := range n {
		keys += fmt.Sprint(" ", key)
	}
	return keys
}

func TestCorruptionOfAListEndsItsFollower(t *testing.T) {
	t.Parallel()
	for _, harm := range []string{"cat $s.old 1<>$s", "truncate -s 0 $s", "mv $s.old $s", "rm $s"} {
		r := newRig(t, "--slots 16")
		list := "s=" + r.dir + "/append-0.store; "
		labtest.Shell(t, r.Collector, list+"cp $s $s.old")
		r.run(send, "--primitive append -n 3").OK()
		r.collector.Stop().OK()
		follower := labtest.Start(t, nil, "query append --follow --csv --store", r.dir)
		labtest.Eventually(t, "the follower prints",
			func() bool { return strings.HasSuffix(follower.Stdout(), "0,3\n") })
		labtest.Shell(t, r.Collector, list+harm)
		follower.Wait().Fails(2, "append-0.store", "while it was in use")
	}
}

func TestAMissingListIsNamedAndTheOthersAreServed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 16")
	r.run(send, "--primitive append --lists 4 -n 8").OK()
	r.collector.Stop().OK()
	labtest.Check(t, os.Remove(filepath.Join(r.dir, "append-1.store")))
	r.collect()
	r.run(send, "--primitive append --lists 4 -n 8").OK()
	r.collector.Stop().OK("append-1.store was missing")
	if had, lost := len(r.answers("append --list 3")), len(r.answers("append --list 1")); had != 4 || lost != 2 {
		t.Errorf("list 3 has %d values, and list 1 %d", had, lost)
	}
}

func TestASignalDoesNotExcuseAFullDisk(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	collector := labtest.Collect(t, pair.Collector, "--pcap /dev/full")
	labtest.Run(t, pair.Sender, send, "-n 100").OK()
	if result := collector.Stop().Fails(1, "no space left"); !strings.Contains(result.Stdout, `"error"`) {
		t.Error(result.Stdout)
	}
}

func TestQueryRefusesInputWithoutKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 16")
	capture := filepath.Join(t.TempDir(), "roce.pcap")
	r.run(send, "-n 3 --pcap", capture).OK()
	query := "query keywrite --store " + r.dir + " --input"
	r.run(query, capture).Fails(2, "has no keywrite report")
	r.run(query, file(t, "keys", "1,000\n1,037\n")).Fails(2, "line 1", "one number with commas")
}
