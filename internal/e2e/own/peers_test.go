package own

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/roce"
)

// responder is a peer that rocegen sends to.
type responder struct {
	design
	// without is for --without, and fails names the rules that the design breaks.
	without, fails string
}

func TestEachKnownPeerGetsTrueCountsAndVerdicts(t *testing.T) {
	for name, peer := range map[string]interface{ meet(*testing.T) }{
		"fpga-network-stack": responder{design{lax: true}, "atomic,send", "msn wrong_icrc wrong_pkey wrong_source " +
			"wrong_service write_empty read_padded wrong_rkey range_end range_start read_rkey"},
		"blue-rdma": responder{design: design{ackEvery: 32}},
		"ConnectX":  responder{design: design{nic: true, cnpWithNAK: true, resources: 16}},
		"E810":      responder{design: design{nic: true, noAtomics: true}},
		"verilog-RoCEv2-lite": requester{
			flags: "--receive-rate 100", size: 2500, slots: 12, stride: 2500, meetsRNR: true,
			ops: []roce.Opcode{roce.WriteOnly, roce.WriteOnlyImmediate, roce.SendOnly},
		},
		"SLAC surf": requester{
			size: 1500, slots: 8, stride: 2048,
			ops: []roce.Opcode{roce.WriteOnlyImmediate, roce.WriteOnlyImmediate, roce.SendOnlyImmediate},
		},
		"Holoscan sensor bridge": requester{
			flags: "--mtu 4096", service: roce.UC, size: 1408, slots: 2 * 10, stride: 1408,
			ops: append(slices.Repeat([]roce.Opcode{roce.WriteOnly}, 9), roce.WriteOnlyImmediate),
		},
		"DTA's script": requester{
			flags: "--ignore-icrc", script: true, size: 8, slots: 64, stride: 8, ops: []roce.Opcode{roce.WriteOnly},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			peer.meet(t)
		})
	}
}

const plain = " --primitive write --timeout 3s -n "

func (p responder) meet(t *testing.T) {
	v := attach(t, p.design)
	for _, step := range []func(*testing.T, *device){p.writes, p.tofino, p.atomics, p.bench, p.check} {
		v.restart()
		step(t, v)
		v.holds(t, nil)
	}
}

func (p responder) writes(t *testing.T, v *device) {
	if labtest.Run(t, v.host, "doctor", toDevice).OK(); v.count() > 0 {
		t.Error("doctor wrote")
	}
	labtest.Run(t, v.host, "send", toDevice, plain, "1000").Delivered(1000)
	v.holds(t, model.Write(deviceRegion, 8, 1000))

	if !p.nic {
		// Its one NAK is spent, so a PSN cannot be asked for, and only the MSN can confirm one.
		v.change(func(s *state) { s.naked = true })
		const brief = " --primitive write --timeout 1s -n 100"
		labtest.Run(t, v.host, "send", toDevice, brief).Fails(1, "give psn")
		if s := labtest.Run(t, v.host, "send", toDevice+",psn=990", brief).Fails(1, "MSN").Summary(); s.Acked > 0 {
			t.Errorf("%+v", s)
		}
		labtest.Run(t, v.host, "send", toDevice+",psn=1000", plain, "10").Delivered(10)
	}
	s := labtest.Run(t, v.host, "send", toDevice, plain, "2000 --verify --inject drop@500").Delivered(2000)
	if v.holds(t, model.Write(deviceRegion, 8, 2000)); s.NAKs == 0 || p.cnpWithNAK != (s.CNPs > 0) {
		t.Errorf("%+v", s)
	}
}

// tofino has to probe for the fate of its last frames. A run of SENDs has no WRITE that a probe could repeat.
func (responder) tofino(t *testing.T, v *device) {
	for _, op := range []string{"write", "send"} {
		for _, lost := range []int{0, 50, 100} {
			v.change(func(s *state) { *s = state{receives: 1000, loseIn: lost} })
			s := labtest.Run(t, v.host, "send", toDevice, plain, "100 --transport tofino --op", op).OK().Summary()
			if v.holds(t, nil); s.Acked != v.count() || s.Acked+s.Lost != 100 || lost == 0 && s.Lost > 0 {
				t.Errorf("%s without frame %d: %d executed: %+v", op, lost, v.count(), s)
			}
		}
	}
}

func (p responder) atomics(t *testing.T, v *device) {
	const adds = plain + "500 --op fetch-add"
	switch {
	case p.lax:
		return
	case p.noAtomics:
		if s := labtest.Run(t, v.host, "send", toDevice, adds).Fails(1, "atomic").Summary(); s.Acked > 0 {
			t.Errorf("%+v", s)
		}
	default:
		if labtest.Run(t, v.host, "send", toDevice, adds).Delivered(500); v.count() != 500 {
			t.Errorf("%d executed", v.count())
		}
	}
	if p.resources > 0 {
		labtest.Run(t, v.host, "send", toDevice, adds, "--outstanding 64 --window 64").Fails(1, "--outstanding")
	}
	v.restart()
}

func (responder) bench(t *testing.T, v *device) {
	r := labtest.Run(t, v.host, "bench", toDevice, "--primitive write --rate 1k --trial 100ms").OK()
	var acked uint64
	for _, trial := range labtest.Decode[struct{ Trials []labtest.Summary }](r).Trials {
		acked += trial.Acked
	}
	if acked == 0 || acked != v.count() {
		t.Errorf("%d executed: %s", v.count(), r.Stdout)
	}
}

func (p responder) check(t *testing.T, v *device) {
	args := append(strings.Fields("check "+toDevice+",psn=0 --timeout 1s"),
		"--reset", fmt.Sprintf("touch %s; while [ -e %[1]s ]; do sleep .01; done", v.resetFile))
	if p.without != "" {
		args = append(args, "--without", p.without)
	}
	r := labtest.Launch(t, v.host, exec.Command(labtest.Binary(t), args...)).Wait().Fails(min(1, len(p.fails)))
	got := labtest.Decode[verdicts](r)
	for _, c := range got.Checks {
		want := "pass"
		isAtomic := strings.Contains(c.Name, "atomic") || c.Name == "fetch_add" || c.Name == "compare_swap"
		switch {
		case slices.Contains(strings.Fields(p.fails), c.Name):
			want = "fail"
		case strings.HasPrefix(c.Name, "cm_"), c.Name == "psn_wrap", isAtomic && (p.lax || p.noAtomics),
			c.Name == "rnr" && p.lax:
			want = "skip"
		}
		if c.Verdict != want {
			t.Errorf("%s should %s, and is %s", c.Name, want, got.of(c.Name))
		}
	}
	for text, want := range map[string]bool{
		"not padded": p.lax, "with its own PSN": !p.nic, "comes with 1 CNPs": p.cnpWithNAK, "asks for 655.36ms": p.nic,
		"ACKs tell no credits": !p.nic, `"name":"first_twice"`: true,
	} {
		if strings.Contains(r.Stdout, text) != want {
			t.Errorf("that the verdicts say %q should be %t", text, want)
		}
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

// A simulator is still at work on a run that was interrupted. Those ACKs must not pass for answers to probes.
func TestLateACKsBringNoProbeThatHangs(t *testing.T) {
	t.Parallel()
	v := attach(t, design{lax: true, cycle: 10 * time.Millisecond})
	for _, command := range []string{"doctor", "send -n 2"} {
		for _, naked := range []bool{false, true} {
			v.change(func(s *state) { *s = state{psn: 1000, msn: 1000, owed: 3, naked: naked} })
			r := labtest.Run(t, v.host, command, toDevice, "--timeout 2s")
			if v.holds(t, nil); command != "doctor" && naked == (r.Status == 0) {
				t.Errorf("%s, with its NAK spent: %t: %s", command, naked, r.Stderr)
			}
		}
	}
}

func TestTheCheckFailsWhatHangsADevice(t *testing.T) {
	t.Parallel()
	v := attach(t, design{lax: true})
	const flags = "check " + toDevice + ",psn=0 --timeout 1s --only write_empty"
	alone := labtest.Decode[verdicts](labtest.Run(t, v.host, flags).Fails(1, "1 of 1 rules failed"))
	if !strings.HasPrefix(alone.of("write_empty"), "fail: the queue pair hung") {
		t.Errorf("%+v", alone)
	}
}

func TestTheCheckEndsAtItsDuration(t *testing.T) {
	t.Parallel()
	v := attach(t, design{cycle: 5 * time.Millisecond}) // all rules would take it far longer
	r := labtest.Run(t, v.host, "check", toDevice+",psn=0 --duration 1s --overwrite").Fails(1, "limit of 1s")
	if got := labtest.Decode[verdicts](r); got.of("first_twice") != "skip: not tried, as the check had ended" {
		t.Errorf("%+v", got)
	}
}

func TestTheUserSetsTheTimerAndTheAckRequests(t *testing.T) {
	t.Parallel()
	v := attach(t, design{})
	v.change(func(s *state) { s.loseIn = 1 })
	r := labtest.Run(t, v.host, "send", toDevice, plain, "1 --ack-timeout 1500ms --timeout 9s")
	if s := r.Delivered(1); s.Retransmits != 1 || r.Took < 1500*time.Millisecond {
		t.Errorf("in %v: %+v", r.Took, s)
	}
	for every, within := range map[int][2]int{1: {2000, 2000}, 4: {500, 1000}} { // time asks for some too
		v.restart()
		labtest.Run(t, v.host, "send", toDevice, plain, fmt.Sprint("2000 --window 256 --ack-every ", every)).OK()
		v.change(func(s *state) {
			if s.asked < within[0] || s.asked > within[1] {
				t.Errorf("--ack-every %d asked for %d ACKs", every, s.asked)
			}
		})
	}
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
