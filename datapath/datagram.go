package datapath

import (
	"math/bits"
	"net/netip"

	"github.com/rocegen/rocegen/datapath/internal/wire"
)

// Datagram is the payload of a UDP frame, and who sent it. The payload is empty
// if the frame is shorter than its header says.
type Datagram struct {
	From    netip.AddrPort
	Payload []byte
	// Corrupt says that the UDP checksum is wrong.
	Corrupt bool
	// Mark means something only on a datagram that an XDP program has diverted.
	Mark Mark
}

// Diverter is a Link that may be able to take a UDP port's frames from the host.
type Diverter interface {
	// Divert hands the datagrams for a UDP port of some addresses, which need not be the
	// link's own, to take until release is called. take runs on whichever goroutine received
	// them, so it must not block. It may change them, and they are valid until it returns.
	// The error is errors.ErrUnsupported if the host would get them too.
	Divert(addresses []netip.Addr, port uint16, take func([]Datagram)) (release func(), err error)
	// DivertAdmitted follows Divert, and adds a destination of the host at the same port, on which
	// a socket listens. A flow's datagrams go to the host until they have reached that socket.
	DivertAdmitted(to netip.AddrPort, socket int) (Admission, error)
}

// Receiver hands over the datagrams that arrive on an interface for one destination. It is for an
// interface on which no [Diverter] is open.
type Receiver interface {
	// Dropped returns how many frames found no room. Any goroutine may call it, also after Close.
	Dropped() uint64
	// Close hands over what has arrived, and gives the interface back.
	Close() error
}

// Admission is the kernel's record of the flows that the host's firewall has let through. It
// holds for one round, and in the next each flow goes to the host again at first.
type Admission interface {
	// End lets no further flow be diverted in a round. Those that are go on.
	End(round uint32) error
	// Begin begins the round after one that has ended. The first is 0, and needs no call.
	Begin(round uint32) error
	// Diverted returns how many datagrams were diverted in all rounds of the same Parity.
	Diverted(round uint32) uint64
	// Passed returns how many datagrams went to the host, and how many of those reached the socket.
	Passed() (passed, heard uint64)
	// Close leaves the destination to the host. The counts stay until the link closes.
	Close()
}

// Mark is what the XDP program writes over the first byte of a datagram's frame. It is 0 unless
// the flow was admitted.
type Mark uint8

// The bits of a Mark. The lowest is left out, as it would make the frame multicast.
const (
	MarkAdmitted Mark = 2 << iota
	MarkOddRound
	// MarkFirst is on the first datagram that follows those of its flow that went to the host.
	MarkFirst
)

// Parity is 1 for an odd round, and else 0.
func (m Mark) Parity() uint32 { return uint32(m & MarkOddRound / MarkOddRound) }

// ParseDatagram returns the datagram in a frame and its destination, which is
// invalid for any other frame.
func ParseDatagram(frame []byte) (d Datagram, to netip.AddrPort) {
	dst, ip, udp := wire.FindUDP(frame)
	if len(udp) < wire.UDPLen {
		return d, to
	}
	src := netip.AddrFrom4([4]byte(ip[12:]))
	addresses := ip[12:20]
	if dst.Is6() {
		src = netip.AddrFrom16([16]byte(ip[8:]))
		addresses = ip[8:40]
	}
	d.From = netip.AddrPortFrom(src, be.Uint16(udp))
	d.Mark = Mark(frame[0])
	if length := int(be.Uint16(udp[4:])); length >= wire.UDPLen && length <= len(udp) {
		d.Payload = udp[wire.UDPLen:length]
		d.Corrupt = !checksumHolds(addresses, udp[:length])
	}
	return d, netip.AddrPortFrom(dst, be.Uint16(udp[2:]))
}

// checksumHolds checks a UDP datagram, given the two addresses of its IP header.
func checksumHolds(addresses, udp []byte) bool {
	carried := be.Uint16(udp[6:])
	if carried == 0 { // no checksum, which only IPv4 allows
		return len(addresses) == 8
	}
	pseudoHeader := add(wire.ProtocolUDP+uint64(len(udp)), addresses)
	// A local socket leaves the rest of the sum to the NIC, and a veth never finishes it.
	return fold(add(pseudoHeader, udp)) == 0xffff || fold(pseudoHeader) == carried
}

// add continues a sum in ones' complement, eight bytes at a time.
func add(sum uint64, b []byte) uint64 {
	var carry, last uint64
	for ; len(b) >= 8; b = b[8:] {
		sum, carry = bits.Add64(sum, be.Uint64(b), carry)
	}
	if len(b) >= 4 {
		last = uint64(be.Uint32(b))
		b = b[4:]
	}
	if len(b) >= 2 {
		last += uint64(be.Uint16(b))
		b = b[2:]
	}
	if len(b) == 1 {
		last += uint64(b[0]) << 8
	}
	sum, carry = bits.Add64(sum, last, carry)
	return sum + carry
}

func fold(sum uint64) uint16 {
	half := uint32((sum + bits.RotateLeft64(sum, 32)) >> 32)
	return uint16((half + bits.RotateLeft32(half, 16)) >> 16)
}
