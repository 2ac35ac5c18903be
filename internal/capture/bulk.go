package capture

import (
	"math"
	"math/bits"
	"slices"

	"github.com/rocegen/rocegen/internal/crc"
	"github.com/rocegen/rocegen/internal/dta"
)

// Bulk reads the flows of many records at once, from any part of a little-endian pcap or pcapng file. It
// never finds a fault: it stops before any record that is no whole flow, and leaves that to the Reader.
// Any number of goroutines may use it.
type Bulk struct {
	ng         bool
	interfaces []source // pcap has one
}

// Flows is the columns of some packets.
type Flows struct {
	Keys []uint32
	// Lengths has four bytes for each, big-endian.
	Lengths []byte
	// Times has nanoseconds since 1970.
	Times []int64
}

// Bulk returns that for the records that follow, or nil. It is the same for as long as it is valid.
func (r *Reader) Bulk() *Bulk { return r.bulk }

// Buffered returns what has been read and is not yet taken. It starts with a record.
func (r *Reader) Buffered() []byte { return r.unread }

// Skip passes over a length of what is buffered, and counts frames that were read in bulk.
func (r *Reader) Skip(length, frames int) {
	r.unread = r.unread[length:]
	r.frame.Number += uint64(frames)
}

const enhancedHeaderLen = 28

// enhanced returns the interface and the time of the block that b starts with, and the length of the block.
// That is 0 unless it is a whole enhanced packet block.
func (k *Bulk) enhanced(b []byte) (s *source, when int64, size int) {
	if len(b) < enhancedHeaderLen || le.Uint32(b) != enhancedBlock {
		return nil, 0, 0
	}
	size, index := int(le.Uint32(b[4:])), int(le.Uint32(b[8:]))
	if size > min(len(b), MaxRecord) || size%4 != 0 || enhancedHeaderLen+int(le.Uint32(b[20:]))+4 > size ||
		int(le.Uint32(b[size-4:])) != size || index >= len(k.interfaces) {
		return nil, 0, 0
	}
	s = &k.interfaces[index]
	high, low := bits.Mul64(bits.RotateLeft64(le.Uint64(b[12:]), 32), uint64(s.tick))
	if s.tick == 0 || s.offset != 0 || high != 0 || low >= math.MaxInt64 {
		return nil, 0, 0
	}
	return s, int64(low), size
}

// Read adds the records that b starts with, and returns their length. f is memory for it to work in.
func (k *Bulk) Read(b []byte, f *Frame, to *Flows) (used int) {
	const ipAt, portsEnd, plainIPv4, fragmentOffset = 14, 38, 0x450008, 0x1fff
	const shortest = pcapHeaderLen + 20 // of a record that has a flow
	n := len(to.Keys)
	most := n + len(b)/shortest
	keys := slices.Grow(to.Keys, most-n)[:most]
	lengths := slices.Grow(to.Lengths, 4*(most-n))[:4*most]
	times := slices.Grow(to.Times, most-n)[:most]
	for ; n < len(keys); n++ {
		record := b[used:]
		var s *source
		var size, header int
		if k.ng {
			s, times[n], size = k.enhanced(record)
			header = enhancedHeaderLen
		} else if len(record) >= pcapHeaderLen {
			s, size, header = &k.interfaces[0], pcapHeaderLen+int(le.Uint32(record[8:])), pcapHeaderLen
			times[n] = int64(le.Uint32(record))*1e9 + int64(le.Uint32(record[4:]))*s.tick
		}
		if size == 0 || size > min(len(record), MaxRecord) {
			break
		}
		both := le.Uint64(record[header-8:]) // the captured length, and that on the wire
		data := record[header:][:uint32(both)]
		if s.link == linkEthernet && len(data) >= portsEnd && le.Uint32(data[12:])&0xffffff == plainIPv4 &&
			be.Uint16(data[ipAt+6:])&fragmentOffset == 0 && be.Uint16(data[ipAt+2:]) >= portsEnd-ipAt {
			keys[n] = dta.FlowKey4(le.Uint64(data[ipAt+12:]), le.Uint32(data[ipAt+20:]), data[ipAt+9])
			be.PutUint32(lengths[4*n:], uint32(be.Uint16(data[ipAt+2:])))
		} else if s.link == linkEthernet && len(data) >= ipAt+ipv6Len+4 && be.Uint16(data[12:]) == etherTypeIPv6 &&
			data[ipAt]>>4 == 6 && dta.HasPorts(data[ipAt+6]) && be.Uint16(data[ipAt+4:]) >= 4 {
			keys[n] = ^crc.Short(crc.Short(^uint32(0), data[ipAt+8:][:dta.MaxFlowLen-1]), data[ipAt+6:][:1])
			be.PutUint32(lengths[4*n:], ipv6Len+uint32(be.Uint16(data[ipAt+4:])))
		} else {
			var p Packet
			if f.set(s.link, data, int(both>>32)); f.Packet(&p) != WholeFlow {
				break
			}
			keys[n] = p.Key()
			be.PutUint32(lengths[4*n:], uint32(p.Length))
		}
		used += size
	}
	*to = Flows{keys[:n], lengths[:4*n], times[:n]}
	return used
}

// Guess returns the first place after the start of b where a record seems to begin, or else the length of b.
func (k *Bulk) Guess(b []byte) int {
	for at := 1; at < len(b); at++ {
		if k.ng {
			if _, _, size := k.enhanced(b[at:]); size > 0 {
				return at
			}
		} else if seemsPcap(b[at:]) {
			return at
		}
	}
	return len(b)
}

// seemsPcap reports whether b starts with some records of likely lengths, which are close in time.
func seemsPcap(b []byte) bool {
	const records, shortest, longest, hour = 3, 20, 1 << 18, 3600
	rest := b
	for range records {
		if len(rest) < pcapHeaderLen {
			return false
		}
		captured, length := le.Uint32(rest[8:]), le.Uint32(rest[12:])
		if captured < shortest || captured > length || length > longest || le.Uint32(rest)-le.Uint32(b)+hour > 2*hour {
			return false
		}
		rest = skip(rest, pcapHeaderLen+int(captured))
	}
	return true
}
