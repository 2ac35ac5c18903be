package dta

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// written is a writer with the memory that its frames go to.
type written struct {
	Writer
	Target
	queue *rc.Requester
	mem   []byte
}

func newWritten(t Target) *written {
	q := blindRequester()
	return &written{NewWriter(t, q), t, q, make([]byte, t.Len())}
}

// execute carries out the frames so far, and returns the offset and length of each.
func (w *written) execute() (frames []string) {
	for _, p := range sent(w.queue) {
		if p.Opcode == roce.FetchAdd {
			counter := w.mem[p.Atomic.Addr:]
			le.PutUint64(counter, le.Uint64(counter)+p.Atomic.SwapAdd)
			continue
		}
		copy(w.mem[p.RETH.Addr:][:len(p.Payload)], p.Payload)
		frames = append(frames, fmt.Sprint(p.RETH.Addr, "+", len(p.Payload)))
	}
	return frames
}

func (w *written) report(key uint32, hop uint8, data []byte) {
	w.Write(&Reports{Keys: []uint32{key}, Hops: []uint8{hop}, Data: data, Width: len(data)})
}

func word(v uint32) []byte { return be.AppendUint32(nil, v) }

func TestIndependentHashVectors(t *testing.T) {
	for key, want := range map[uint32]string{
		0x00000000: "[c622f71d 92ca2f0e 3cd6e3f3 1b147dcc 4c081dbf 487981ab db408c9d 78bc1b8f]",
		0x00000001: "[fb42dead 96a0f96b 12bc8390 971e9964 79adc7e7 591c8dd8 cd6587c9 f8ed16a2]",
		0xdeadbeef: "[5f10b818 d3ce9097 62117ced f2c80841 a4884171 b7b3b8b0 bdfb86ef b7c42e71]",
	} {
		var hashes []uint32
		for n := range MaxRedundancy {
			hashes = append(hashes, HashIndependent.Of(key, n))
		}
		if got := fmt.Sprintf("%08x", hashes); got != want {
			t.Errorf("key %08x: %s, want %s", key, got, want)
		}
	}
}

// With sequential keys too, a second copy must save keys that one would lose.
func TestIndependentCopiesOfSequentialKeys(t *testing.T) {
	const slots, keys = 1 << 16, 1 << 15
	pairs := map[uint32]bool{}
	for key := range uint32(keys) {
		pairs[(HashIndependent.Of(key, 0)^HashIndependent.Of(key, 1))%slots] = true
	}
	if share := float64(len(pairs)) / slots; share < 0.38 || share > 0.41 { // 1 - e^-0.5
		t.Errorf("the distances between two copies take %.3f of all values", share)
	}
}

func TestWritersAgreeWithTheModelInAnyBatches(t *testing.T) {
	const slots = 64
	rapid.Check(t, func(t *rapid.T) {
		target := Target{
			Layout:     Layout{Primitive: Primitive(rapid.IntRange(0, 3).Draw(t, "primitive")), Slots: slots},
			Redundancy: 1,
		}
		target.Hash = Hash(rapid.IntRange(0, 1).Draw(t, "hash"))
		if target.Primitive.Sized() {
			target.Size = 4 * rapid.IntRange(1, target.Primitive.Traits().MaxSize/4).Draw(t, "words")
		}
		target.Batch = 1 << rapid.IntRange(0, 4).Draw(t, "batch")
		if target.Primitive != Postcard {
			target.Redundancy = rapid.IntRange(1, MaxRedundancy).Draw(t, "copies")
		}
		count := rapid.IntRange(1, 700).Draw(t, "count")
		all := Reports{Width: target.Width()}
		var want []byte
		for i := range uint32(count) {
			key := i
			data := bytes.Repeat(word(i), target.Size/4)
			switch target.Primitive {
			case Append:
				key = 0
				data = bytes.Repeat(word(i+1), target.Size/4)
			case KeyIncrement:
				data = be.AppendUint64(nil, 1)
			case Postcard:
				key = i / Hops
				data = word(i + 1)
				all.Hops = append(all.Hops, uint8(i%Hops+1))
			}
			all.Keys = append(all.Keys, key)
			all.Data = append(all.Data, data...)
		}
		switch target.Primitive {
		case KeyWrite:
			want = model.KeyWrite(target.Hash.String(), slots, target.Size, target.Redundancy, count)
		case Append:
			want = model.Entries(slots, target.Size, 1, 0, count)
		case KeyIncrement:
			want = model.KeyIncrement(target.Hash.String(), slots, target.Redundancy, count)
		case Postcard:
			want = model.Postcard(slots, count)
		}
		w := newWritten(target)
		for part := new(Reports); all.Len() > 0; {
			n := rapid.IntRange(1, all.Len()).Draw(t, "part")
			all.Slice(0, n, part)
			all.Slice(n, all.Len()-n, &all)
			w.Write(part)
			if rapid.Bool().Draw(t, "timer") {
				w.Expire()
			}
		}
		w.Flush()
		w.execute()
		if !bytes.Equal(w.mem, want) {
			t.Fatalf("the memory is not the model's:\n%x\n%x", w.mem, want)
		}
	})
}

func TestAppendSplitsAtTheEndAndFlushesOnATimer(t *testing.T) {
	w := newWritten(Target{Layout: Layout{Primitive: Append, Slots: 8}, Batch: 4, Head: 5})
	for v := range uint32(6) {
		w.report(0, 0, word(v+1))
	}
	for _, want := range []string{"[20+12 0+4]", "[]", "[4+8]", "[]"} {
		if got := fmt.Sprint(w.execute()); got != want {
			t.Errorf("frames %s, want %s", got, want)
		}
		w.Expire()
	}
	if got := w.DropEmpty(w.CopySlots(nil, w.mem, 3, 11)); !bytes.Equal(got, model.Append(6, 1, 0, 6)) {
		t.Error(got)
	}
}

func TestAnEntryThatAsksForNoticeEndsALongBatch(t *testing.T) {
	w := newWritten(Target{Layout: Layout{Primitive: Append, Size: 32, Slots: 8}, Batch: 4})
	w.Write(&Reports{Keys: []uint32{7, 7}, Data: make([]byte, 64), Width: 32})
	w.Write(&Reports{Keys: []uint32{7}, Data: make([]byte, 32), Width: 32, Immediate: true})
	got := sent(w.queue)
	if len(got) != 1 || got[0].Opcode != roce.WriteOnlyImmediate || got[0].Immediate != 7 || len(got[0].Payload) != 96 {
		t.Errorf("%+v", got)
	}
}

func TestPostcardsAvoidTheSwitchesFaults(t *testing.T) {
	w := newWritten(Target{Layout: Layout{Primitive: Postcard, Slots: 2 * DefaultCacheRows}, Redundancy: 1})
	rival := uint32(1) // it shares the cache row of key 0, but not its slot
	for model.PathSlot(rival, 2*DefaultCacheRows) != model.PathSlot(0, 2*DefaultCacheRows)^DefaultCacheRows {
		rival++
	}
	expect := func(frames int, key uint32, want string) {
		t.Helper()
		n := len(w.execute())
		path, _ := QueryPostcard(w.mem, &w.Layout, key, &Query{Redundancy: 1, MaxValue: DefaultMaxValue})
		if n != frames || fmt.Sprint(path.Values) != want {
			t.Errorf("%d frames, and key %d has %v", n, key, path)
		}
	}
	for v := range uint32(Hops) { // a repeated hop completes nothing
		w.report(0, 2, word(v))
	}
	expect(0, 0, "[0 0 0 0 0]")
	for hop := range uint8(Hops) { // key 0 is evicted, to its own slot
		w.report(rival, Hops-hop, word(7))
	}
	expect(2, 0, "[0 4 0 0 0]")
	w.report(rival, 1, word(8)) // a completed row starts anew
	expect(0, rival, "[7 7 7 7 7]")
	w.Flush()
	expect(1, rival, "[8 0 0 0 0]")
}

func TestQueriesWeighTheRedundancy(t *testing.T) {
	l := &Layout{Primitive: KeyWrite, Hash: HashIndependent, Size: 4, Slots: 1024}
	for votes, want := range map[string]string{"abb-": "b", "ab--": "a", "---c": "c", "abba": "a", "----": ""} {
		mem := make([]byte, l.Len())
		for n, vote := range votes {
			checksum := Checksum(7)
			if vote == '-' {
				checksum++
			}
			copy(l.slot(mem, l.Hash.Of(7, n)), append(le.AppendUint32(nil, checksum), byte(vote)))
		}
		data, found := QueryKeyWrite(mem, l, 7, &Query{Redundancy: 4})
		if string(bytes.TrimRight(data, "\x00")) != want || found != (want != "") {
			t.Errorf("%s: %q", votes, data)
		}
	}
	l.Primitive = KeyIncrement
	mem := make([]byte, l.Len())
	for n, sum := range []uint64{9, 5, 6} {
		le.PutUint64(l.slot(mem, l.Hash.Of(7, n)), sum)
	}
	if sum, found := QueryKeyIncrement(mem, l, 7, 3); sum != 5 || !found {
		t.Error(sum, found)
	}
}

// BenchmarkQueryKeyWrite asks a store that is larger than the caches for random
// keys that were written to it, with two copies, as `query --input` does.
func BenchmarkQueryKeyWrite(b *testing.B) {
	for _, hash := range []Hash{HashDTA, HashIndependent} {
		b.Run(hash.String(), func(b *testing.B) {
			l := &Layout{Primitive: KeyWrite, Hash: hash, Size: 4, Slots: 1 << 26}
			mem := make([]byte, l.Len())
			keys := make([]uint32, 1<<22)
			random := rand.New(rand.NewPCG(1, 1))
			for i := range keys {
				keys[i] = random.Uint32()
				for n := range 2 {
					le.PutUint32(l.slot(mem, hash.Of(keys[i], n)), Checksum(keys[i]))
				}
			}
			found := 0
			q := &Query{Redundancy: 2, Room: make([]byte, 4)}
			for i := 0; b.Loop(); i++ {
				if i%PrefetchKeys == 0 {
					l.Prefetch(mem, keys[i%len(keys):][:PrefetchKeys], 2)
				}
				if _, ok := QueryKeyWrite(mem, l, keys[i%len(keys)], q); ok {
					found++
				}
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds()/1e6, "Mqueries/s")
			b.ReportMetric(100*float64(found)/float64(b.N), "%found")
		})
	}
}

func TestCopiesOfNeighbouringPathsKeepApart(t *testing.T) {
	const flows = 500
	for _, hash := range []Hash{HashDTA, HashIndependent} {
		w := newWritten(Target{Layout: Layout{Primitive: Postcard, Hash: hash, Slots: 1 << 18},
			Redundancy: MaxRedundancy})
		for i := range uint32(flows * Hops) {
			w.report(i/Hops, uint8(i%Hops+1), word(i+1))
		}
		w.execute()
		for key := range uint32(flows) {
			path,
				found := QueryPostcard(w.mem, &w.Layout, key,
				&Query{Redundancy: MaxRedundancy, MaxValue: DefaultMaxValue})
			if !found || path.Values[0] != key*Hops+1 {
				t.Fatalf("%v: flow %d has %v", hash, key, path)
			}
		}
		last := HashIndependent.Of(flows-1, MaxRedundancy-1)
		if !bytes.Equal(w.slot(w.mem, last), w.mem[32*model.PathSlot(flows-1, 1<<18):][:32]) {
			t.Errorf("%v: the last copy is not where the manual says", hash)
		}
	}
}
