package decode

import (
	"encoding/binary"
	"net/netip"
	"strconv"

	"github.com/rocegen/rocegen/roce"
)

// Host is one end of a frame: an IP address or GID, or on InfiniBand with no GRH a local identifier.
type Host struct {
	IP  netip.Addr
	LID uint16
}

func (h Host) appendTo(b []byte) []byte {
	if h.IP.IsValid() {
		return h.IP.AppendTo(b)
	}
	return strconv.AppendUint(append(b, "lid:"...), uint64(h.LID), 10)
}

func (h Host) String() string { return string(h.appendTo(nil)) }

// MarshalText returns the same text as String.
func (h Host) MarshalText() ([]byte, error) { return h.appendTo(nil), nil }

// From returns the sender of the frame.
func (f *Frame) From() Host { return Host{f.Src, f.srcLID} }

// To returns the receiver of the frame.
func (f *Frame) To() Host { return Host{f.Dst, f.dstLID} }

// parseInfiniBand is roce.ParseNetwork for a frame that starts with a local route header (LRH).
func (f *Frame) parseInfiniBand(b []byte) roce.Verdict {
	const lrhLen, nextIsBTH, nextIsGRH = 8, 2, 3
	f.Frame = roce.Frame{}
	if len(b) < lrhLen {
		return roce.NotRoCE
	}
	switch b[1] & 3 {
	case nextIsGRH: // from here on it is the same as RoCEv1
		return f.parseNetwork(roce.EtherTypeV1, b[lrhLen:])
	case nextIsBTH:
	default:
		return roce.NotRoCE
	}
	f.dstLID = binary.BigEndian.Uint16(b[2:])
	f.srcLID = binary.BigEndian.Uint16(b[6:])
	end := 4 * int(binary.BigEndian.Uint16(b[4:])&0x7ff) // of the ICRC
	f.transportLen = end - lrhLen - icrcLen
	if f.transportLen < bthLen {
		return roce.ShortHeaders
	}
	f.Transport = b[lrhLen:min(len(b), end-icrcLen)]
	verdict := f.Decode(f.Transport)
	if len(b) < end {
		return roce.Truncated
	}
	f.ICRC = binary.LittleEndian.Uint32(b[end-icrcLen:])
	return verdict
}
