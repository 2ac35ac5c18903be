package rocegen_test

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func dialed(t *testing.T, o rocegen.Options) *rocegen.Sender {
	t.Helper()
	s, err := rocegen.Dial(t.Context(), collectorAt, o)
	labtest.Check(t, err)
	t.Cleanup(func() { labtest.Check(t, s.Close()) })
	return s
}

func TestThePrivateCopyIsSharedAndGoesWithItsLastUser(t *testing.T) {
	collector, link := serve(t, t.TempDir())
	send(t, rocegen.Options{Link: link}, rocegen.Load{Count: slots})
	stored := collector.Memory(1337)
	plain := rocegen.Options{Link: link, Primitive: rocegen.Plain}
	finds := func(s *rocegen.Sender, want []byte) {
		t.Helper()
		if got, err := s.Read(t.Context(), 0, 64); err != nil || !bytes.Equal(got, want) {
			t.Errorf("a READ finds %x (%v), want %x", got, err, want)
		}
	}
	first, second := dialed(t, plain), dialed(t, plain)
	written := bytes.Repeat([]byte{7}, 64)
	labtest.Check(t, first.Write(t.Context(), 0, written))
	labtest.Check(t, first.Close())
	finds(second, written)
	labtest.Check(t, second.Close())
	finds(dialed(t, plain), stored[:64])

	reporter := dialed(t, rocegen.Options{Link: link})
	requireError(t, reporter.Write(t.Context(), 0, written), rocegen.ErrInvalid, "Options.Overwrite")
	_, err := reporter.FetchAdd(t.Context(), 0, 1)
	requireError(t, err, rocegen.ErrInvalid, "Options.Overwrite")
	if !bytes.Equal(collector.Memory(1337), stored) {
		t.Error("the store has changed")
	}
	plain.Overwrite = true
	send(t, plain, rocegen.Load{Count: 8})
	if bytes.Equal(collector.Memory(1337), stored) {
		t.Error("Overwrite did not reach the store")
	}
}

func TestOptionsThatContradictOurStoreAreRefused(t *testing.T) {
	_, link := serve(t, "")
	head := uint64(5)
	for cause, o := range map[string]rocegen.Options{
		"32768 bytes, not 16384": {RegionLength: 16 << 10},
		"16384 bytes, not 100":   {RegionLength: 100, Primitive: rocegen.Append},
		"at slot 0, not 5":       {Head: &head, Primitive: rocegen.Append},
	} {
		o.Link = link
		_, err := rocegen.Dial(t.Context(), collectorAt, o)
		requireError(t, err, rocegen.ErrInvalid, cause)
	}
	postcards := dialed(t, rocegen.Options{Link: link, Primitive: rocegen.Postcard})
	err := postcards.Report(t.Context(), rocegen.Report{Hop: 1, Value: 1<<18 + 1})
	requireError(t, err, rocegen.ErrInvalid, "Options.MaxValue")
}

func TestAListWithNoHeadStartsWhereItIsTold(t *testing.T) {
	var said []string
	link := rocegen.Link{Network: new(rocegen.Network)}
	at := link
	at.Address = netip.MustParseAddr(collectorAt)
	list := make([]byte, 32)
	collector, err := rocegen.StartCollector(t.Context(),
		rocegen.CollectorOptions{Link: at, Slots: 16, Buffers: []rocegen.Buffer{{Port: 1338, Memory: list}}})
	labtest.Check(t, err)
	link.Log = func(text string) { said = append(said, text) }
	o := rocegen.Options{Link: link, Primitive: rocegen.Append, Settle: -1}
	send(t, o, rocegen.Load{Count: 2})
	head := uint64(2)
	o.Head = &head
	send(t, o, rocegen.Load{Count: 3})
	head = 8
	_, err = rocegen.Dial(t.Context(), collectorAt, o)
	requireError(t, err, rocegen.ErrInvalid, "from 0 to 7")
	labtest.Check(t, collector.Close())
	values := slices.DeleteFunc(list, func(b byte) bool { return b == 0 })
	if text := strings.Join(said, "\n"); !bytes.Equal(values, []byte{1, 2, 1, 2, 3}) ||
		!strings.Contains(text, "from slot 0 on") || !strings.Contains(text, "from slot 2 on") {
		t.Errorf("the list holds %d, after %q", values, text)
	}
}

func TestTheNewestValueWinsWhateverItsRedundancy(t *testing.T) {
	collector, link := serve(t, "")
	for _, primitive := range []rocegen.Primitive{rocegen.KeyWrite, rocegen.Postcard} {
		for _, copies := range []int{4, 1} {
			s := dialed(t, rocegen.Options{Link: link, Primitive: primitive, Redundancy: copies})
			for hop := range uint8(copies) {
				labtest.Check(t, s.Report(t.Context(), rocegen.Report{Key: 7, Hop: hop + 1, Value: uint64(copies)}))
			}
			labtest.Check(t, s.Close())
		}
		if a := collector.Query(primitive, 7, 0); a.Value+uint64(a.Hops[0]) != 1 {
			t.Errorf("%s: %+v", primitive, a)
		}
	}
}

func TestAQueryFindsEveryCopyThatWasWritten(t *testing.T) {
	collector, link := serve(t, "")
	send(t, rocegen.Options{Link: link, Redundancy: 4}, rocegen.Load{Count: slots / 4, Keyspace: slots})
	send(t, rocegen.Options{Link: link, Redundancy: 1}, rocegen.Load{Count: 1})
	beyondTwo := 0
	for key := range uint32(slots / 4) {
		found := collector.Query(rocegen.KeyWrite, key, 0).Found
		if found != collector.Query(rocegen.KeyWrite, key, 4).Found {
			t.Fatalf("key %d is found: %v", key, found)
		}
		if found && !collector.Query(rocegen.KeyWrite, key, 2).Found {
			beyondTwo++
		}
	}
	if beyondTwo == 0 {
		t.Error("no key depends on its third or fourth copy")
	}
}
