package decode

import (
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/roce"
)

// readBothWays reads a frame, and holds it against the reading that knows no precedent.
func readBothWays(t *testing.T, f *Frame, c *capture.Frame) {
	t.Helper()
	plain := *f
	plain.precedent.end, plain.variant = 0, nil
	f.Read(c)
	plain.Read(c)
	plain.Repeats, plain.precedent, plain.variant = f.Repeats, f.precedent, f.variant
	if !reflect.DeepEqual(f, &plain) {
		t.Fatalf("%x: %+v, want %+v", c.Data, f, plain)
	}
	if f.Kind == RoCE && f.Src.Is4() && c.Network[0]>>4 == 4 {
		if bad := sum(0, c.Network[:int(c.Network[0]&0xf)*4]) != 0xffff; f.BadIPChecksum() != bad {
			t.Errorf("the checksum of %x is bad: %v", c.Network, bad)
		}
	}
}

func TestARepeatIsReadAsAnyOtherFrame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var f Frame
	repeats := 0
	for range 3000 {
		address := netip.MustParseAddr([]string{"192.0.2.1", "2001:db8::1"}[random.IntN(2)])
		flow := roce.Flow{Src: address, Dst: address.Next(), SrcPort: 50001, HopLimit: 64}
		opcode := roce.Opcode(random.IntN(256) >> random.IntN(4))
		p := roce.Packet{
			BTH:     roce.BTH{Opcode: opcode, DestQP: roce.QPN(random.IntN(4))},
			Payload: make([]byte, random.IntN(20)),
		}
		for range 8 {
			flow.IPID, p.PSN, p.RETH.Addr = uint16(random.Uint32()), p.PSN.Add(1), random.Uint64()
			p.AckReq, p.RETH.RKey, p.RETH.Length = random.IntN(4) == 0, roce.RKey(random.Uint32()), random.Uint32()
			data := roce.Encode(nil, &flow, &p)
			switch random.IntN(8) {
			case 0, 1:
				data[random.IntN(len(data))] ^= 1 << random.IntN(8)
			case 2:
				data = data[:random.IntN(len(data))]
			}
			var c capture.Frame
			c.SetEthernet(data, len(data))
			if readBothWays(t, &f, &c); f.Repeats {
				repeats++
			}
		}
	}
	if repeats < 1000 {
		t.Errorf("only %d frames were repeats", repeats)
	}
}

func TestRecordedWritesAreReadAsAnyOtherFrame(t *testing.T) {
	writes := 0
	for _, path := range capturetest.Files(t) {
		var f Frame
		for _, data := range capturetest.Frames(t, path) {
			var c capture.Frame
			c.SetEthernet(data, len(data))
			if readBothWays(t, &f, &c); f.Repeats && f.Opcode == roce.WriteOnly {
				writes++
			}
		}
	}
	if writes == 0 {
		t.Error("no WRITE repeated the one before")
	}
}
