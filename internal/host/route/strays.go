package route

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/packet"
)

// Strays listens on the host's other interfaces for RoCEv2 frames that are meant for a path. The
// kernel would take them there, and a link does not hear them. Any goroutine may use it.
type Strays struct {
	addresses []netip.Addr

	mutex   sync.Mutex
	sockets []straySocket
	found   *Stray
}

type straySocket struct {
	fd   int
	link *netlink.LinkAttrs
}

// Stray is a frame that arrived on the wrong interface.
type Stray struct {
	Interface string
	From, To  netip.Addr
}

// WatchStrays starts listening for frames to some addresses. It leaves out what it may not open.
func WatchStrays(p *Path, addresses []netip.Addr) *Strays {
	const mostInterfaces, mostAddresses = 8, 64 // hardware comes before a host's many veths
	s := &Strays{addresses: addresses[:min(len(addresses), mostAddresses)]}
	links, _ := netlink.LinkList()
	ours := []int{p.Routed.Index, p.Wire.Index}
	for _, link := range links {
		if a := link.Attrs(); a.Index == p.Wire.Index && a.NetNsID < 0 && link.Type() != "veth" {
			ours = append(ours, a.ParentIndex)
		}
	}
	for _, link := range links {
		a := link.Attrs()
		if a.EncapType != "ether" || a.Flags&net.FlagRunning == 0 || slices.Contains(ours, a.Index) ||
			slices.Contains(ours[1:], a.MasterIndex) && a.MasterIndex != 0 || p.carries(link) ||
			len(s.sockets) == mostInterfaces {
			continue
		}
		if fd, err := packet.Listen(a.Name, strayFilter(s.addresses), nil); err == nil {
			s.sockets = append(s.sockets, straySocket{fd, a})
		}
	}
	return s
}

// strayFilter passes frames for UDP port 4791 whose destination ends as one of the addresses does.
func strayFilter(addresses []netip.Addr) []bpf.Instruction {
	const ethernet, ipv4, ipv6 = 14, 20, 40
	filter := []bpf.Instruction{
		bpf.LoadAbsolute{Off: 12, Size: 2},
		bpf.LoadConstant{Dst: bpf.RegX, Val: ethernet + ipv4 - 4},
		bpf.JumpIf{Val: unix.ETH_P_IPV6, SkipFalse: 1},
		bpf.LoadConstant{Dst: bpf.RegX, Val: ethernet + ipv6 - 4},
		bpf.LoadIndirect{Off: 4 + 2, Size: 2},
		bpf.JumpIf{Val: datapath.UDPPort, SkipFalse: uint8(1 + len(addresses))},
		bpf.LoadIndirect{Size: 4},
	}
	for i, addr := range addresses {
		whole := addr.As16()
		filter = append(filter,
			bpf.JumpIf{Val: binary.BigEndian.Uint32(whole[12:]), SkipTrue: uint8(len(addresses) - i)})
	}
	return append(filter, packet.Reject, packet.Accept)
}

// First returns the first stray frame from a peer, or with the zero address from anyone. It does not wait.
func (s *Strays) First(peer netip.Addr) *Stray {
	const mostFrames = 256
	s.mutex.Lock()
	defer s.mutex.Unlock()
	frame := make([]byte, 128) // for the headers
	for _, socket := range s.sockets {
		for i := 0; i < mostFrames && s.found == nil; i++ {
			n, err := unix.Read(socket.fd, frame)
			if err != nil {
				break
			}
			d, _ := datapath.ParseDatagram(frame[:n])
			to, _, _ := datapath.Classify(frame[:n])
			from := d.From.Addr()
			forUs := bytes.HasPrefix(frame[:n], socket.link.HardwareAddr) && slices.Contains(s.addresses, to)
			if forUs && (!peer.IsValid() || from == peer) {
				s.found = &Stray{socket.link.Name, from, to}
			}
		}
	}
	return s.found
}

// Close stops listening.
func (s *Strays) Close() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var closing sync.WaitGroup // the kernel waits for an RCU grace period, and they can share one
	for _, socket := range s.sockets {
		closing.Go(func() { _ = unix.Close(socket.fd) })
	}
	closing.Wait()
	s.sockets = nil
	return nil
}
