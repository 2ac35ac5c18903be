package xdp_test

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/packet"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/roce"
)

func open(t *testing.T, n *lab.Namespace, o xdp.Options) (link datapath.Link, err error) {
	err = n.Do(func() (err error) {
		link, err = xdp.Open(t.Context(), o)
		return err
	})
	if err == nil {
		t.Cleanup(func() { labtest.Check(t, link.Close()) })
	}
	return link, err
}

// The example's peer is a link of package packet, at the other end of a veth.
func TestTheExampleRunsOnAVeth(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{Queues: 2})
	var peer datapath.Link
	labtest.Check(t, pair.Collector.Do(func() (err error) {
		peer, err = packet.Open(t.Context(), packet.Options{Interface: lab.Interface})
		return err
	}))
	defer peer.Close()
	port := peer.Ports()[0]
	labtest.Check(t, port.Claim(datapath.ClaimQP(17)))

	printed, out, err := os.Pipe()
	labtest.Check(t, err)
	defer printed.Close()
	stdout := os.Stdout
	os.Stdout = out
	defer func() { os.Stdout = stdout }()
	var example sync.WaitGroup
	defer example.Wait()
	example.Go(func() {
		defer out.Close()
		err := pair.Sender.Do(func() error {
			Example()
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	})

	var frames [][]byte
	labtest.Eventually(t, "the WRITE has come", func() bool {
		frames = port.Receive()
		return len(frames) > 0
	})
	var f roce.Frame
	verdict := roce.Parse(frames[0], &f)
	if verdict != roce.Accepted || !f.ValidICRC() || f.Opcode != roce.WriteOnly || string(f.Payload) != "hello" {
		t.Fatalf("%v: %x", verdict, frames[0])
	}
	ack := roce.Encode(nil,
		&roce.Flow{SrcMAC: f.DstMAC, DstMAC: f.SrcMAC, Src: f.Dst, Dst: f.Src},
		&roce.Packet{BTH: roce.BTH{Opcode: roce.Acknowledge, DestQP: 18, PSN: f.PSN}})
	copy(port.Reserve(1, len(ack)).At(0), ack)
	port.Commit(1)
	labtest.Eventually(t, "the ACK has left", func() bool {
		pending, _ := port.Flush()
		return pending == 0
	})
	text, err := io.ReadAll(printed)
	labtest.Check(t, err)
	if string(text) != "192.0.2.2 answered PSN 1\n" {
		t.Errorf("the example printed %q", text)
	}
}

func TestOptionsReachTheLink(t *testing.T) {
	for name, asavie := range map[string]bool{"xdp": false, "asavie": true} {
		pair := labtest.Pair(t, lab.Wire{Queues: 4})
		link, err := open(t, pair.Sender, xdp.Options{
			Interface: lab.Interface, Queues: []int{3, 1}, LargestFrame: 200, Asavie: asavie,
		})
		labtest.Check(t, err)
		if link.Info() != (datapath.Info{Backend: name, Mode: datapath.ModeCopy}) || len(link.Ports()) != 2 {
			t.Errorf("%+v with %d ports", link.Info(), len(link.Ports()))
		}
		if port := link.Ports()[0]; port.Reserve(1, 200).Len() != 1 || port.Reserve(1, 201).Len() != 0 {
			t.Errorf("%s: the longest frame is not 200 bytes", name)
		}
	}
}

func TestErrorsStateTheirCause(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{Queues: 2, MTU: 9000})
	const eth = lab.Interface
	refused := func(o xdp.Options, is error, want string) {
		t.Helper()
		_, err := open(t, pair.Sender, o)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "Link.") {
			t.Errorf("%+v gave %v", o, err)
		}
		if is != nil && !errors.Is(err, is) {
			t.Errorf("%v does not match %q", err, is)
		}
	}
	refused(xdp.Options{}, nil, "no interface is named")
	refused(xdp.Options{Interface: "eth9"}, nil, `no interface "eth9"`)
	refused(xdp.Options{Interface: "lo"}, nil, "not an Ethernet interface")
	refused(xdp.Options{Interface: eth, Queues: []int{2}}, nil, "its queues are 0 to 1")
	refused(xdp.Options{Interface: eth, Queues: []int{1, 1}}, nil, "queue 1 is named twice")
	refused(xdp.Options{Interface: eth, LargestFrame: 9019}, nil, "allows 60 to 9018")
	refused(xdp.Options{Interface: eth, Addresses: make([]netip.Addr, 1)}, nil, "zero netip.Addr")
	refused(xdp.Options{Interface: eth, ZeroCopy: 3}, nil, "3 is no choice")
	refused(xdp.Options{Interface: eth, Asavie: true}, xdp.ErrSpansBuffers, "over 3840 bytes")
	refused(xdp.Options{Interface: eth, ZeroCopy: xdp.ZeroCopyRequire}, datapath.ErrNoZeroCopy, "veth, has none")
	refused(xdp.Options{Interface: eth, RxBuffers: 1000}, nil, "a power of two")
	_, err := open(t, pair.Sender, xdp.Options{Interface: eth})
	labtest.Check(t, err)
	refused(xdp.Options{Interface: eth}, datapath.ErrBusy, "stop its owner")
	labtest.Shell(t, pair.Sender, "ip link set eth1 down")
	refused(xdp.Options{Interface: eth}, datapath.ErrLinkDown, "ip link set eth1 up")
}
