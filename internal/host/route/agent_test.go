package route

import (
	"bytes"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/lab"
)

// detached returns an agent that is on no wire, and a function that returns the next
// frame that it has sent, or nil.
func detached(t testing.TB, path Path, addresses ...netip.Addr) (*Agent, func() []byte) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	labtest.Check(t, err)
	a := &Agent{path: path, addresses: addresses, socket: os.NewFile(uintptr(fds[0]), "agent")}
	t.Cleanup(func() {
		labtest.Check(t, a.Close())
		labtest.Check(t, unix.Close(fds[1]))
	})
	return a, func() []byte {
		frame := make([]byte, 2048)
		n, err := unix.Read(fds[1], frame)
		if err != nil {
			return nil
		}
		return frame[:n]
	}
}

func TestTheAgentHearsWithOrWithoutATagAndSendsWithIt(t *testing.T) {
	mac := [6]byte{2, 0, 0, 0, 0, 1}
	for _, ours := range []netip.Addr{lab.SenderIPv4, lab.SenderIPv6} {
		for _, askerVLAN := range []uint16{0, 5} {
			agent, answer := detached(t, Path{SrcMAC: mac, VLAN: 5}, ours)
			asker, question := detached(t, Path{SrcMAC: [6]byte{2}, VLAN: askerVLAN, NextHop: ours})
			asked := time.Now()
			asker.solicit(ours.Next(), ours)
			agent.handle(question())
			frame := answer()
			packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
			tag, tagged := packet.Layer(layers.LayerTypeDot1Q).(*layers.Dot1Q)
			if !tagged || tag.VLANIdentifier != 5 {
				t.Fatalf("asked for %v on VLAN %d, it sent %x", ours, askerVLAN, frame)
			}
			asker.handle(frame)
			for lookUp := range 2 { // one answer serves all who wait
				if heard, _ := asker.heard(asked); heard != mac {
					t.Errorf("for look-up %d, %v is at %x", lookUp, ours, heard)
				}
			}
			if _, ok := asker.heard(time.Now().Add(time.Nanosecond)); ok {
				t.Error("an old answer serves a new look-up")
			}
		}
	}
}

// The VLAN interface is made up, as not every kernel has 802.1Q.
func TestAVLANInterfaceSendsOnItsParent(t *testing.T) {
	labtest.Check(t, labtest.Pair(t, lab.Wire{}).Sender.Do(func() error {
		parent, err := nic.ByName(lab.Interface)
		if err != nil {
			return err
		}
		p := Path{Routed: &nic.Interface{Name: "eth1.5", Up: true, MTU: 1400, Parent: parent.Index, VLAN: 5}}
		if err := p.Attach(nil, 0); err != nil {
			return err
		}
		if p.Wire.Name != lab.Interface || p.VLAN != 5 || p.MTU != 1400 || p.Foreign {
			t.Errorf("%+v on %s", p, p.Wire.Name)
		}
		return nil
	}))
}

// Whatever comes in, the agent speaks only with its own MAC address.
func FuzzAgent(f *testing.F) {
	addresses := []netip.Addr{lab.SenderIPv4, lab.SenderIPv6}
	asker, question := detached(f, Path{})
	for _, addr := range addresses {
		asker.solicit(addr.Next(), addr)
		f.Add(question())
	}
	mac := [6]byte{2, 0, 0, 0, 0, 1}
	f.Fuzz(func(t *testing.T, frame []byte) {
		agent, answer := detached(t, Path{SrcMAC: mac}, addresses...)
		agent.handle(slices.Clone(frame))
		if sent := answer(); sent != nil && !bytes.Equal(sent[6:12], mac[:]) {
			t.Errorf("it sent %x", sent)
		}
	})
}
