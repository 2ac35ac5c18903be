package stamp

import (
	"math/bits"
	"unsafe"

	"github.com/rocegen/rocegen/internal/crc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

// This file stamps frames in portable Go. It writes through raw pointers, because bounds checks would cost as much as
// the stores, and Stamp has checked the whole batch.

func load32(p unsafe.Pointer, at int) uint32     { return le.Uint32((*[4]byte)(unsafe.Add(p, at))[:]) }
func load64(p unsafe.Pointer, at int) uint64     { return le.Uint64((*[8]byte)(unsafe.Add(p, at))[:]) }
func store64(p unsafe.Pointer, at int, v uint64) { le.PutUint64((*[8]byte)(unsafe.Add(p, at))[:], v) }
func store32(p unsafe.Pointer, at int, v uint32) { le.PutUint32((*[4]byte)(unsafe.Add(p, at))[:], v) }

// share applies a table to the four bytes at p.
func share(t *crc.Table32, p unsafe.Pointer) uint32 {
	b := (*[4]byte)(p)
	return t[0][b[0]] ^ t[1][b[1]] ^ t[2][b[2]] ^ t[3][b[3]]
}

// stampPortable writes n frames whose PSNs differ in the low byte only. It makes
// one pass for each word of the body, so that one table at a time is in the cache.
func (t *Template) stampPortable(dst []byte, stride int, records []byte, n int, psn roce.PSN) {
	const few = 64 // frames that stay in the first-level cache between passes
	for i := 0; i < n; i += few {
		frames := unsafe.Pointer(&dst[i*stride])
		from := unsafe.Pointer(&records[i*t.frame.RecordLen])
		count := min(n-i, few)
		t.stampFirstWord(frames, stride, from, count, psn+roce.PSN(i))
		for word := 1; word <= len(t.shares.rest); word++ {
			at := t.frame.BodyAt + 8*word
			table := &t.shares.rest[word-1]
			mask := t.shares.products.Masks[1+word]
			words := unsafe.Add(from, RecordBody+8*word)
			addWord(table, mask, unsafe.Add(frames, at), stride, t.frame.ICRCAt-at, words, t.frame.RecordLen, count)
		}
	}
}

// stampFirstWord writes frames as if their bodies were zero after the first word.
// The upper half of the address seldom changes, and the copies of a report have
// the same body, so the shares of both are kept from frame to frame.
func (t *Template) stampFirstWord(frames unsafe.Pointer, stride int, records unsafe.Pointer, n int, psn roce.PSN) {
	// Halves of a local copy compile to plain moves; the whole would be a call.
	type half [simd.HeaderLen / 2]byte
	front := half(t.frame.Header[:])
	back := half(t.frame.Header[len(half{}):])
	s := t.shares
	constant := t.upperICRC(psn)
	// As one struct these stay on the stack, and leave the registers to the loop.
	kept := struct {
		word                   uint64
		upper, upperICRC, icrc uint32
		stride, end            int
	}{upperICRC: constant, icrc: constant, stride: stride, end: n * t.frame.RecordLen}
	psnWord := bits.ReverseBytes32(uint32(psn))
	for from, to := 0, 0; from < kept.end; from, to = from+t.frame.RecordLen, to+kept.stride {
		record := unsafe.Add(records, from)
		frame := unsafe.Add(frames, to)
		if upper := load32(record, 0); upper != kept.upper {
			change := s.addr[0].Of(upper ^ kept.upper)
			kept.upper = upper
			kept.upperICRC ^= change
			kept.icrc ^= change
		}
		word := load64(record, RecordBody)
		if word != kept.word {
			kept.word = word
			kept.icrc = kept.upperICRC ^ share(&s.first[0], unsafe.Add(record, RecordBody)) ^
				share(&s.first[1], unsafe.Add(record, RecordBody+4))
		}
		*(*half)(frame) = front
		*(*half)(unsafe.Add(frame, len(half{}))) = back
		store32(frame, t.frame.PSNAt, psnWord)
		*(*[8]byte)(unsafe.Add(frame, t.frame.PSNAt+addrOffset-psnOffset)) = *(*[8]byte)(record)
		store64(frame, t.frame.BodyAt, word&s.products.Masks[1])
		store32(frame, t.frame.ICRCAt, kept.icrc^s.psn[0][psnWord>>24]^share(&s.addr[1], unsafe.Add(record, 4)))
		psnWord += 1 << 24 // the PSN's low byte is the word's highest
	}
}

// addWord copies one more word of each body, and adds its share to the ICRC, which
// lies icrcAt bytes further on. A last word that is short reaches into the ICRC.
func addWord(
	table *crc.Table64, mask uint64, frames unsafe.Pointer, stride, icrcAt int, words unsafe.Pointer, recordLen, n int,
) {
	end := n * stride
	for from, to := 0, 0; to < end; from, to = from+recordLen, to+stride {
		word := unsafe.Add(words, from)
		place := unsafe.Add(frames, to)
		icrc := load32(place, icrcAt) ^ share(&table[0], word) ^ share(&table[1], unsafe.Add(word, 4))
		store64(place, 0, load64(word, 0)&mask)
		store32(place, icrcAt, icrc)
	}
}

// addImmediates gives n frames their immediate data, and adds its share to their ICRCs.
func (t *Template) addImmediates(dst []byte, stride int, records []byte, n int) {
	table := t.shares.immediate
	immediateAt := t.frame.BodyAt - immediateLen
	icrcAt := t.frame.ICRCAt - immediateAt
	recordLen := t.frame.RecordLen
	places := unsafe.Pointer(&dst[immediateAt])
	words := unsafe.Pointer(&records[RecordBody])
	end := n * stride
	for from, to := 0, 0; to < end; from, to = from+recordLen, to+stride {
		word := unsafe.Add(words, from)
		place := unsafe.Add(places, to)
		store32(place, icrcAt, load32(place, icrcAt)^share(table, word))
		store32(place, 0, bits.ReverseBytes32(load32(word, 0)))
	}
}
