package fault

import (
	"net/netip"
	"reflect"
	"testing"

	"github.com/rocegen/rocegen/roce"
)

func TestAdd(t *testing.T) {
	var got Rules
	want := Rules{
		Seed: 7,
		List: []Rule{
			{Data, Drop, 0.01, 0}, {Reply, Duplicate, 0.5, 0}, {Data, Corrupt, 0, 3}, {Reply, Corrupt, 0, 3},
			{CM, Corrupt, 0, 3},
		},
	}
	if err := got.Add("drop=1%, reply:dup=0.5,all:corrupt@3,seed=7"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v", got, err)
	}
	for _, text := range []string{"", "drop", "drop=2", "drop=NaN", "drop@0", "lose=1%", "ack:drop=1%", "seed=x"} {
		if got.Add(text) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestAMarkIsWhatASwitchWouldMake(t *testing.T) {
	for _, host := range []string{"192.0.2.1", "2001:db8::1"} {
		for class := range 256 {
			flow := roce.Flow{
				Src: netip.MustParseAddr(host), Dst: netip.MustParseAddr(host), TrafficClass: uint8(class),
			}
			got := roce.Encode(nil, &flow, new(roce.Packet))
			markECN(got[14:])
			flow.TrafficClass |= 3
			if string(got) != string(roce.Encode(nil, &flow, new(roce.Packet))) {
				t.Fatalf("%s, class %d: %x", host, class, got)
			}
		}
	}
}

func FuzzAdd(f *testing.F) {
	f.Add("drop=1%,cm:reorder@2,seed=3")
	f.Fuzz(func(t *testing.T, text string) {
		var p Rules
		_ = p.Add(text)
		for _, rule := range p.List {
			if !(rule.Probability >= 0 && rule.Probability <= 1) || len(p.Named(new(Counts))) == 0 {
				t.Errorf("%q gave %+v", text, rule)
			}
		}
	})
}
