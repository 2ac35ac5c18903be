package rocegen_test

import (
	"bytes"
	"net/netip"
	"reflect"
	"testing"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
)

func TestWideRecordsAndAMixFromGo(t *testing.T) {
	ctx := t.Context()
	dir := t.TempDir()
	link := rocegen.Link{Network: new(rocegen.Network)}
	collector, err := rocegen.StartCollector(ctx, rocegen.CollectorOptions{
		Link: link, Dir: dir, Slots: slots, Size: 20, EntrySize: 20,
	})
	labtest.Check(t, err)
	defer collector.Close()
	options := rocegen.Options{Link: link, Primitive: rocegen.Append}
	sender, err := rocegen.Dial(ctx, collector.Address().String(), options)
	labtest.Check(t, err)
	defer sender.Close()

	mix := map[rocegen.Primitive]int{rocegen.KeyWrite: 3, rocegen.Append: 1}
	labtest.Check(t, sender.Send(ctx, rocegen.Load{Mix: mix, Count: 8}))
	if !bytes.Equal(collector.Memory(1337), model.KeyWrite("independent", slots, 20, 2, 6)) {
		t.Error("the Key-Write store is not the model's")
	}
	if data, _ := collector.KeyWrite(5, 0); !bytes.Equal(data, bytes.Repeat([]byte{0, 0, 0, 5}, 5)) {
		t.Errorf("key 5 has %x", data)
	}
	event := []byte("twenty bytes of data")
	labtest.Check(t, sender.Report(ctx, rocegen.Report{Data: event}, rocegen.Report{Value: 1 << 32}))
	labtest.Check(t, sender.Flush(ctx))
	counts := map[string]uint64{"keywrite": 6, "append": 4}
	if got := sender.Summary().ReportsByPrimitive; !reflect.DeepEqual(got, counts) {
		t.Errorf("the reports are %v", got)
	}

	var want []rocegen.Answer
	for _, data := range [][]byte{
		bytes.Repeat([]byte{0, 0, 0, 1}, 5), bytes.Repeat([]byte{0, 0, 0, 2}, 5), event, {15: 1, 19: 0},
	} {
		want = append(want, rocegen.Answer{Found: true, Data: data})
	}
	if got := collector.Entries(0); !reflect.DeepEqual(got, want) {
		t.Errorf("the collector's list has %v", got)
	}
	store, err := rocegen.OpenStore(rocegen.StoreOptions{Dir: dir, Primitive: rocegen.Append})
	labtest.Check(t, err)
	defer store.Close()
	seen := false
	labtest.Check(t, store.Entries(ctx, false, func(got []rocegen.Answer) error {
		seen = reflect.DeepEqual(got, want)
		return nil
	}))
	if !seen {
		t.Error("the list's file has other entries")
	}
}

func TestFlowKeysAreThoseOfTheManual(t *testing.T) {
	for _, c := range []struct {
		source, destination string
		want                uint32
	}{
		{"192.0.2.5:1234", "192.0.2.9:80", 0x8e84eca1},
		{"[::ffff:192.0.2.5]:1234", "192.0.2.9:80", 0x8e84eca1},
		{"[2001:db8::5]:1234", "[2001:db8::9]:80", 0xd6383216},
	} {
		got := rocegen.FlowKey(netip.MustParseAddrPort(c.source), netip.MustParseAddrPort(c.destination), 6)
		if got != c.want {
			t.Errorf("%+v: %#x", c, got)
		}
	}
}
