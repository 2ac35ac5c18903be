package expect_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/expect"
	"github.com/rocegen/rocegen/internal/workload/input"
)

type outcome struct {
	expect.Summary
	memory, csv []byte
	err         error
}

func play(t *testing.T, o rocegen.Options, load rocegen.Load, store expect.Options) (result outcome) {
	t.Helper()
	o.Link = rocegen.Link{Log: func(string) {}}
	prepared, err := input.Prepare(t.Context(), &o, load, input.OneReporter)
	labtest.Check(t, err)
	run, err := expect.Prepare(t.Context(), o, prepared, store)
	if err != nil {
		return outcome{err: err}
	}
	var csv bytes.Buffer
	s, err := run.Play(t.Context(), &csv)
	labtest.Check(t, err)
	var memory bytes.Buffer
	_, err = s.WriteTo(&memory)
	labtest.Check(t, err)
	result = outcome{memory: memory.Bytes(), csv: csv.Bytes()}
	result.Summary, result.err = run.Summarize(t.Context(), s)
	return result
}

func TestMemoryIsTheModels(t *testing.T) {
	const slots, reports = 1024, 3000
	for name, c := range map[string]struct {
		options rocegen.Options
		want    []byte
	}{
		"keywrite": {rocegen.Options{}, model.KeyWrite("dta", slots, 4, 2, reports)},
		"independent": {rocegen.Options{Hash: "independent", Size: 12, Redundancy: 3},
			model.KeyWrite("independent", slots, 12, 3, reports)},
		"write":      {rocegen.Options{Primitive: rocegen.Plain}, model.Write(8*slots, 8, reports)},
		"long write": {rocegen.Options{Primitive: rocegen.Plain, Size: 9001}, model.Write(9001*slots, 9001, reports)},
	} {
		got := play(t, c.options, rocegen.Load{Count: reports}, expect.Options{Slots: slots})
		if got.err != nil || !bytes.Equal(got.memory, c.want) {
			t.Errorf("%s: %v, or other bytes", name, got.err)
		}
	}
}

// Whatever a real run leaves is accepted, one changed byte is not, and the CSV is the same run.
func TestRealRunsAreAccepted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "reports.csv")
	rapid.Check(t, func(r *rapid.T) {
		p := dta.Primitive(rapid.IntRange(0, int(dta.Write)-1).Draw(r, "primitive"))
		slots := uint64(1) << rapid.IntRange(4, 12).Draw(r, "slots")
		network := new(rocegen.Network)
		o := rocegen.Options{
			Primitive:  rocegen.Primitive(p.String()),
			Link:       rocegen.Link{Network: network, Queues: []int{0, 1}[:rapid.IntRange(1, 2).Draw(r, "queues")]},
			QueuePairs: rapid.SampledFrom([]int{1, 2, 5}).Draw(r, "qps"),
			Size:       rapid.SampledFrom([]int{4, 8, 60}).Draw(r, "size"),
			EntrySize:  rapid.SampledFrom([]int{4, 12}).Draw(r, "entry"),
			Hash:       rapid.SampledFrom([]rocegen.Hash{"dta", "independent"}).Draw(r, "hash"),
			Redundancy: rapid.IntRange(1, 3).Draw(r, "copies"),
			Lists:      2, CacheRows: rapid.SampledFrom([]int{0, 4}).Draw(r, "cache"),
		}
		load := rocegen.Load{
			Count:      rapid.OneOf(rapid.Uint64Range(20, 5000), rapid.Uint64Range(20, 150_000)).Draw(r, "count"),
			Keys:       rapid.SampledFrom([]rocegen.Keys{"sequential", "uniform", "zipf"}).Draw(r, "keys"),
			Keyspace:   rapid.SampledFrom([]uint64{0, 50, 1 << 17}).Draw(r, "keyspace"),
			Interleave: rapid.SampledFrom([]int{0, 7}).Draw(r, "interleave"),
		}
		if rapid.Bool().Draw(r, "mixed") {
			load.Mix = map[rocegen.Primitive]int{rocegen.KeyWrite: 1, rocegen.Append: 2, o.Primitive: 3}
		}
		collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{
			Link: rocegen.Link{Network: network}, Slots: slots,
			Size: o.Size, EntrySize: o.EntrySize, Hash: o.Hash, Lists: 2,
		})
		labtest.Check(t, err)
		defer collector.Close()
		if _, err := rocegen.Send(t.Context(), collector.Address().String(), o, load); err != nil {
			r.Fatal(err)
		}
		store := expect.Options{Found: bytes.Clone(collector.Memory(p.Port()))}
		if p.Traits().Lists {
			store = expect.Options{Found: bytes.Clone(collector.Memory(p.Port() + 1)), List: 1}
		}
		got := play(t, o, load, store)
		if got.err != nil || got.Written == 0 {
			r.Fatalf("%v: %+v", got.err, got.Summary)
		}

		at := rapid.IntRange(0, len(store.Found)-1).Draw(r, "byte")
		store.Found[at] ^= 0x80
		if changed := play(t, o, load, store); !errors.Is(changed.err, expect.ErrDifferent) || changed.Different != 1 ||
			changed.Differences[0].Slot != uint64(at)/changed.SlotBytes {
			r.Fatalf("byte %d was changed: %+v", at, changed.Summary)
		}

		labtest.Check(t, os.WriteFile(path, got.csv, 0o644))
		o.QueuePairs = 1
		store = expect.Options{Slots: slots, List: store.List}
		if !bytes.Equal(play(t, o, rocegen.Load{Input: path}, store).memory, play(t, o, load, store).memory) {
			r.Fatal("the CSV leaves other memory")
		}
	})
}

// Of the keys that share one slot, exactly as many can end there as there are queue pairs.
func TestOnlyValidOutcomesPass(t *testing.T) {
	const keys = 200
	for _, qps := range []int{1, 3} {
		var accepted []uint32
		for key := range uint32(keys) {
			slot := binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, dta.Checksum(key)), key)
			got := play(t, rocegen.Options{QueuePairs: qps}, rocegen.Load{Count: keys}, expect.Options{Found: slot})
			if got.err == nil {
				accepted = append(accepted, key)
			} else if d := got.Differences[0]; *d.Key != keys-1 || d.Unordered != (qps > 1) {
				t.Fatalf("%+v", d)
			}
		}
		if len(accepted) != qps || !slices.Contains(accepted, keys-1) {
			t.Errorf("%d queue pairs: accepted the keys %v", qps, accepted)
		}
	}
}

func FuzzAnyMemory(f *testing.F) {
	f.Add(make([]byte, 64), uint8(0))
	f.Add([]byte("odd"), uint8(1))
	f.Add([]byte{}, uint8(3))
	f.Fuzz(func(t *testing.T, memory []byte, primitive uint8) {
		o := rocegen.Options{Primitive: rocegen.Primitive(fmt.Sprint(dta.Primitive(primitive) % (dta.Write + 1)))}
		got := play(t, o, rocegen.Load{Count: 10}, expect.Options{Found: append([]byte{}, memory...)})
		if (got.err == nil) != (got.memory != nil && bytes.HasPrefix(memory, got.memory)) {
			t.Errorf("%v", got.err)
		}
	})
}
