package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

func created(t *testing.T, o scenario.CollectorOptions) *Set {
	t.Helper()
	set, err := Create(&o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	return set
}

func (l *List) put(slot int, values ...uint32) {
	l.Writing(4*slot, 4*len(values))
	for i, v := range values {
		le.PutUint32(l.Mem[4*(slot+i):], v)
	}
	l.Written()
}

func TestListCursor(t *testing.T) {
	l := created(t, scenario.CollectorOptions{Slots: 4}).ByPort[dta.Append.Port()].List()
	expect := func(from uint64, want string) {
		t.Helper()
		slots, next, missed := l.Read(nil, from, 100)
		var values []uint32
		for slot := range slices.Chunk(slots, 4) {
			values = append(values, le.Uint32(slot))
		}
		if got := fmt.Sprint(values, next, missed); got != want {
			t.Errorf("values, next and missed are %s, want %s", got, want)
		}
	}
	expect(0, "[] 0 0")
	l.put(0, 1, 0, 3)
	expect(0, "[1 0 3] 3 0")
	l.put(3, 4)
	l.put(0, 5, 6)
	expect(1, "[3 4 5 6] 6 1")
	l.Writing(8, 4) // the collector dies here, and the oldest value may be spoilt
	expect(2, "[4 5 6] 6 1")
	l.put(3, 8) // a frame was lost, and what its slot held is not a new value
	expect(6, "[8] 8 0")
}

func TestARestartTakesItsDimensionsFromTheFolder(t *testing.T) {
	dir := t.TempDir()
	hash := dta.HashIndependent
	set := created(t, scenario.CollectorOptions{Dir: dir, Slots: 8, Lists: 2, Size: 12, Hash: scenario.HashIndependent})
	set.ByPort[1339].List().put(0, 7)
	if err := set.Close(); err != nil {
		t.Fatal(err)
	}
	set = created(t, scenario.CollectorOptions{Dir: dir})
	l := set.ByPort[1337].Layout
	if l != (dta.Layout{Hash: hash, Size: 12, Slots: 8}) || len(set.ByPort) != 5 ||
		set.ByPort[1339].List().Head() != 1 {
		t.Errorf("%+v, of %d stores", l, len(set.ByPort))
	}
}

func TestEachStoreHasTheOldestVersionThatHoldsIt(t *testing.T) {
	for _, c := range []struct {
		size, entrySize int
		keyWrite, list  string // the version, and the size byte
	}{{0, 0, "3 4", "1 0"}, {28, 4, "3 28", "1 0"}, {20, 16, "3 20", "2 16"}, {60, 12, "3 60", "2 12"}} {
		o := scenario.CollectorOptions{Dir: t.TempDir(), Slots: 4, Size: c.size, EntrySize: c.entrySize}
		_ = created(t, o).Close()
		headers := map[dta.Primitive]string{dta.KeyWrite: c.keyWrite, dta.Append: c.list, dta.Postcard: "3 0"}
		for p, want := range headers {
			b, err := os.ReadFile(Path(o.Dir, p, 0))
			if err != nil || fmt.Sprint(b[16], b[22]) != want {
				t.Errorf("%+v: the %v store has %d, %v", c, p, b[16:23], err)
			}
		}
		again := created(t, scenario.CollectorOptions{Dir: o.Dir})
		if again.ByPort[1337].Layout.Size != max(4, c.size) || again.ByPort[1341].Layout.Size != max(4, c.entrySize) {
			t.Errorf("%+v: a restart has other sizes", c)
		}
		_ = again.Close()
		if _,
			err := Create(&scenario.CollectorOptions{Dir: o.Dir, EntrySize: 8}); !strings.Contains(fmt.Sprint(err),
			"EntrySize") {
			t.Errorf("%+v, then entries of 8 bytes: %v", c, err)
		}
	}
}

func TestRefusedDimensionsLeaveNoFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "stores")
	for cause, o := range map[string]scenario.CollectorOptions{
		"power of two":     {Slots: 1000},
		"4 GiB":            {Slots: 1 << 27},
		"up to 60, not 64": {Size: 64},
		"up to 32, not 6":  {EntrySize: 6},
	} {
		o.Dir = dir
		_, err := Create(&o)
		if _, missing := os.Stat(dir); !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), cause) ||
			missing == nil {
			t.Errorf("%s: %v, and the directory: %v", cause, err, missing)
		}
	}
}

// FuzzOpen opens any file as a store, and reads what it accepts.
func FuzzOpen(f *testing.F) {
	for p := range dta.Write {
		f.Add(encodeHeader(&dta.Layout{Primitive: p, Size: p.Traits().DefaultSize, Slots: 4}, 1), uint16(HeaderLen+128))
	}
	f.Add(encodeHeader(&dta.Layout{Primitive: dta.Append, Size: 12, Slots: 4}, 2), uint16(HeaderLen+128))
	f.Add(encodeHeader(&dta.Layout{Size: 4, Slots: 4}, Version), uint16(HeaderLen+128))
	f.Fuzz(func(t *testing.T, start []byte, length uint16) {
		path := filepath.Join(t.TempDir(), "fuzzed.store")
		if err := os.WriteFile(path, slices.Concat(start, make([]byte, length))[:length], 0o666); err != nil {
			t.Fatal(err)
		}
		s, err := Open(path)
		if err != nil {
			if !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), path) {
				t.Error(err)
			}
			return
		}
		defer s.Close()
		switch l := &s.Layout; l.Primitive {
		case dta.KeyWrite:
			dta.QueryKeyWrite(s.Mem, l, 1, &dta.Query{Redundancy: dta.MaxRedundancy})
		case dta.KeyIncrement:
			dta.QueryKeyIncrement(s.Mem, l, 1, dta.MaxRedundancy)
		case dta.Postcard:
			dta.QueryPostcard(s.Mem, l, 1, &dta.Query{Redundancy: dta.MaxRedundancy, MaxValue: dta.DefaultMaxValue})
		default:
			if values, _, _ := s.List().Read(nil, s.List().Oldest(), 1<<20); uint64(len(values)) > l.Len() {
				t.Errorf("%d bytes from %d slots", len(values), l.Slots)
			}
		}
	})
}
