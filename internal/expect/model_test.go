package expect_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/expect"
)

// modelled is a run of sequential keys, and what the independent model says of each of its stores.
type modelled struct {
	options      rocegen.Options
	count, slots int
	port         uint16
	stores       [][]byte
	// written is the number of bytes that the run writes.
	written uint64
}

func drawRun(r *rapid.T) modelled {
	m := modelled{
		count: rapid.IntRange(1, 3000).Draw(r, "count"), slots: 1 << rapid.IntRange(4, 12).Draw(r, "slots"),
		options: rocegen.Options{
			Primitive: rapid.SampledFrom([]rocegen.Primitive{
				rocegen.KeyWrite, rocegen.Append, rocegen.KeyIncrement, rocegen.Postcard, rocegen.Plain,
			}).Draw(r, "primitive"),
			Hash:       rapid.SampledFrom([]rocegen.Hash{"dta", "independent"}).Draw(r, "hash"),
			QueuePairs: rapid.SampledFrom([]int{1, 2, 4, 16}).Draw(r, "qps"),
		},
	}
	o := &m.options
	filled := func(slotLen, writtenLen int) {
		for _, store := range m.stores {
			for slot := range slices.Chunk(store, slotLen) {
				if slices.Max(slot) != 0 {
					m.written += uint64(writtenLen)
				}
			}
		}
	}
	switch o.Primitive {
	case rocegen.KeyWrite:
		o.Size = 4 * rapid.IntRange(1, 15).Draw(r, "words")
		o.Redundancy = rapid.IntRange(1, 8).Draw(r, "copies")
		m.port, m.stores = 1337, [][]byte{model.KeyWrite(string(o.Hash), m.slots, o.Size, o.Redundancy, m.count)}
		filled(len(m.stores[0])/m.slots, len(m.stores[0])/m.slots)
	case rocegen.KeyIncrement:
		o.Redundancy = rapid.IntRange(1, 8).Draw(r, "copies")
		m.port, m.stores = 1335, [][]byte{model.KeyIncrement(string(o.Hash), m.slots, o.Redundancy, m.count)}
		filled(8, 8)
	case rocegen.Postcard:
		m.port, m.stores = 1336, [][]byte{model.Postcard(m.slots, m.count)}
		filled(32, 20)
	case rocegen.Append:
		o.EntrySize = 4 * rapid.IntRange(1, 8).Draw(r, "words")
		o.Batch = 1 << rapid.IntRange(0, 4).Draw(r, "batch")
		o.Lists = rapid.IntRange(1, 4).Draw(r, "lists")
		m.port = 1338
		for list := range o.Lists {
			m.stores = append(m.stores, model.Entries(m.slots, o.EntrySize, o.Lists, list, m.count))
		}
		filled(len(m.stores[0])/m.slots, len(m.stores[0])/m.slots)
	case rocegen.Plain:
		o.Size = rapid.OneOf(rapid.IntRange(1, 130), rapid.IntRange(4000, 9001)).Draw(r, "size")
		m.slots = min(m.slots, 64)
		m.stores = [][]byte{model.Write(m.slots*o.Size, o.Size, m.count)}
		m.written = uint64(min(m.count, m.slots) * o.Size)
	}
	return m
}

func TestExpectEqualsTheIndependentModel(t *testing.T) {
	for range 3 {
		rapid.Check(t, func(r *rapid.T) {
			m := drawRun(r)
			load := rocegen.Load{Count: uint64(m.count)}
			for list, want := range m.stores {
				got := play(t, m.options, load, expect.Options{Found: want, List: uint32(list)})
				if got.err != nil || !bytes.Equal(got.memory, want) {
					r.Fatalf("store %d: %v, or other bytes", list, got.err)
				}
				empty := play(t, m.options, load, expect.Options{Found: make([]byte, len(want)), List: uint32(list)})
				if errors.Is(empty.err, expect.ErrDifferent) != (slices.Max(want) != 0) {
					r.Fatalf("store %d against zeros: %v", list, empty.err)
				}
			}
		})
	}
}

func TestVerifyComparesAllThatTheIndependentModelWrites(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		m := drawRun(r)
		o := m.options
		o.Verify = true
		o.Overwrite = true
		o.Link.Network = new(rocegen.Network)
		o.Transport = rapid.SampledFrom([]rocegen.Transport{rocegen.Reliable, rocegen.Blind}).Draw(r, "transport")
		with := rocegen.CollectorOptions{
			Link: rocegen.Link{Network: o.Link.Network}, Slots: uint64(m.slots), Hash: o.Hash, Lists: len(m.stores),
			Size: o.Size, EntrySize: o.EntrySize,
		}
		if o.Primitive == rocegen.Plain {
			m.port, with.Size, with.Slots, o.RegionLength = 1337, 0, 1<<17, uint64(len(m.stores[0]))
		}
		if o.Primitive == rocegen.KeyIncrement {
			o.Transport = rocegen.Reliable
		}
		collector, err := rocegen.StartCollector(t.Context(), with)
		labtest.Check(t, err)
		defer collector.Close()
		var damaged []byte
		byREAD := rapid.Bool().Draw(r, "by READ")
		if !byREAD {
			o.Memory = func(port uint16) []byte {
				if port == m.port && damaged != nil {
					return damaged
				}
				return collector.Memory(port)
			}
		}
		sender, err := rocegen.Dial(t.Context(), collector.Address().String(), o)
		labtest.Check(t, err)
		defer sender.Close()
		labtest.Check(t, sender.Send(t.Context(), rocegen.Load{Count: uint64(m.count)}))
		if err := sender.Verify(t.Context()); err != nil || sender.Summary().VerifiedBytes != m.written {
			r.Fatalf("%v, with %d bytes compared of %d", err, sender.Summary().VerifiedBytes, m.written)
		}

		if byREAD {
			return
		}
		// Whichever outcome the collector has, a slot that was written cannot be empty.
		damaged = collector.Memory(m.port)
		memory := damaged[:len(m.stores[0])]
		slotLen := len(memory) / m.slots
		from := rapid.IntRange(0, m.slots-1).Draw(r, "slot")
		for i := range m.slots {
			if slot := memory[(from+i)%m.slots*slotLen:][:slotLen]; slices.Max(slot) != 0 {
				clear(slot)
				if err := sender.Verify(t.Context()); !errors.Is(err, rocegen.ErrDifferent) {
					r.Fatalf("slot %d was cleared: %v", (from+i)%m.slots, err)
				}
				break
			}
		}
	})
}

func TestADifferenceNamesTheSettingThatWouldMatch(t *testing.T) {
	network := new(rocegen.Network)
	collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{
		Link: rocegen.Link{Network: network}, Slots: 4096, Size: 12,
	})
	labtest.Check(t, err)
	defer collector.Close()
	load := rocegen.Load{Count: 20_000, Keys: rocegen.Uniform}
	_, err = rocegen.Send(t.Context(), collector.Address().String(),
		rocegen.Options{Link: rocegen.Link{Network: network}, QueuePairs: 4}, load)
	labtest.Check(t, err)
	found := bytes.Clone(collector.Memory(1337))
	got := play(t, rocegen.Options{}, load, expect.Options{Found: found})
	const want = "--hash independent --size 12 --qps 4"
	if got.WouldMatch != want || !errors.Is(got.err, expect.ErrDifferent) || !strings.Contains(got.err.Error(), want) {
		t.Errorf("%q, %v", got.WouldMatch, got.err)
	}
	found[100] ^= 1
	if got := play(t, rocegen.Options{}, load, expect.Options{Found: found}); got.WouldMatch != "" {
		t.Errorf("damaged memory would match with %s", got.WouldMatch)
	}
}

func TestTheCSVHasOneList(t *testing.T) {
	o := rocegen.Options{Primitive: rocegen.Append, Lists: 3}
	got := play(t, o, rocegen.Load{Count: 7}, expect.Options{Slots: 16, List: 1})
	if want := fmt.Sprint("list,value\n", "1,2\n", "1,5\n"); string(got.csv) != want {
		t.Errorf("%q", got.csv)
	}
}
