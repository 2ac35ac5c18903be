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
	mask, lastAt := s.products.Masks[s.bodyWords], 8*(s.bodyWords-1)
	if lastAt == 0 {
		wordShares(icrcs, s.last, recs)
	} else {
		bodyShares(icrcs, s.last, unsafe.Add(recs, RecordBody), f.RecordLen, lastAt, mask)
	}
	putFrames(icrcs, frames, stride, f, bits.ReverseBytes32(uint32(psn)), recs, lastAt, mask)
	for at := 0; at < lastAt; at += 8 {
		putWords(unsafe.Add(frames, f.BodyAt+at), stride, unsafe.Add(recs, RecordBody+at), f.RecordLen, n)
	}
}

// addressShares starts each ICRC with the shares of PSN and address. The upper
// half of the address seldom changes, so its share is kept.
func addressShares(icrcs, psnShares []uint32, table *crc.Table64, records unsafe.Pointer, recordLen int, constant uint32) {
	upper, kept, at := uint32(0), constant, 0
	for i, psnShare := range psnShares[:len(icrcs)] {
		record := unsafe.Add(records, at)
		if now := load32(record, 0); now != upper {
			upper, kept = now, constant^table[0].Of(now)
		}
		icrcs[i], at = kept^psnShare^share(&table[1], unsafe.Add(record, 4)), at+recordLen
	}
}

// wordShares adds the shares of bodies of one word. The copies of a report have
// the same body, so its share is kept too.
func wordShares(icrcs []uint32, table *crc.Table64, records unsafe.Pointer) {
	var last uint64
	var kept uint32
	for i := range icrcs {
		body := unsafe.Add(records, 16*i+RecordBody)
		if word := load64(body, 0); word != last {
			last, kept = word, share(&table[0], body)^share(&table[1], unsafe.Add(body, 4))
		}
		icrcs[i] ^= kept
	}
}

// bodyShares adds the shares of longer bodies. The earlier words reach the end as
// a state that is XORed onto the last one.
func bodyShares(icrcs []uint32, table *crc.Table64, bodies unsafe.Pointer, recordLen, lastAt int, mask uint64) {
	var states [portableBatch]uint32
	for at := 0; at < lastAt; at += 8 {
		foldWords(states[:len(icrcs)], unsafe.Add(bodies, at), recordLen)
	}
	for i, state := range states[:len(icrcs)] {
		last := load64(bodies, lastAt)&mask ^ uint64(state)
		icrcs[i], lastAt = icrcs[i]^table[0].Of(uint32(last))^table[1].Of(uint32(last>>32)), lastAt+recordLen
	}
}

//go:noinline
func foldWords(states []uint32, words unsafe.Pointer, recordLen int) {
	table, at := &crc.Slicing, 0
	for i, state := range states {
		states[i], at = table[0].Of(load32(words, at)^state)^share(&table[1], unsafe.Add(words, at+4)), at+recordLen
	}
}

// putFrames writes all but the earlier words of each body. The PSN's low byte is
// the top one here.
//
//go:noinline
func putFrames(icrcs []uint32, frames unsafe.Pointer, stride int, f *kernel.Frame, psn uint32, records unsafe.Pointer, lastAt int, mask uint64) {
	// Copies of 16 bytes compile to one move each; a longer one would be a call.
	type pieces [kernel.HeaderLen / 16][16]byte
	from, frameAt, recordAt := (*pieces)(unsafe.Pointer(&f.Header)), 0, 0
	for _, icrc := range icrcs {
		frame, record := unsafe.Add(frames, frameAt), unsafe.Add(records, recordAt)
		to := (*pieces)(frame)
		to[0] = from[0]
		to[1] = from[1]
		to[2] = from[2]
		to[3] = from[3]
		to[4] = from[4]
		to[5] = from[5]
		patch := unsafe.Add(frame, f.PSNAt)
		store32(patch, 0, psn)
		store64(patch, addrOffset-psnOffset, load64(record, 0))
		store64(frame, f.BodyAt+lastAt, load64(record, RecordBody+lastAt)&mask)
		store32(frame, f.ICRCAt, icrc)
		frameAt, recordAt, psn = frameAt+stride, recordAt+f.RecordLen, psn+1<<24
	}
}

//go:noinline
func putWords(to unsafe.Pointer, stride int, from unsafe.Pointer, recordLen, n int) {
	for toAt, fromAt, end := 0, 0, n*stride; toAt < end; toAt, fromAt = toAt+stride, fromAt+recordLen {
		store64(to, toAt, load64(from, fromAt))
	}
}
