package decode

import (
	"encoding/binary"

	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/roce"
)

// Frames come in bursts to one queue pair, and their IP and UDP headers are then parsed only once.

// The headers that repeat end before the word of the BTH that has the PSN.
const repeated4, repeated6 = 20 + udpLen + 8, 40 + udpLen + 8

const writeHeaderLen = bthLen + 16 // with the RETH

// precedent is the frame before, if the next may repeat it.
type precedent struct {
	etherType layers.EthernetType
	end       int // of the ICRC, or 0 if there is no precedent
	headers   [repeated6]byte
}

// setPrecedent follows the reading of any frame that was no repeat.
func (f *Frame) setPrecedent(verdict roce.Verdict) {
	p, c := &f.precedent, f.Captured
	p.etherType, p.end = layers.EthernetType(c.EtherType), 0
	switch {
	case verdict != roce.Accepted || c.InfiniBand || f.Like != f.Opcode || f.Opcode.Transport() == roce.RD ||
		f.DestQP == cm.QP:
	case p.etherType == layers.EthernetTypeIPv4 && c.Network[0] == 0x45:
		*(*[repeated4]byte)(p.headers[:]) = [repeated4]byte(c.Network)
		p.end = len(f.Covered) + icrcLen
	case p.etherType == layers.EthernetTypeIPv6:
		p.headers = [repeated6]byte(c.Network)
		p.end = len(f.Covered) + icrcLen
	}
}

// readRepeat reads the captured frame if it repeats the precedent.
func (f *Frame) readRepeat() bool {
	p, c, le := &f.precedent, f.Captured, binary.LittleEndian
	b := c.Network
	if p.end == 0 || len(b) < p.end || layers.EthernetType(c.EtherType) != p.etherType || c.InfiniBand {
		return false
	}
	if p.etherType == layers.EthernetTypeIPv4 {
		const id, checksum = 0xffff << 32, 0xffff << 16
		h := (*[repeated4]byte)(b)
		differs := func(at int) uint64 { return le.Uint64(h[at:]) ^ le.Uint64(p.headers[at:]) }
		if differs(0)&^id|differs(8)&^checksum|differs(16)|differs(24)|differs(repeated4-8) != 0 {
			return false
		}
		f.IPID = binary.BigEndian.Uint16(h[4:])
	} else if [repeated6]byte(b) != p.headers {
		return false
	}
	f.Covered = b[:p.end-icrcLen]
	f.Transport = f.Covered[len(f.Covered)-f.transportLen:]
	f.ICRC = le.Uint32(b[p.end-icrcLen:])
	if f.Opcode == roce.WriteOnly { // telemetry is mostly these, whose other fields have not changed
		be, h := binary.BigEndian, (*[writeHeaderLen]byte)(f.Transport)
		f.AckReq, f.PSN = h[8]&0x80 != 0, roce.PSN(be.Uint32(h[8:])&roce.Mask24)
		f.RETH = roce.RETH{Addr: be.Uint64(h[12:]), RKey: roce.RKey(be.Uint32(h[20:])), Length: be.Uint32(h[24:])}
		f.Payload = f.Transport[writeHeaderLen:][:len(f.Payload)]
	} else {
		f.Decode(f.Transport)
	}
	if f.Check = OK; roce.ICRC(f.Covered, false) != f.ICRC {
		f.Check = Bad
	}
	return true
}
