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

// Key returns the flow's key. Stores depend on it for good.
func (f *Flow) Key() uint32 {
	b, _ := f.Src.Addr().WithZone("").AppendBinary(make([]byte, 0, MaxFlowLen)) // it never fails
	b, _ = f.Dst.Addr().WithZone("").AppendBinary(b)
	b = be.AppendUint16(be.AppendUint16(b, f.Src.Port()), f.Dst.Port())
	return FlowKey(append(b, f.Protocol))
}

// FlowKey returns the key of a flow's 13 or 37 bytes: source, destination, source port,
// destination port and protocol, big-endian.
func FlowKey(fields []byte) uint32 { return ^crc.Short(^uint32(0), fields) }

// MaxFlowLen is the length of those bytes for IPv6.
const MaxFlowLen = 2*16 + 2*2 + 1

func (f *Flow) String() string { return fmt.Sprintf("%v-%v/%d", f.Src, f.Dst, f.Protocol) }
