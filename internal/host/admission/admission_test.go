package admission

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/roce"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"any": "any source", "192.0.2.7/24, 192.0.2.0/24,2001:db8::1": "192.0.2.0/24,2001:db8::1/128",
		"::ffff:192.0.2.0/120": "192.0.2.0/24", "0.0.0.0/0": "0.0.0.0/0",
		"": "", "192.0.2.1,": "", "192.0.2.0/33": "", "fe80::1%eth1": "", "collector": "",
	} {
		if s, err := Parse(text); (err != nil) != (want == "") || err == nil && s.String() != want {
			t.Errorf("%q gives %v (%v)", text, s, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("192.0.2.0/24,::ffff:1.2.3.4,any")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse(text)
		if err == nil && (len(s) == 0 || !s.Contains(s[0].Addr())) {
			t.Errorf("%q gives %v", text, s)
		}
	})
}

func requestFrame(source string, id byte) ([]byte, datapath.Datagram) {
	flow := roce.Flow{Src: netip.MustParseAddr(source), Dst: netip.MustParseAddr("192.0.2.2"), SrcPort: 50000}
	frame := roce.Encode(nil, &flow, &roce.Packet{Payload: []byte{id, 0, 0, 0}})
	d, _ := datapath.ParseDatagram(frame)
	return frame, d
}

func TestADatagramAdmitsOneFrameInEitherOrder(t *testing.T) {
	r := &Requests{stop: func() {}}
	var delivered [][]byte
	deliver := func(frame []byte) { delivered = append(delivered, frame) }
	frame, d := requestFrame("192.0.2.1", 1)
	otherSource, _ := requestFrame("192.0.2.3", 1)
	otherRequest, _ := requestFrame("192.0.2.1", 2)

	r.arrived(d.From, d.Payload)
	if r.Screen(otherSource, deliver) || r.Screen(otherRequest, deliver) || !r.Screen(frame, deliver) {
		t.Error("the datagram did not admit its own frame alone")
	}
	if r.Screen(frame, deliver) {
		t.Error("the datagram admitted a second frame")
	}
	r.age()
	r.arrived(d.From, d.Payload)
	if err := r.Close(); err != nil || len(delivered) != 1 || !slices.Equal(delivered[0], frame) || r.Refused() != 2 {
		t.Errorf("%d delivered and %d refused (%v)", len(delivered), r.Refused(), err)
	}
}

func TestAFloodOfRefusedRequestsTakesBoundedMemory(t *testing.T) {
	r := &Requests{stop: func() {}}
	const flood = 3 * mostWaiting
	for i := range flood {
		frame, _ := requestFrame(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}).String(), 0)
		r.Screen(frame, nil)
	}
	if held := len(r.recent) + len(r.older); held > 2*mostWaiting {
		t.Errorf("%d are held", held)
	}
	if err := r.Close(); err != nil || r.Refused() != flood {
		t.Errorf("%d refused (%v)", r.Refused(), err)
	}
}
