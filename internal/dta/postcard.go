package dta

import (
	"bytes"
	"hash/crc32"
	"math/bits"

	"github.com/rocegen/rocegen/internal/crc"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// A Postcarding slot holds a flow's five hops, big-endian, each XORed with a
// mask that depends on hop and key. A missing hop is a raw 0. The postcards of a
// flow gather in a row of a cache, and go out as one WRITE a copy when the row is
// complete or another flow needs it.
const (
	pathLen     = Hops * valueLen
	pathSlotLen = 32

	// DefaultMaxValue is the highest value that a sender takes, and that a query takes for genuine.
	DefaultMaxValue = 1 << 18
)

type postcardKind struct{}

func init() { define(Postcard, &postcardKind{}) }

func (*postcardKind) traits() Traits {
	return Traits{Name: "postcard", Port: 1336, Redundancy: 1, Paths: true}
}

func (*postcardKind) geometry() geometry {
	return geometry{slotLen: pathSlotLen, unwritten: pathSlotLen - pathLen, width: valueLen}
}

func (*postcardKind) cost(t *Target, _ roce.MTU) (frames, bytes float64) { return costOfCopies(t) }

func (*postcardKind) place(_ Hash, key uint32, n int) uint32 {
	_, _, c := hashPath(key)
	return pathCopies.place(key, uint32(c>>32), n)
}

func (*postcardKind) query(mem []byte, l *Layout, q *Query, a *Answer) {
	var path Path
	path, a.Found = QueryPostcard(mem, l, a.Key, q)
	a.Hops = path.Values
	a.HasHop = path.Present
}

// sample counts from 1 to DefaultMaxValue, and then from 1 again.
func (*postcardKind) sample(_ *Layout, data []byte, first, _ uint64) {
	into := first % DefaultMaxValue
	wrapAt := min(len(data), int(DefaultMaxValue-into)*valueLen)
	countBigEndian(data[:wrapAt], uint32(into)+1, 1)
	countBigEndian(data[wrapAt:], 1, 1)
}

// pathCopies places a path's further copies, whatever the store's scheme. The switch
// writes none, and under HashDTA copy n of flow k would lie on copy 0 of flow k XOR n.
const pathCopies = HashIndependent

// The generator polynomials of the masks, by hop.
var maskPolynomials = [Hops]uint32{0x1e12a701, 0x65b96595, 0x49cf878b, 0x36518f0d, 0x7a40a909}

// pathTables tabulates the five masks and the hash, as all six CRCs are affine.
var pathTables = func() (tables simd.PathTables) {
	var columns [Hops + 1]*crc.Table32
	for i := range columns {
		table := crc32.IEEETable
		order := func(v uint32) uint32 { return v }
		if i < Hops {
			table = crc32.MakeTable(bits.Reverse32(maskPolynomials[i]))
			order = bits.ReverseBytes32
		}
		columns[i] = crc.NewTable32(func(key uint32) uint32 {
			return order(crc32.Checksum(be.AppendUint32(nil, key), table))
		})
	}
	for row := range tables {
		for v := range tables[row] {
			pair := func(i int) uint64 { return uint64(columns[i][row][v]) | uint64(columns[i+1][row][v])<<32 }
			tables[row][v] = [4]uint64{pair(0), pair(2), pair(4)}
		}
	}
	return tables
}()

func hashPath(key uint32) (a, b, c uint64) {
	w := &pathTables[0][uint8(key)]
	x := &pathTables[1][uint8(key>>8)]
	y := &pathTables[2][uint8(key>>16)]
	z := &pathTables[3][key>>24]
	return w[0] ^ x[0] ^ y[0] ^ z[0], w[1] ^ x[1] ^ y[1] ^ z[1], w[2] ^ x[2] ^ y[2] ^ z[2]
}

// PathHashes returns the hash of a flow's copy 0, which also picks its cache row,
// and the mask of each hop.
func PathHashes(key uint32) (first uint32, masks [Hops]uint32) {
	a, b, c := hashPath(key)
	for hop, mask := range [Hops]uint64{a, a >> 32, b, b >> 32, c} {
		masks[hop] = bits.ReverseBytes32(uint32(mask))
	}
	return uint32(c >> 32), masks
}

type postcardWriter struct {
	PathCache
	target Target
	queue  *rc.Requester
}

func (*postcardKind) newWriter(t Target, q *rc.Requester) Writer {
	w := &postcardWriter{PathCache: *NewPathCache(t.Caching), target: t, queue: q}
	w.leave = w.post
	return w
}

// PathsOf returns the counts of a writer, which are 0 unless it writes paths.
func PathsOf(w Writer) PathCounts {
	if postcards, ok := w.(*postcardWriter); ok {
		return postcards.PathCounts
	}
	return PathCounts{}
}

var pathShape = writeShape(pathLen)

func (w *postcardWriter) Write(r *Reports) {
	copies := w.target.copiesOf(r)
	for i := 0; i < r.Len(); {
		// Whole paths in order would only pass through an empty cache.
		if w.used == 0 && !r.Immediate {
			if n := min(r.WholePaths(i), rc.MostWorkRequests(pathShape)/copies); n > 0 {
				records := w.queue.Reserve(pathShape, n*copies)
				fillPaths(records, &w.target, copies, r.Keys[i:i+n*Hops], r.Data[i*valueLen:])
				w.Whole += uint64(n)
				i += n * Hops
				continue
			}
		}
		if w.gather(r.Keys[i], r.Hops[i]-1, [valueLen]byte(r.Data[i*valueLen:]), copies) && r.Immediate {
			w.queue.Signal(r.Keys[i])
		}
		i++
	}
}

// HopsInOrder is the Hops of 256 whole paths, as many as a writer takes at once. Nobody may change it.
var HopsInOrder = bytes.Repeat([]byte{1, 2, 3, 4, Hops}, rc.MostWorkRequests(pathShape))

// WholePaths counts the runs of hops 1 to 5 of one key that the reports start with from an index on, up to 256.
func (r *Reports) WholePaths(from int) (n int) {
	if r.Paths > 0 && from%Hops == 0 {
		return min(r.Paths-from/Hops, len(HopsInOrder)/Hops)
	}
	keys, hops := r.Keys[from:], r.Hops[min(from, len(r.Hops)):]
	hops = hops[:min(len(hops), len(HopsInOrder))]
	for n = simd.WholePaths(keys[:len(hops)]); n+Hops <= len(hops); n += Hops {
		k := (*[Hops]uint32)(keys[n:])
		if (k[1]^k[0])|(k[2]^k[0])|(k[3]^k[0])|(k[4]^k[0]) != 0 {
			break
		}
	}
	if !bytes.Equal(hops[:n], HopsInOrder[:n]) {
		for n = 0; hops[n] == HopsInOrder[n]; {
			n++
		}
	}
	return n / Hops
}

// fillPaths writes the records of whole paths; keys has five entries for each.
func fillPaths(records []byte, t *Target, copies int, keys []uint32, values []byte) {
	const recordLen = 32
	base := t.Addr
	mask := uint32(t.Slots - 1)
	stride := copies * recordLen
	if !simd.Paths(&pathTables, records, stride, keys, values, base, mask) {
		for i := range len(keys) / Hops {
			a, b, c := hashPath(keys[i*Hops])
			path := (*[pathLen]byte)(values[i*pathLen:])
			record := (*[recordLen]byte)(records[i*stride:])
			be.PutUint64(record[:], base+c>>32&uint64(mask)*pathSlotLen)
			le.PutUint64(record[8:], a^le.Uint64(path[:]))
			le.PutUint64(record[16:], b^le.Uint64(path[8:]))
			le.PutUint64(record[24:], c^uint64(le.Uint32(path[16:])))
		}
	}
	// The hash of copy 0 lies in the spare bytes of its record.
	for n := 1; n < copies; n++ {
		for i := range len(keys) / Hops {
			first := records[i*stride:][:recordLen]
			record := records[i*stride+n*recordLen:]
			copy(record, first)
			hash := pathCopies.place(keys[i*Hops], le.Uint32(first[recordLen-4:]), n)
			be.PutUint64(record, base+uint64(hash&mask)*pathSlotLen)
		}
	}
}

func (w *postcardWriter) post(r *row) {
	records := w.queue.Reserve(pathShape, int(r.copies))
	keys := [Hops]uint32{r.key}
	fillPaths(records, &w.target, int(r.copies), keys[:], r.values[:])
	for ; len(records) > 0; records = records[pathShape.RecordLen():] {
		for hop := range Hops {
			if r.present&(1<<hop) == 0 {
				le.PutUint32(records[stamp.RecordBody+hop*valueLen:], 0)
			}
		}
	}
}

// Path is what a Postcarding query finds.
type Path struct {
	Values  [Hops]uint32
	Present [Hops]bool
}

// QueryPostcard returns the flow's path from the copy that has the most hops,
// among those in which every value is at most q.MaxValue. Another flow's slot
// unmasks to values that are almost never all in range.
func QueryPostcard(mem []byte, l *Layout, key uint32, q *Query) (best Path, found bool) {
	first, masks := PathHashes(key)
	most := 0
	for n := 0; n < q.Redundancy || most == 0 && n < q.MostRedundancy; n++ {
		var path Path
		var room slotCopy
		slot := room.read(mem, l, q.Seqlocks, pathCopies.place(key, first, n))
		hops := 0
		for hop, mask := range masks {
			raw := be.Uint32(slot[hop*valueLen:])
			if raw == 0 {
				continue
			}
			if raw^mask > q.MaxValue {
				hops = 0
				break
			}
			path.Values[hop] = raw ^ mask
			path.Present[hop] = true
			hops++
		}
		if hops > most {
			best = path
			most = hops
		}
	}
	return best, most > 0
}
