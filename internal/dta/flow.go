package dta

import (
	"fmt"
	"net/netip"

	"github.com/rocegen/rocegen/internal/crc"
)

// Flow is the five fields that name one direction of a conversation. Both addresses are of one family.
type Flow struct {
	Src, Dst netip.AddrPort
	Protocol uint8
}

// Key returns the flow's key, in which the ports are 0 unless the protocol has ports. Stores depend on it for good.
func (f *Flow) Key() uint32 {
	var ports uint32
	if HasPorts(f.Protocol) {
		ports = uint32(f.Src.Port())<<16 | uint32(f.Dst.Port())
	}
	b, _ := f.Src.Addr().WithZone("").AppendBinary(make([]byte, 0, MaxFlowLen)) // it never fails
	b, _ = f.Dst.Addr().WithZone("").AppendBinary(b)
	return FlowKey(append(be.AppendUint32(b, ports), f.Protocol))
}

// HasPorts reports whether the header of an IP protocol starts with two ports.
func HasPorts(protocol uint8) bool {
	const tcp, udp, dccp, sctp, udpLite = 6, 17, 33, 132, 136
	return protocol == tcp || protocol == udp || protocol == dccp || protocol == sctp || protocol == udpLite
}

// FlowKey returns the key of a flow's 13 or 37 bytes: source, destination, source port,
// destination port and protocol, big-endian.
func FlowKey(fields []byte) uint32 { return ^crc.Short(^uint32(0), fields) }

// FlowKey4 is FlowKey for IPv4, with the addresses and the ports each read as one little-endian word. It
// ignores the ports of a protocol that has none.
func FlowKey4(addresses uint64, ports uint32, protocol uint8) uint32 {
	return flowShares[0].Of(uint32(addresses)) ^ flowShares[1].Of(uint32(addresses>>32)) ^
		flowShares[2].Of(ports&portMasks[protocol]) ^ protocolShares[protocol]
}

// The CRC is linear, so each word of a flow has a share in its key that needs no other.
var flowShares, protocolShares = func() (words [3]crc.Table32, protocols [256]uint32) {
	for i := range words {
		words[i] = *crc.NewTable32(func(word uint32) uint32 { return crc.Skip(word, 13-4*i) })
	}
	for protocol := range protocols {
		protocols[protocol] = FlowKey([]byte{12: byte(protocol)})
	}
	return words, protocols
}()

// portMasks spares a branch that mixed traffic makes hard to predict.
var portMasks = func() (masks [256]uint32) {
	for protocol := range masks {
		if HasPorts(uint8(protocol)) {
			masks[protocol] = ^uint32(0)
		}
	}
	return masks
}()

// MaxFlowLen is the length of those bytes for IPv6.
const MaxFlowLen = 2*16 + 2*2 + 1

func (f *Flow) String() string { return fmt.Sprintf("%v-%v/%d", f.Src, f.Dst, f.Protocol) }
