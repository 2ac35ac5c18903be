package route

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath/packet"
)

// Agent speaks ARP and neighbour discovery for addresses that the kernel will not
// speak for. It takes questions with or without a VLAN tag, as a NIC may have
// stripped it, and always sends with the tag.
type Agent struct {
	path      Path
	addresses []netip.Addr
	socket    *os.File
	nextHop   atomic.Pointer[lastHeard]
	done      sync.WaitGroup
}

// lastHeard is when the next hop last spoke, and from which MAC address.
type lastHeard struct {
	mac [6]byte
	at  time.Time
}

// neighbourFilter passes ARP and ICMPv6.
var neighbourFilter = []bpf.Instruction{
	bpf.LoadAbsolute{Off: 12, Size: 2},
	bpf.JumpIf{Val: unix.ETH_P_ARP, SkipTrue: 3},
	bpf.JumpIf{Val: unix.ETH_P_IPV6, SkipFalse: 3},
	bpf.LoadAbsolute{Off: 14 + 6, Size: 1},
	bpf.JumpIf{Val: unix.IPPROTO_ICMPV6, SkipFalse: 1},
	packet.Accept,
	packet.Reject,
}

// StartAgent answers for the addresses on the wire of p, until Close.
func StartAgent(p *Path, addresses []netip.Addr) (*Agent, error) {
	fd, err := packet.Listen(p.Wire.Name, neighbourFilter, func(fd int) error {
		// The NIC filters on MAC addresses and VLANs that the kernel has told it of.
		membership := unix.PacketMreq{Ifindex: int32(p.Wire.Index), Type: unix.PACKET_MR_ALLMULTI}
		if p.differsFromInterface() {
			membership.Type = unix.PACKET_MR_PROMISC
		}
		return unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &membership)
	})
	if err != nil {
		return nil, err
	}
	a := &Agent{path: *p, addresses: addresses, socket: os.NewFile(uintptr(fd), "neighbour agent")}
	a.done.Go(a.serve)
	return a, nil
}

func (a *Agent) serve() {
	frame := make([]byte, 2048)
	for {
		n, err := a.socket.Read(frame)
		if errors.Is(err, os.ErrClosed) {
			return
		}
		a.handle(frame[:n]) // nothing, when the link has just gone down
	}
}

// Close stops the agent.
func (a *Agent) Close() error {
	defer a.done.Wait()
	return a.socket.Close()
}

// heard returns the MAC address of the next hop, if it has spoken since then. One answer
// serves all who wait for it.
func (a *Agent) heard(since time.Time) (mac [6]byte, ok bool) {
	if last := a.nextHop.Load(); last != nil && !last.at.Before(since) {
		return last.mac, true
	}
	return mac, false
}

func (a *Agent) handle(frame []byte) {
	decoded := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.NoCopy)
	ethernet, ok := decoded.LinkLayer().(*layers.Ethernet)
	if !ok {
		return
	}
	var from netip.Addr
	for _, layer := range decoded.Layers() {
		switch l := layer.(type) {
		case *layers.IPv6:
			from = fromIP(l.SrcIP)
		case *layers.ARP:
			a.learn(fromIP(l.SourceProtAddress), l.SourceHwAddress)
			target := fromIP(l.DstProtAddress)
			if l.Operation == layers.ARPRequest && slices.Contains(a.addresses, target) {
				a.sendARP(layers.ARPReply, target, fromIP(l.SourceProtAddress), ethernet.SrcMAC)
			}
		case *layers.ICMPv6NeighborAdvertisement:
			a.learn(fromIP(l.TargetAddress), ethernet.SrcMAC)
		case *layers.ICMPv6NeighborSolicitation:
			target := fromIP(l.TargetAddress)
			if slices.Contains(a.addresses, target) && !from.IsUnspecified() {
				a.advertise(target, from, ethernet.SrcMAC)
			}
		}
	}
}

func (a *Agent) learn(addr netip.Addr, mac []byte) {
	if addr == a.path.NextHop && len(mac) == 6 {
		a.nextHop.Store(&lastHeard{mac: [6]byte(mac), at: time.Now()})
	}
}

func (a *Agent) advertise(target, to netip.Addr, mac net.HardwareAddr) {
	const solicited, override = 0x40, 0x20
	a.sendICMP(target, to, mac, layers.ICMPv6TypeNeighborAdvertisement, &layers.ICMPv6NeighborAdvertisement{
		Flags:         solicited | override,
		TargetAddress: target.AsSlice(),
		Options:       a.linkAddress(layers.ICMPv6OptTargetAddress),
	})
}

func (a *Agent) solicit(from, target netip.Addr) {
	if target.Is4() {
		a.sendARP(layers.ARPRequest, from, target, layers.EthernetBroadcast)
		return
	}
	t := target.As16()
	group := netip.AddrFrom16([16]byte{0: 0xff, 1: 2, 11: 1, 12: 0xff, 13: t[13], 14: t[14], 15: t[15]})
	groupMAC := net.HardwareAddr{0x33, 0x33, 0xff, t[13], t[14], t[15]}
	a.sendICMP(from, group, groupMAC, layers.ICMPv6TypeNeighborSolicitation, &layers.ICMPv6NeighborSolicitation{
		TargetAddress: t[:],
		Options:       a.linkAddress(layers.ICMPv6OptSourceAddress),
	})
}

func (a *Agent) linkAddress(kind layers.ICMPv6Opt) layers.ICMPv6Options {
	return layers.ICMPv6Options{{Type: kind, Data: a.path.SrcMAC[:]}}
}

func (a *Agent) sendARP(operation uint16, from, to netip.Addr, mac net.HardwareAddr) {
	a.send(mac, layers.EthernetTypeARP, &layers.ARP{
		AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: operation,
		SourceHwAddress: a.path.SrcMAC[:], SourceProtAddress: from.AsSlice(),
		DstHwAddress: mac, DstProtAddress: to.AsSlice(),
	})
}

func (a *Agent) sendICMP(from, to netip.Addr, mac net.HardwareAddr, kind uint8, body gopacket.SerializableLayer) {
	ip := &layers.IPv6{
		Version: 6, NextHeader: layers.IPProtocolICMPv6, HopLimit: 255, SrcIP: from.AsSlice(), DstIP: to.AsSlice(),
	}
	icmp := &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(kind, 0)}
	if err := icmp.SetNetworkLayerForChecksum(ip); err == nil {
		a.send(mac, layers.EthernetTypeIPv6, ip, icmp, body)
	}
}

// send makes one attempt: whoever wants the answer asks again.
func (a *Agent) send(to net.HardwareAddr, etherType layers.EthernetType, rest ...gopacket.SerializableLayer) {
	ethernet := &layers.Ethernet{SrcMAC: a.path.SrcMAC[:], DstMAC: to, EthernetType: etherType}
	stack := []gopacket.SerializableLayer{ethernet}
	if a.path.VLAN != 0 {
		ethernet.EthernetType = layers.EthernetTypeDot1Q
		stack = append(stack, &layers.Dot1Q{VLANIdentifier: a.path.VLAN, Type: etherType})
	}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if err := gopacket.SerializeLayers(buffer, options, append(stack, rest...)...); err == nil {
		_, _ = a.socket.Write(buffer.Bytes())
	}
}
