package own

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
)

var designs = map[string]design{"fpga-network-stack": {lax: true}, "blue-rdma": {ackEvery: 32}}

func TestStrangeRespondersGetTrueCountsAndNoHarm(t *testing.T) {
	for name, d := range designs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := attach(t, d)
			const writes = " --primitive write --timeout 3s -n "
			labtest.Run(t, v.host, "doctor", toDevice).OK()
			labtest.Run(t, v.host, "send", toDevice, writes, "1000").Delivered(1000)
			v.holds(t, model.Write(deviceRegion, 8, 1000))

			// Its one NAK is spent, so a PSN cannot be asked for, and only the MSN can confirm one.
			v.change(func(s *state) { s.naked = true })
			labtest.Run(t, v.host, "send", toDevice, writes, "10").Fails(1, "give psn")
			if s := labtest.Run(t, v.host, "send", toDevice+",psn=990",
				writes, "100").Fails(1, "MSN").Summary(); s.Acked > 0 {
				t.Errorf("%+v", s)
			}
			labtest.Run(t, v.host, "send", toDevice+",psn=1000", writes, "2000 --verify").Delivered(2000)

			s := labtest.Run(t, v.host, "send", toDevice, writes, "100 --transport tofino --inject drop@104").Summary()
			if s.Acked+s.Lost != 100 {
				t.Errorf("%+v", s)
			}
			labtest.Run(t, v.host, "bench", toDevice, "--primitive write --rate 1k --trial 100ms").OK()
			v.holds(t, nil)
		})
	}
}

func TestAHungResponderConfirmsNothing(t *testing.T) {
	for _, transport := range []string{"reliable", "tofino"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			v := attach(t, design{lax: true})
			v.change(func(s *state) { s.hung = true })
			r := labtest.Run(t, v.host, "send", toDevice+",psn=0 --timeout 2s -n 500 --transport", transport)
			if s := r.Fails(1).Summary(); s.Acked > 0 {
				t.Errorf("%+v", s)
			}
		})
	}
}

func TestTheCheckFailsWhatHangsADevice(t *testing.T) {
	t.Parallel()
	v := attach(t, design{lax: true})
	const flags = "check " + toDevice + ",psn=0 --timeout 1s --without atomic,send --only "
	alone := labtest.Decode[verdicts](labtest.Run(t, v.host, flags, "write_empty").Fails(1, "1 of 1 rules failed"))
	if !strings.HasPrefix(alone.of("write_empty"), "fail: the queue pair hung") {
		t.Errorf("%+v", alone)
	}
	v.change(func(s *state) { *s = state{} })
	reset := fmt.Sprintf("touch %s; while [ -e %[1]s ]; do sleep .01; done", v.resetFile)
	args := append(strings.Fields(flags+"write_*,wrong_service,wrong_icrc,msn,gap_*,read,read_padded,read_frames"),
		"--reset", reset)
	got := labtest.Decode[verdicts](labtest.Launch(t, v.host, exec.Command(labtest.Binary(t), args...)).Wait().Fails(1))
	for _, c := range got.Checks {
		deserved := strings.Contains(" write_empty wrong_service wrong_icrc msn read_padded ", " "+c.Name+" ")
		if c.Verdict == "skip" || deserved != (c.Verdict == "fail") {
			t.Errorf("%s: %s", c.Name, got.of(c.Name))
		}
	}
	if len(got.Checks) != 15 || !strings.Contains(got.of("read_padded"), "not padded") {
		t.Errorf("%+v", got)
	}
	v.holds(t, nil)
}

func TestASlowSimulatorGetsNoResend(t *testing.T) {
	t.Parallel()
	v := attach(t, design{lax: true, cycle: 10 * time.Millisecond})
	s := labtest.Run(t, v.host, "send", toDevice, "--primitive write --size 4Ki -n 20").Delivered(20)
	v.holds(t, model.Write(deviceRegion, 4096, 20))
	if s.Retransmits > 0 {
		t.Errorf("%+v", s)
	}
}

func TestLostReadsCostFewMore(t *testing.T) {
	t.Parallel()
	v := attach(t, design{cycle: 50 * time.Microsecond, responseLoss: 0.02})
	r := labtest.Run(t, v.host, "send", toDevice, "--primitive write --size 4Ki -n 256 --verify")
	if s := r.Delivered(256); s.Retransmits > 32 { // a stall of the host may cost one small window
		t.Errorf("%+v", s)
	}
	v.change(func(s *state) {
		if !strings.Contains(r.Stdout, fmt.Sprintf(`"verify_reads":%d,"verify_seconds"`, s.reads)) {
			t.Error(r.Stdout[strings.Index(r.Stdout, `"verified"`):])
		}
		if t.Log(s.reads, "READs"); s.reads > 2*64 {
			t.Error("that is too many for 64 pages")
		}
	})
}

// NVIDIA's sensor bridge sends UC payloads of 1,408 bytes on a link of 1,500, with a path MTU of 4096.
func TestACollectorSaysWhyItRefuses(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Shell(t, pair.Sender, "ip link set eth1 mtu 2200")
	const fixed = "--slots 4Ki --fixed qpn=17,peer=192.0.2.1,addr=0,rkey=1,service=uc"
	send := func(remote string) {
		labtest.Run(t, pair.Sender, "send 192.0.2.2 --backend packet --service uc --primitive write --size 1408 -n 3",
			"--remote psn=0,len=16Ki,"+remote).OK()
	}
	collector := labtest.Collect(t, pair.Collector, "--backend packet", fixed)
	send("qpn=17,addr=0,rkey=1")
	collector.Await("1408 bytes of payload, and the path MTU is 1024").Stop()

	collector = labtest.Collect(t, pair.Collector, "--backend packet --mtu 4096", fixed)
	for _, remote := range []string{"17,addr=0,rkey=1", "17,addr=0,rkey=2", "17,addr=1Mi,rkey=1", "18,addr=0,rkey=1"} {
		send("qpn=" + remote)
	}
	r := collector.Await("no such queue pair").Stop().OK("the rkey 0x2, not 0x1",
		"at 0x100000, and the region has 32768 at 0x0")
	if s := r.Summary(); s.Executed != 3 || strings.Count(r.Stderr, "refused") != 3 {
		t.Errorf("%+v\n%s", s, r.Stderr)
	}
}

func TestTheRNRTimerIsWhatANAKAsksFor(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Collect(t, pair.Collector, "--slots 4Ki --receive-rate 0 --rnr-timer 15us")
	v := labtest.Decode[verdicts](labtest.Run(t, pair.Sender, "check 192.0.2.2 --json --only rnr").OK())
	if got := v.of("rnr"); !strings.HasSuffix(got, "asks for 20µs") {
		t.Error(got)
	}
}
