package datapath_test

import (
	"bytes"
	"errors"
	"net/netip"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/memory"
	"github.com/rocegen/rocegen/datapath/packet"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// This file is the one suite that every backend has to pass.

const (
	queues     = 4
	small      = 1200
	jumbo      = 4200
	inMemory   = scenario.Backend("memory")
	claimedQPN = 77
)

// rig is the backend under test, on queues 0 and 1, and a peer with a port on
// every queue. A veth delivers to the queue with the sender's number.
type rig struct {
	t       *testing.T
	pair    *lab.Pair
	network memory.Network
	link    datapath.Link
	ours    []datapath.Port
	theirs  []datapath.Port
}

func (r *rig) open(kind scenario.Backend, isPeer bool, largest int) (link datapath.Link, err error) {
	o := xdp.Options{
		Interface: lab.Interface, Queues: []int{0, 1}, Addresses: []netip.Addr{lab.SenderIPv4, lab.SenderIPv6},
		RxBuffers: 1024, LargestFrame: largest, Asavie: kind == scenario.Asavie,
	}
	if isPeer {
		o.Queues = []int{0, 1, 2, 3}
		o.Addresses = []netip.Addr{lab.CollectorIPv4}
	}
	open := func() (err error) {
		switch kind {
		case inMemory:
			link, err = memory.Open(memory.Options{Network: &r.network, Addresses: o.Addresses, Ports: len(o.Queues)})
		case scenario.Null:
			link, err = memory.OpenNull(o.Queues, nil)
		case scenario.XDP, scenario.Asavie:
			link, err = xdp.Open(r.t.Context(), o)
		case scenario.Packet:
			link, err = packet.Open(r.t.Context(), packet.Options{
				Interface: o.Interface, Ports: len(o.Queues), Addresses: o.Addresses, RxBuffers: o.RxBuffers,
				LargestFrame: largest,
			})
		default:
			err = errors.New("this suite does not know how to open the backend")
		}
		return err
	}
	switch {
	case kind == inMemory:
		err = open()
	case isPeer:
		err = r.pair.Collector.Do(open)
	default:
		err = r.pair.Sender.Do(open)
	}
	if err == nil {
		r.t.Cleanup(func() { labtest.Check(r.t, link.Close()) })
	}
	return link, err
}

func newRig(t *testing.T, kind scenario.Backend, largest int) *rig {
	r := &rig{t: t}
	peerKind := inMemory
	if kind != inMemory {
		r.pair = labtest.Pair(t, lab.Wire{Queues: queues, MTU: max(1500, largest)})
		peerKind = scenario.XDP
	}
	peer, err := r.open(peerKind, true, largest)
	labtest.Check(t, err)
	r.link, err = r.open(kind, false, largest)
	labtest.Check(t, err)
	r.ours = r.link.Ports()
	r.theirs = peer.Ports()
	labtest.Check(t, r.theirs[0].Claim(datapath.ClaimRest()))
	return r
}

// each runs a test on every backend and on memory, but for those named.
func each(t *testing.T, test func(t *testing.T, kind scenario.Backend), except ...scenario.Backend) {
	for _, kind := range append(scenario.Auto.Values(), inMemory) {
		if kind != scenario.Auto && !slices.Contains(except, kind) {
			t.Run(string(kind), func(t *testing.T) { test(t, kind) })
		}
	}
}

func frame(dst netip.Addr, vlan bool, p roce.Packet) []byte {
	flow := roce.Flow{
		DstMAC: roce.MAC{2}, SrcMAC: roce.MAC{2, 1}, Src: dst, Dst: dst, VLAN: roce.Tag{Present: vlan, ID: 5},
	}
	return roce.Encode(nil, &flow, &p)
}

func numbered(dst netip.Addr, qpn roce.QPN, n, payload int) []byte {
	return frame(dst, false, roce.Packet{
		BTH:     roce.BTH{Opcode: roce.SendOnly, DestQP: qpn, PSN: roce.PSN(n)},
		Payload: bytes.Repeat([]byte{byte(n)}, payload),
	})
}

func send(t *testing.T, port datapath.Port, frames ...[]byte) {
	t.Helper()
	for _, b := range frames {
		slots := port.Reserve(1, len(b))
		if slots.Len() != 1 || slots.Stride < len(b)+datapath.Slack {
			t.Fatalf("%d slots of %d bytes for a frame of %d", slots.Len(), slots.Stride, len(b))
		}
		copy(slots.At(0), b)
		port.Commit(1)
	}
	labtest.Eventually(t, "all frames have left", func() bool {
		pending, err := port.Flush()
		if !errors.Is(err, datapath.ErrLinkDown) { // a socket may tell of it once more when it is over
			labtest.Check(t, err)
		}
		return pending == 0
	})
}

// expect requires that exactly these frames come next. Only the IP packets are
// compared, as a VLAN tag may be stripped.
func expect(t *testing.T, port datapath.Port, others []datapath.Port, want ...[]byte) {
	t.Helper()
	giveUp := time.Now().Add(20 * time.Second)
	for len(want) > 0 {
		for _, other := range others {
			if got := other.Receive(); len(got) > 0 {
				t.Fatalf("another port got %x", got[0])
			}
		}
		for _, b := range port.Receive() {
			if len(want) == 0 || !bytes.HasSuffix(b, want[0][18:]) {
				t.Fatalf("with %d frames to come, got %x", len(want), b)
			}
			want = want[1:]
		}
		if time.Now().After(giveUp) {
			t.Fatalf("%d frames did not come", len(want))
		}
		port.Wait(time.Millisecond)
	}
}

func TestFramesLeaveWholeAndInOrder(t *testing.T) {
	each(t, func(t *testing.T, kind scenario.Backend) {
		r := newRig(t, kind, small)
		total := 0
		for round := range 60 { // several times round the rings, in batches of odd sizes
			var frames [][]byte
			for range 1 + round*3 {
				frames = append(frames, numbered(lab.CollectorIPv4, 9, total, 4+total%3*round*9))
				total++
			}
			send(t, r.ours[0], frames...)
			if kind != scenario.Null {
				expect(t, r.theirs[0], r.theirs[1:], frames...)
			}
		}
		if c := r.ours[0].Counters(); c.TxFrames != uint64(total) || c.TxDropped != 0 {
			t.Errorf("%+v after %d frames", c, total)
		}
	})
}

// Frames that take two TX queues can overtake one another. Each of the peer's ports
// here keeps what arrives on its own queue, so a change of queue shows every time.
func TestAPortKeepsItsQueueWhenItsThreadMoves(t *testing.T) {
	var allowed unix.CPUSet
	labtest.Check(t, unix.SchedGetaffinity(0, &allowed))
	each(t, func(t *testing.T, kind scenario.Backend) {
		r := newRig(t, kind, small)
		for _, port := range r.theirs[1:] {
			labtest.Check(t, port.Claim(datapath.ClaimRest()))
		}
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		sent := 0
		for cpu := 0; sent < allowed.Count(); cpu++ {
			if !allowed.IsSet(cpu) {
				continue
			}
			var only, after unix.CPUSet
			only.Set(cpu)
			labtest.Check(t, unix.SchedSetaffinity(0, &only))
			labtest.Check(t, unix.SchedSetaffinity(0, &allowed))
			send(t, r.ours[0], numbered(lab.CollectorIPv4, 9, sent, 8))
			sent++
			labtest.Check(t, unix.SchedGetaffinity(0, &after))
			if after != allowed {
				t.Fatal("Flush left the thread with other CPUs than it had")
			}
		}
		var byQueue [queues]int
		received := 0
		labtest.Eventually(t, "the frames have come", func() bool {
			for i, port := range r.theirs {
				n := len(port.Receive())
				byQueue[i] += n
				received += n
			}
			return received == sent
		})
		if !slices.Contains(byQueue[:], sent) {
			t.Errorf("one port's frames took several queues: %v", byQueue)
		}
	}, scenario.Null, inMemory)
}

func TestAShortBatchLeavesNothing(t *testing.T) {
	each(t, func(t *testing.T, kind scenario.Backend) {
		const frames, oursEvery = 900, 100
		r := newRig(t, kind, small)
		for i, port := range r.ours {
			labtest.Check(t, port.Claim(datapath.ClaimQP(uint32(claimedQPN+i))))
		}
		for n := range frames {
			qpn := roce.QPN(claimedQPN + 1)
			if n%oursEvery == 0 {
				qpn = claimedQPN
			}
			send(t, r.theirs[0], numbered(lab.SenderIPv4, qpn, n, 8))
		}
		time.Sleep(200 * time.Millisecond) // a busy kernel delivers from a thread of its own
		received := 0
		for _, i := range []int{1, 0, 1, 0} { // whichever has the frames hands the other's over
			for {
				n := len(r.ours[i].Receive())
				received += n
				if n < datapath.FullBatch {
					break
				}
			}
		}
		if received != frames {
			t.Errorf("short batches came after %d of %d frames", received, frames)
		}
	}, scenario.Null)
}

func TestAPortGetsWhatItClaimedFromEveryQueueAndNoMore(t *testing.T) {
	each(t, func(t *testing.T, kind scenario.Backend) {
		r := newRig(t, kind, small)
		port := r.ours[1]
		labtest.Check(t, port.Claim(datapath.ClaimQP(claimedQPN)))
		labtest.Check(t, port.Claim(datapath.ClaimConnection(88)))
		if err := r.ours[0].Claim(datapath.ClaimQP(claimedQPN)); !errors.Is(err, datapath.ErrBusy) {
			t.Errorf("a second claim gave %v", err)
		}
		message := func(m cm.Message) []byte {
			return frame(lab.SenderIPv4, false, m.Packet(0, new([cm.MessageLen]byte)))
		}
		wanted := [][]byte{
			numbered(lab.SenderIPv4, claimedQPN, 1, 8),
			numbered(lab.SenderIPv6, claimedQPN, 2, 1024),
			frame(lab.SenderIPv4, true, roce.Packet{BTH: roce.BTH{Opcode: roce.Acknowledge, DestQP: claimedQPN}}),
			message(cm.Message{Type: cm.REP, RemoteID: 88}),
			message(cm.Message{Type: cm.DREQ, RemoteID: 89, RemoteQPN: claimedQPN}),
		}
		unwanted := [][]byte{
			numbered(lab.SenderIPv4, claimedQPN+1, 3, 8),
			numbered(netip.MustParseAddr("192.0.2.9"), claimedQPN, 4, 8),
			message(cm.Message{Type: cm.REP, RemoteID: 89}),
			message(cm.Message{Type: cm.REQ}),
			message(cm.Message{Type: cm.DREQ, RemoteID: 89, RemoteQPN: 88}),
		}
		for _, from := range r.theirs {
			for i, b := range wanted {
				send(t, from, unwanted[i], b)
				expect(t, port, r.ours[:1], b)
			}
		}
		port.Release(datapath.ClaimQP(claimedQPN))
		send(t, r.theirs[1], wanted[0], wanted[3])
		expect(t, port, r.ours[:1], wanted[3])
	}, scenario.Null)
}

func TestWaitEndsOnAFrameOrAWake(t *testing.T) {
	each(t, func(t *testing.T, kind scenario.Backend) {
		r := newRig(t, kind, small)
		port := r.ours[0]
		start := time.Now()
		labtest.Check(t, port.Claim(datapath.ClaimQP(claimedQPN)))
		port.Wake()
		port.Wait(time.Minute)
		time.AfterFunc(10*time.Millisecond, port.Wake)
		port.Wait(time.Minute)
		if kind != scenario.Packet { // there the frame may land on the other port, which has to be served
			send(t, r.theirs[3], numbered(lab.SenderIPv4, claimedQPN, 1, 8))
			for len(port.Receive()) == 0 {
				port.Wait(time.Minute)
			}
		}
		if took := time.Since(start); took > 30*time.Second {
			t.Errorf("slept for %v", took)
		}
	}, scenario.Null)
}

func TestFramesMaySpanBuffers(t *testing.T) {
	each(t, func(t *testing.T, kind scenario.Backend) {
		r := newRig(t, kind, jumbo)
		labtest.Check(t, r.ours[0].Claim(datapath.ClaimRest()))
		for n := range 700 {
			out := numbered(lab.CollectorIPv4, 9, n, 4096-n%2*4000)
			in := numbered(lab.SenderIPv4, 9, n, 4096)
			send(t, r.ours[0], out)
			expect(t, r.theirs[0], r.theirs[1:], out)
			if n < 10 {
				send(t, r.theirs[n%queues], in)
				expect(t, r.ours[0], r.ours[1:], in)
			}
		}
	}, scenario.Null, scenario.Asavie)
}

func TestAClosedLinkOpensAgain(t *testing.T) {
	each(t, func(t *testing.T, kind scenario.Backend) {
		r := newRig(t, kind, small)
		labtest.Check(t, r.link.Close())
		again, err := r.open(kind, false, small)
		labtest.Check(t, err)
		b := numbered(lab.CollectorIPv4, 9, 1, 8)
		send(t, again.Ports()[0], b)
		expect(t, r.theirs[0], r.theirs[1:], b)
	}, scenario.Null, scenario.Asavie)
}

func TestALinkThatGoesDownKeepsItsFrames(t *testing.T) {
	each(t, func(t *testing.T, kind scenario.Backend) {
		r := newRig(t, kind, small)
		b := numbered(lab.CollectorIPv4, 9, 1, 8)
		port := r.ours[0]
		becomes := func(command string, want error) {
			labtest.Shell(t, r.pair.Sender, "ip link "+command)
			labtest.Eventually(t, command+" shows", func() bool { return errors.Is(port.Status(), want) })
		}
		becomes("set eth1 down", datapath.ErrLinkDown)
		copy(port.Reserve(1, len(b)).At(0), b)
		port.Commit(1)
		if pending, err := port.Flush(); pending != 1 || !errors.Is(err, datapath.ErrLinkDown) {
			t.Errorf("%d pending, %v", pending, err)
		}
		becomes("set eth1 up", nil)
		send(t, port)
		expect(t, r.theirs[0], r.theirs[1:], b)
		becomes("del eth1", datapath.ErrLinkGone)
	}, scenario.Null, inMemory)
}

func TestAFullRingCostsACounter(t *testing.T) {
	each(t, func(t *testing.T, kind scenario.Backend) {
		const frames = 3000
		r := newRig(t, kind, small)
		received := 0
		labtest.Check(t, r.ours[0].Claim(datapath.ClaimRest()))
		for n := range frames {
			send(t, r.theirs[0], numbered(lab.SenderIPv4, 9, n, 8))
		}
		labtest.Eventually(t, "every frame is received or counted", func() bool {
			received += len(r.ours[1].Receive()) + len(r.ours[0].Receive())
			dropped := r.ours[0].Counters().RxDropped + r.ours[1].Counters().RxDropped
			return dropped > 0 && received+int(dropped+r.theirs[0].Counters().TxDropped) == frames
		})
	}, scenario.Null, inMemory)
}

// The limits that xdp.Options.Asavie documents, beside what our own socket does.
func TestLimitsOfAsavie(t *testing.T) {
	for kind, counted := range map[scenario.Backend]uint64{scenario.XDP: 1, scenario.Asavie: 0} {
		r := newRig(t, kind, small)
		labtest.Shell(t, r.pair.Collector, "ip link set eth1 down") // the driver now drops what we send
		send(t, r.ours[0], numbered(lab.CollectorIPv4, 9, 1, 8))
		if c := r.ours[0].Counters(); c.TxDropped != counted {
			t.Errorf("%v: %+v", kind, c)
		}
	}
	r := newRig(t, scenario.Asavie, small)
	labtest.Check(t, r.link.Close())
	_, err := r.open(scenario.Asavie, false, small)
	if !errors.Is(err, datapath.ErrBusy) || !strings.Contains(err.Error(), "another process may hold") {
		t.Errorf("opening again gave %v", err)
	}
	r = &rig{t: t, pair: labtest.Pair(t, lab.Wire{Queues: queues, MTU: jumbo})}
	if _, err = r.open(scenario.Asavie, false, jumbo); !errors.Is(err, xdp.ErrSpansBuffers) {
		t.Errorf("jumbo frames gave %v", err)
	}
}

func TestAnotherProgramIsNamedAndLeftAlone(t *testing.T) {
	r := newRig(t, scenario.XDP, small)
	_, err := r.open(scenario.XDP, false, small)
	if !errors.Is(err, datapath.ErrBusy) || !strings.Contains(err.Error(), `program "rocegen"`) {
		t.Errorf("a second program gave %v", err)
	}
	second, err := r.open(scenario.Packet, false, small)
	labtest.Check(t, err)
	labtest.Check(t, second.Close())
	labtest.Check(t, r.ours[0].Claim(datapath.ClaimQP(claimedQPN)))
	b := numbered(lab.SenderIPv4, claimedQPN, 1, 8)
	send(t, r.theirs[0], b)
	expect(t, r.ours[0], nil, b)
}

func TestOpenWaitsForCarrier(t *testing.T) {
	r := &rig{t: t, pair: labtest.Pair(t, lab.Wire{Queues: queues})}
	labtest.Shell(t, r.pair.Collector, "ip link set eth1 down")
	labtest.Launch(t, r.pair.Collector, exec.Command("sh", "-c", "sleep 0.5; ip link set eth1 up"))
	link, err := r.open(scenario.XDP, false, small)
	labtest.Check(t, err)
	labtest.Check(t, link.Ports()[0].Status())
}
