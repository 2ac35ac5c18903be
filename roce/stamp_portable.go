package roce

import (
	"math/bits"
	"unsafe"

	"github.com/rocegen/rocegen/internal/crc"
)

// The portable kernel. It writes through raw pointers, as the bounds checks
// would cost as much as the stores; Stamp has checked the whole batch.

func load64(p unsafe.Pointer, at int) uint64     { return le.Uint64((*[8]byte)(unsafe.Add(p, at))[:]) }
func store64(p unsafe.Pointer, at int, v uint64) { le.PutUint64((*[8]byte)(unsafe.Add(p, at))[:], v) }
func store32(p unsafe.Pointer, at int, v uint32) { le.PutUint32((*[4]byte)(unsafe.Add(p, at))[:], v) }

// stampPortable writes frames whose PSNs differ in the low byte only.
func (t *Template) stampPortable(dst []byte, stride int, records []byte, psn PSN) {
	s, header, n := t.shares, t.header, len(records)/t.recSize
	frames, recs := unsafe.Pointer(&dst[0]), unsafe.Pointer(&records[0])
	psnAt, icrcAt, recSize := t.psnAt, t.icrcAt, t.recSize
	lastAt, lastMask := 8*(s.bodyWords-1), s.masks[s.bodyWords]
	upper := t.upperICRC(psn)
	for i := range n {
		frame, record := unsafe.Add(frames, i*stride), unsafe.Add(recs, i*recSize)
		*(*[templateLen]byte)(frame) = header
		addr, last := load64(record, 0), load64(record, RecordBody+lastAt)&lastMask
		store32(frame, psnAt, bits.ReverseBytes32(uint32(psn)))
		store64(frame, psnAt+4, addr)
		if lastAt > 0 {
			// The earlier words reach the end as a state XORed onto the last one.
			var state uint32
			for at := 0; at < lastAt; at += 8 {
				word := load64(record, RecordBody+at)
				store64(frame, t.bodyAt+at, word)
				state = crc.Slicing[0].Of(uint32(word)^state) ^ crc.Slicing[1].Of(uint32(word>>32))
			}
			store64(frame, t.bodyAt+lastAt, last)
			last ^= uint64(state)
		} else {
			store64(frame, t.bodyAt, last)
		}
		store32(frame, icrcAt, upper^s.psn[0][uint8(psn)]^
			s.addr[0].Of(uint32(addr))^s.addr[1].Of(uint32(addr>>32))^
			s.last[0].Of(uint32(last))^s.last[1].Of(uint32(last>>32)))
		psn++
	}
}
