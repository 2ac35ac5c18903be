package dta

import (
	"bytes"
	"math"
	"unsafe"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// A Key-Write slot is the key's checksum, little-endian, then the data as it was
// reported, and zeros up to a power of two. A report writes one slot for each copy.
const checksumLen = 4

// MaxData is the length of the longest data of any report.
const MaxData = maxSlotLen - checksumLen

// KeyWriteSizes lists the lengths of Key-Write data that DTA's switch knows.
var KeyWriteSizes = []int{4, 12, 28}

type keyWriteKind struct{}

func init() { define(KeyWrite, &keyWriteKind{}) }

func (*keyWriteKind) traits() Traits {
	return Traits{
		Name: "keywrite", Port: 1337, Redundancy: 2, ReportsRedundancy: true,
		DefaultSize: 4, MaxSize: MaxData, SwitchSizes: KeyWriteSizes,
	}
}

func (*keyWriteKind) geometry() geometry { return geometry{slotLen: checksumLen} }

func (*keyWriteKind) newWriter(t Target, q *rc.Requester) Writer {
	return &keyedWriter{target: t, queue: q, shape: writeShape(t.SlotLen()), fill: fillKeyWrites}
}

func (*keyWriteKind) cost(t *Target, _ roce.MTU) (frames, bytes float64) { return costOfCopies(t) }

func (*keyWriteKind) place(h Hash, key uint32, n int) uint32 {
	return h.place(key, firstCopy(Checksum(key)), n)
}

func (*keyWriteKind) query(mem []byte, l *Layout, q *Query, a *Answer) {
	a.Data, a.Found = QueryKeyWrite(mem, l, a.Key, q)
	if len(a.Data) == valueLen {
		a.Value = uint64(be.Uint32(a.Data))
	}
}

// sample gives report i the number i as 4 big-endian bytes, repeated.
func (*keyWriteKind) sample(l *Layout, data []byte, first, _ uint64) {
	repeatBigEndian(data, l.Width(), uint32(first), 1)
}

func fillKeyWrites(records []byte, t *Target, copies int, keys []uint32, data []byte) {
	size := t.Width()
	recordLen := writeShape(t.SlotLen()).RecordLen()
	done := 0
	if size == 4 {
		vector := t.keyed(copies)
		done = vector.KeyWrites(records, keys, data)
	}
	for ; done < len(keys); done += placeBatch {
		var buffer [placeBatch]placed
		batch := buffer[:min(len(keys)-done, placeBatch)]
		hashKeyWrites(batch, keys[done:], data[done*size:], size)
		placeCopies(records[done*copies*recordLen:], recordLen, t, copies, batch)
	}
	for at := 8; at < t.SlotLen(); {
		at += fillRest(records, recordLen, copies, data[:len(keys)*size], size, at, t.SlotLen())
	}
}

// piece is how a word of a slot comes from data of at least 8 bytes: a load that stays
// within the data, shifted so that zeros follow that.
type piece struct {
	from  int
	shift uint8
	mask  uint64
}

// pieceAt returns the piece at an offset of the slot.
func pieceAt(at, size int) piece {
	want := at - checksumLen
	if want >= size {
		return piece{}
	}
	from := min(want, size-8)
	return piece{from, uint8(8 * (want - from)), math.MaxUint64}
}

func (p *piece) of(data unsafe.Pointer) uint64 {
	return le.Uint64((*[8]byte)(unsafe.Add(data, p.from))[:]) >> (p.shift & 63) & p.mask
}

// fillRest writes one or three words of every slot from an offset on, and returns their length.
func fillRest(records []byte, recordLen, copies int, data []byte, size, at, slotLen int) (length int) {
	// The loops trust this bound; checks of their own would double their cost.
	to := unsafe.Pointer(&records[stamp.RecordBody+at : len(data)/size*copies*recordLen][0])
	pieces := [3]piece{pieceAt(at, size), pieceAt(at+8, size), pieceAt(at+16, size)}
	if slotLen-at < 24 {
		fillOneWord(to, recordLen, copies, data, size, &pieces[0])
		return 8
	}
	fillThreeWords(to, recordLen, copies, data, size, &pieces)
	return 24
}

//go:noinline
func fillOneWord(records unsafe.Pointer, recordLen, copies int, data []byte, size int, p *piece) {
	to := 0
	for from := 0; from < len(data); from += size {
		word := p.of(unsafe.Pointer(&data[from]))
		for range copies {
			le.PutUint64((*[8]byte)(unsafe.Add(records, to))[:], word)
			to += recordLen
		}
	}
}

//go:noinline
func fillThreeWords(records unsafe.Pointer, recordLen, copies int, data []byte, size int, p *[3]piece) {
	to := 0
	for from := 0; from < len(data); from += size {
		report := unsafe.Pointer(&data[from])
		a, b, c := p[0].of(report), p[1].of(report), p[2].of(report)
		for range copies {
			words := (*[24]byte)(unsafe.Add(records, to))
			le.PutUint64(words[:], a)
			le.PutUint64(words[8:], b)
			le.PutUint64(words[16:], c)
			to += recordLen
		}
	}
}

//go:noinline
func hashKeyWrites(batch []placed, keys []uint32, data []byte, size int) {
	at := 0
	for i, key := range keys[:len(batch)] {
		p := &batch[i]
		checksum := Checksum(key)
		value := le.Uint32(data[at : at+4 : at+4])
		p.key = key
		p.first = firstCopy(checksum)
		p.word = uint64(checksum) | uint64(value)<<32
		at += size
	}
}

// QueryKeyWrite returns the most frequent data among the key's copies whose
// checksum matches; of equally frequent ones, that of the lowest copy.
func QueryKeyWrite(mem []byte, l *Layout, key uint32, q *Query) (data []byte, found bool) {
	var slots [MaxRedundancy]slotCopy
	var matches [MaxRedundancy][]byte
	count := 0
	checksum := Checksum(key)
	first := firstCopy(checksum)
	for n := 0; n < q.Redundancy || count == 0 && n < q.MostRedundancy; n++ {
		slot := slots[n].read(mem, l, q.Seqlocks, l.Hash.place(key, first, n))
		if le.Uint32(slot) == checksum && (checksum != 0 || !allZero(slot)) {
			matches[count] = slot[checksumLen:][:l.Width()]
			count++
		}
	}
	if count == 0 {
		return nil, false
	}
	best := 0
	winner := 0
	for i := 0; count-i > best; i++ {
		votes := 1
		for _, other := range matches[i+1 : count] {
			if bytes.Equal(other, matches[i]) {
				votes++
			}
		}
		if votes > best {
			winner = i
			best = votes
		}
	}
	return append(q.Room[:0], matches[winner]...), true
}

func allZero(b []byte) bool { return len(bytes.TrimLeft(b, "\x00")) == 0 }
