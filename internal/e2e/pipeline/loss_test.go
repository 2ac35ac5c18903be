package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// failed is the summary of a report, or of any run that has failed.
type failed struct {
	Kind        string `json:"error_kind"`
	Reports     uint64
	Taken       uint64 `json:"reports_taken"`
	Confirmed   uint64 `json:"reports_confirmed"`
	Unconfirmed uint64 `json:"reports_unconfirmed"`
	Unproven    bool
}

// finishLossy is finish for a translator that has lost reports.
func finishLossy(p *labtest.Process) translated {
	return labtest.Decode[translated](p.Stop().Fails(1, "valid reports were lost"))
}

func TestWhatTheCollectorNeverGotIsNotConfirmed(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			r := newRig(t, "--slots 256")
			translator := translate(t, r.Sender, "--primitives keywrite --timeout 1s")
			r.collector.Signal(signal).Wait()
			got := labtest.Decode[failed](r.run(report, "-n 5k --retransmit --timeout 500ms").Fails(1))
			if got != (failed{Kind: "unconfirmed", Reports: 5000, Taken: 5000, Unconfirmed: 5000}) {
				t.Errorf("%+v", got)
			}
			if got := labtest.Decode[failed](translator.Stop().Fails(1)); got.Kind != "lost" {
				t.Errorf("%+v", got)
			}
		})
	}
}

func TestAConfirmedRunIsInTheStore(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 1Ki --lists 19 --max-rate 4k")
	translator := translate(t, r.Sender)
	// The collector takes longer than the time-out, and never stands still.
	r.run(report, "--primitive keyincrement --keyspace 1 -n 2000 --retransmit --timeout 700ms").OK()
	if got := r.answers("keyincrement 0"); got[0].Value != 2000 {
		t.Errorf("%+v", got)
	}
	r.run(report, "--primitive append --lists 19 -n 19 --retransmit").OK()
	if got := r.query("--csv append --list 18"); strings.Count(got, "\n") != 2 {
		t.Error(got)
	}

	r.collector.Stop().OK()
	r.dir = t.TempDir()
	r.collect("--slots 1Ki --lists 20")
	translator.Await("connected to the append list 19")
	r.run(report, "--primitive append --lists 20 -n 20 --retransmit").OK()
	if s := finish(translator); s.Reports != 2039 || s.Dropped+s.Rejected != 0 {
		t.Errorf("%+v", s)
	}
}

func TestTransportsThatLoseOnPurpose(t *testing.T) {
	t.Parallel()
	for transport, want := range map[string]failed{
		"tofino": {Kind: "unconfirmed", Reports: 100, Taken: 100, Unconfirmed: 100},
		"blind":  {Reports: 100, Taken: 100, Confirmed: 100, Unproven: true},
	} {
		t.Run(transport, func(t *testing.T) {
			r := newRig(t, "--slots 256")
			translator := translate(t, r.Sender, "--primitives keywrite --inject drop@50 --transport", transport)
			if got := labtest.Decode[failed](r.run(report, "-n 100 --retransmit")); got != want {
				t.Errorf("%+v", got)
			}
			peerTook(t, translator, 100)
		})
	}
}

func TestAShortPathIsSeenAndThenWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	translate(t, r.Sender, "--primitives postcard")
	reporter := listen(t, r.Sender, "", 0)
	hop := func(n int) string { return fmt.Sprintf("04 00 00000001 %02x %08x", n, 10*n) }
	reporter.send("127.0.0.1", hop(1), hop(2), hop(3))
	r.await("postcard 1", `{"key":1,"found":true,"hops":[10,20,30,null,null]}`)
	reporter.send("127.0.0.1", hop(4), hop(5))
	r.await("postcard 1", `{"key":1,"found":true,"hops":[10,20,30,40,50]}`)
}

func TestReportToAClosedPortFails(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{
		"192.0.2.2", "2001:db8::2", "192.0.2.2 --backend packet", "192.0.2.2 --backend xdp",
	} {
		pair := labtest.Pair(t, lab.Wire{}) // a host limits its ICMP errors
		result := labtest.Run(t, pair.Sender, "report --json -n 100", flags).Fails(1, "nothing listened")
		if got := labtest.Decode[failed](result); got.Kind != "refused" {
			t.Errorf("%s: %+v", flags, got)
		}
	}
}

func TestOurOwnLinkGoesDown(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"", "--retransmit", "--backend packet"} {
		t.Run("report "+flags, func(t *testing.T) {
			r := newRig(t, "--slots 64Ki") // so that later keys do not overwrite the one that is awaited
			translator := translate(t, r.Sender, "--primitives keywrite")
			// The reporter shares the collector's interface.
			reporter := labtest.Start(t, r.Collector, report, "-n 300 --rate 500", flags)
			r.await("keywrite 1", `{"key":1,"found":true,"value":1}`)
			labtest.Shell(t, r.Collector, "ip link set eth1 down; sleep 0.5; ip link set eth1 up")
			if got := labtest.Decode[failed](reporter.Wait().OK()); got.Reports != 300 {
				t.Errorf("%+v", got)
			}
			if s := finish(translator); flags == "--retransmit" && s.Reports != 300 {
				t.Errorf("%+v", s)
			}
		})
	}
	for _, command := range []string{send, send + " --backend packet", "report 192.0.2.2 --json"} {
		t.Run("for good under "+command, func(t *testing.T) {
			r := newRig(t, "--slots 256")
			translator := listen(t, r.Collector, "", 40040)
			p := labtest.Start(t, r.Sender, command, "--rate 10k -D 20s --timeout 500ms")
			if strings.HasPrefix(command, send) {
				labtest.Eventually(t, "reports arrive", func() bool {
					return strings.Trim(string(r.memory("keywrite")), "\x00") != ""
				})
			} else {
				translator.expect("01 00 00 02 00 00 00 00 00 00 00 00")
			}
			began := time.Now()
			labtest.Shell(t, r.Sender, "ip link set eth1 down")
			result := p.Wait().Fails(1, "the link is down")
			got := labtest.Decode[failed](result)
			early := time.Since(began) < 400*time.Millisecond
			if got.Kind != "link" || strings.Contains(result.Stderr, "pause") || early {
				t.Errorf("%+v after %v: %s", got, time.Since(began), result.Stderr)
			}
		})
	}
}

func TestAShortPathFromAPipeIsSeen(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	path := filepath.Join(t.TempDir(), "pipe")
	labtest.Check(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	labtest.Check(t, err)
	sender := labtest.Start(t, r.Sender, send, "--primitive postcard --verify --input", path)
	fmt.Fprint(pipe, "1,1,10\n1,2,20\n")
	r.await("postcard 1", `{"key":1,"found":true,"hops":[10,20,null,null,null]}`)
	fmt.Fprint(pipe, "1,3,30\n")
	labtest.Check(t, pipe.Close())
	sender.Wait().OK()
	r.await("postcard 1", `{"key":1,"found":true,"hops":[10,20,30,null,null]}`)
}

func TestAFileThatChangesUnderTheRunIsSentAsItWasChecked(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]uint64{"--verify": 2, "--loop -n 10": 10} {
		r := &rig{t: t, Pair: labtest.Pair(t, lab.Wire{}), dir: t.TempDir()}
		path := file(t, "rows.csv", "7,1111\n8,2222\n")
		p := labtest.Start(t, r.Sender, send, "--wait 1m --timeout 1s --input", path, flags).Await("waiting up to")
		labtest.Check(t, os.Truncate(path, 11))
		r.collect("--slots 256")
		if s := p.Wait().OK().Summary(); s.Reports != want {
			t.Errorf("%s: %+v", flags, s)
		}
	}
}
