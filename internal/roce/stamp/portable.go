package stamp

import (
	"math/bits"
	"unsafe"

	"github.com/rocegen/rocegen/internal/crc"
	"github.com/rocegen/rocegen/internal/kernel"
	"github.com/rocegen/rocegen/roce"
)

// The portable kernel. It writes through raw pointers, as the bounds checks
// would cost as much as the stores; Stamp has checked the whole batch. It makes
// several short passes, since one long one would run out of registers.

func load32(p unsafe.Pointer, at int) uint32     { return le.Uint32((*[4]byte)(unsafe.Add(p, at))[:]) }
func load64(p unsafe.Pointer, at int) uint64     { return le.Uint64((*[8]byte)(unsafe.Add(p, at))[:]) }
func store64(p unsafe.Pointer, at int, v uint64) { le.PutUint64((*[8]byte)(unsafe.Add(p, at))[:], v) }
func store32(p unsafe.Pointer, at int, v uint32) { le.PutUint32((*[4]byte)(unsafe.Add(p, at))[:], v) }

// share applies a table to the four bytes at p.
func share(t *crc.Table32, p unsafe.Pointer) uint32 {
	b := (*[4]byte)(p)
	return t[0][b[0]] ^ t[1][b[1]] ^ t[2][b[2]] ^ t[3][b[3]]
}

// stampPortable writes n frames whose PSNs differ in the low byte only.
func (t *Template) stampPortable(dst []byte, stride int, records []byte, n int, psn roce.PSN) {
	for i := 0; i < n; i += portableBatch {
		t.stampFew(dst[i*stride:], stride, records[i*t.frame.RecordLen:], min(n-i, portableBatch), psn+roce.PSN(i))
	}
}

// portableBatch keeps the frames of all passes in the first-level cache.
const portableBatch = 64

func (t *Template) stampFew(dst []byte, stride int, records []byte, n int, psn roce.PSN) {
	var buffer [portableBatch]uint32
	f, s, icrcs := &t.frame, t.shares, buffer[:n]
	frames, recs := unsafe.Pointer(&dst[0]), unsafe.Pointer(&records[0])
	addressShares(icrcs, s.psn[0][uint8(psn):], s.addr, recs, f.RecordLen, t.upperICRC(psn))
	mask := s.products.Masks[s.bodyWords]
	putHeaders(frames, stride, &f.Header, n)
	bodies, lastAt := unsafe.Add(recs, RecordBody), 8*(s.bodyWords-1)
	if lastAt == 0 {
		wordShares(icrcs, s.last, bodies, f.RecordLen, mask)
	} else {
		foldBodies(icrcs, s.last, unsafe.Add(frames, f.BodyAt), stride, bodies, f.RecordLen, lastAt, mask)
	}
	putAddresses(unsafe.Add(frames, f.PSNAt), stride, bits.ReverseBytes32(uint32(psn)), recs, f.RecordLen, n)
	putEnds(icrcs, unsafe.Add(frames, f.BodyAt+lastAt), stride, f.ICRCAt-f.BodyAt-lastAt, unsafe.Add(bodies, lastAt), f.RecordLen, mask)
}

// addressShares starts each ICRC with the shares of PSN and address. The upper
// half of the address seldom changes, so its share is kept.
func addressShares(icrcs, psnShares []uint32, table *crc.Table64, records unsafe.Pointer, recordLen int, constant uint32) {
	upper, kept := uint32(0), constant
	for i, psnShare := range psnShares[:len(icrcs)] {
		record := unsafe.Add(records, i*recordLen)
		if now := load32(record, 0); now != upper {
			upper, kept = now, constant^table[0].Of(now)
		}
		icrcs[i] = kept ^ psnShare ^ share(&table[1], unsafe.Add(record, 4))
	}
}

// wordShares adds the shares of bodies of one word. The copies of a report have
// the same body, so its share is kept too.
func wordShares(icrcs []uint32, table *crc.Table64, bodies unsafe.Pointer, recordLen int, mask uint64) {
	var last uint64
	var kept uint32
	for i := range icrcs {
		if word := load64(bodies, i*recordLen) & mask; word != last {
			last, kept = word, table[0].Of(uint32(word))^table[1].Of(uint32(word>>32))
		}
		icrcs[i] ^= kept
	}
}

//go:noinline
func putHeaders(frames unsafe.Pointer, stride int, header *[kernel.HeaderLen]byte, n int) {
	// Copies of 16 bytes compile to one move each; a longer one would be a call.
	type pieces [kernel.HeaderLen / 16][16]byte
	from := (*pieces)(unsafe.Pointer(header))
	for at, end := 0, n*stride; at < end; at += stride {
		to := (*pieces)(unsafe.Add(frames, at))
		to[0] = from[0]
		to[1] = from[1]
		to[2] = from[2]
		to[3] = from[3]
		to[4] = from[4]
		to[5] = from[5]
	}
}

// putAddresses writes the PSN, whose low byte is the top one here, and the address.
//
//go:noinline
func putAddresses(to unsafe.Pointer, stride int, psn uint32, records unsafe.Pointer, recordLen, n int) {
	for at, from, end := 0, 0, n*stride; at < end; at, from, psn = at+stride, from+recordLen, psn+1<<24 {
		store32(to, at, psn)
		store64(to, at+4, load64(records, from))
	}
}

// foldBodies copies all but the last word of longer bodies and adds their shares.
// The earlier words reach the end as a state that is XORed onto the last one.
func foldBodies(icrcs []uint32, table *crc.Table64, to unsafe.Pointer, stride int, bodies unsafe.Pointer, recordLen, lastAt int, mask uint64) {
	for i := range icrcs {
		frame, body := unsafe.Add(to, i*stride), unsafe.Add(bodies, i*recordLen)
		var state uint32
		for at := 0; at < lastAt; at += 8 {
			store64(frame, at, load64(body, at))
			state = crc.Slicing[0].Of(load32(body, at)^state) ^ share(&crc.Slicing[1], unsafe.Add(body, at+4))
		}
		last := load64(body, lastAt)&mask ^ uint64(state)
		icrcs[i] ^= table[0].Of(uint32(last)) ^ table[1].Of(uint32(last>>32))
	}
}

// putEnds writes the last word of each body, and the ICRC.
//
//go:noinline
func putEnds(icrcs []uint32, to unsafe.Pointer, stride, icrcAt int, words unsafe.Pointer, recordLen int, mask uint64) {
	for i, icrc := range icrcs {
		end := unsafe.Add(to, i*stride)
		store64(end, 0, load64(words, i*recordLen)&mask)
		store32(end, icrcAt, icrc)
	}
}
