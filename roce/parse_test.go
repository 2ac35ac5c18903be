package roce

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"
)

func randomBytes(rng *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return b
}

func randomFlow(rng *rand.Rand) Flow {
	f := Flow{
		SrcMAC: MAC(randomBytes(rng, 6)), DstMAC: MAC(randomBytes(rng, 6)),
		TrafficClass: uint8(rng.Uint32()), HopLimit: uint8(rng.Uint32()), SrcPort: uint16(rng.Uint32()),
	}
	if rng.IntN(2) == 0 {
		f.VLAN = Tag{true, uint8(rng.IntN(8)), uint16(rng.IntN(4096))}
	}
	size := 4
	if rng.IntN(2) == 0 {
		size = 16
		f.FlowLabel = rng.Uint32N(1 << 20)
	} else {
		f.IPID = uint16(rng.Uint32())
	}
	f.Src, _ = netip.AddrFromSlice(randomBytes(rng, size))
	f.Dst, _ = netip.AddrFromSlice(randomBytes(rng, size))
	return f
}

func randomPacket(rng *rand.Rand, op Opcode) Packet {
	flip := func() bool { return rng.IntN(2) == 0 }
	p := Packet{BTH: BTH{
		op, flip(), flip(), flip(), flip(), flip(), uint16(rng.Uint32()), QPN(rng.Uint32N(Mask24)),
		PSN(rng.Uint32N(Mask24)),
	}}
	for trait, set := range map[Traits]func(){
		HasRDETH:        func() { p.EEContext = 0x123456 },
		HasDETH:         func() { p.DETH = DETH{0x80010000, 0xabcdef} },
		HasRETH:         func() { p.RETH = RETH{0x0102030405060708, 0x090a0b0c, 0x0d0e0f10} },
		HasAtomicETH:    func() { p.Atomic = AtomicETH{1 << 60, 2, 3 << 50, 4 << 40} },
		HasAETH:         func() { p.AETH = AETH{NAKSequence, 0xfedcba} },
		HasAtomicAckETH: func() { p.Original = 5 << 55 },
		HasImmediate:    func() { p.Immediate = 0xdeadbeef },
		HasIETH:         func() { p.Invalidate = 0xcafe0001 },
	} {
		if op.Is(trait) {
			set()
		}
	}
	p.Payload = []byte{}
	if op.Is(HasPayload) {
		p.Payload = randomBytes(rng, rng.IntN(200))
	}
	return p
}

func TestEveryOpcodeSurvivesARoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	known := 0
	for i := range 256 {
		op := Opcode(i)
		if !op.Known() {
			continue
		}
		known++
		for range 20 {
			flow := randomFlow(rng)
			packet := randomPacket(rng, op)
			if flow.Src.Is6() && rng.IntN(2) == 0 {
				flow.V1 = true
				flow.SrcPort = 0
			}
			b := Encode(nil, &flow, &packet)
			var f Frame
			verdict := Parse(append(b, 0, 0, 0), &f)
			if verdict != Accepted || !f.ValidICRC() || len(b) != flow.HeaderLen()+packet.Len() {
				t.Fatalf("%v: verdict %v, valid ICRC %v, %d bytes", op, verdict, f.ValidICRC(), len(b))
			}
			if f.Flow != flow || !reflect.DeepEqual(f.Packet, packet) {
				t.Fatalf("%v:\n got %+v %+v\nwant %+v %+v", op, f.Flow, f.Packet, flow, packet)
			}
		}
	}
	if want := 23 + 12 + 22 + 2 + 1; known != want { // RC, UC, RD, UD, CNP
		t.Errorf("%d opcodes, want %d", known, want)
	}
}

func sampleFrame() []byte {
	flow := Flow{Src: netip.MustParseAddr("192.0.2.1"), Dst: netip.MustParseAddr("192.0.2.2"), HopLimit: 64}
	return Encode(nil, &flow, &Packet{BTH: BTH{Opcode: WriteOnly}, RETH: RETH{Length: 8}, Payload: make([]byte, 8)})
}

func TestParseSaysWhy(t *testing.T) {
	set := func(changes ...int) []byte {
		b := sampleFrame()
		for i := 0; i < len(changes); i += 2 {
			b[changes[i]] = byte(changes[i+1])
		}
		return b
	}
	const ipLen, udpLength, opcode = 17, 39, 42
	for name, c := range map[string]struct {
		frame []byte
		want  Verdict
	}{
		"empty":        {nil, NotRoCE},
		"ARP":          {set(13, 6), NotRoCE},
		"TCP":          {set(23, 6), NotRoCE},
		"fragment":     {set(20, 0x20), NotRoCE},
		"other port":   {set(37, 0), NotRoCE},
		"cut":          {sampleFrame()[:70], Truncated},
		"UDP length":   {set(udpLength, 40), BadLength},
		"no BTH":       {set(ipLen, 36, udpLength, 16), ShortHeaders},
		"no AtomicETH": {set(opcode, int(FetchAdd)), ShortHeaders},
		"version":      {set(opcode+1, 1), BadVersion},
		"opcode":       {set(opcode, 0x1f), UnknownOpcode},
		"no padding":   {set(ipLen, 67, udpLength, 47), MissingPad},
	} {
		if got := Parse(c.frame, new(Frame)); got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestICRCIgnoresExactlyWhatARouterMayChange(t *testing.T) {
	free := map[int]bool{15: true, 22: true, 24: true, 25: true, 40: true, 41: true, 46: true}
	for i := ethernetLen; i < len(sampleFrame()); i++ {
		b := sampleFrame()
		f := Frame{}
		b[i] ^= 0x10
		Parse(b, &f)
		if f.ValidICRC() != free[i] {
			t.Errorf("byte %d changed: valid ICRC is %v", i, f.ValidICRC())
		}
	}
}

func TestParseAllocatesNothing(t *testing.T) {
	b := sampleFrame()
	f := new(Frame)
	if n := testing.AllocsPerRun(10, func() { _ = Parse(b, f) == Accepted && f.ValidICRC() }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestNumbers(t *testing.T) {
	if PSN(Mask24).Add(3) != 2 || PSN(2).Sub(Mask24) != 3 || PSN(Mask24).Sub(2) != -3 {
		t.Error("PSNs do not wrap")
	}
	for link, want := range map[int]MTU{300: 0, 1087: 512, 1088: 1024, 1500: 1024, 4160: 4096, 9000: 4096} {
		if got := LargestMTU(link, false); got != want {
			t.Errorf("LargestMTU(%d) = %d, want %d", link, got, want)
		}
	}
	for code, micros := range map[Syndrome]time.Duration{0: 655360, 1: 10, 2: 20, 3: 30, 5: 60, 12: 640, 31: 491520} {
		if got := (RNRNAK | code).RNRDelay(); got != micros*time.Microsecond {
			t.Errorf("RNR code %d is %v", code, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	rng := rand.New(rand.NewPCG(5, 6))
	for _, op := range []Opcode{WriteOnly, FetchAdd, UD | SendOnly, RD | AtomicAcknowledge, CNP} {
		flow := randomFlow(rng)
		packet := randomPacket(rng, op)
		f.Add(Encode(nil, &flow, &packet))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second Frame
		verdict := Parse(b, &first)
		first.ValidICRC()
		if verdict != Accepted {
			return
		}
		again := Encode(nil, &first.Flow, &first.Packet)
		if Parse(again, &second) != Accepted || !second.ValidICRC() || second.BTH != first.BTH ||
			!bytes.Equal(second.Payload, first.Payload) {
			t.Fatalf("%x was encoded again as %x", b, again)
		}
	})
}

func BenchmarkParseAndCheck(b *testing.B) {
	frame := sampleFrame()
	f := new(Frame)
	for b.Loop() {
		if Parse(frame, f) != Accepted || !f.ValidICRC() {
			b.Fatal("rejected")
		}
	}
}
