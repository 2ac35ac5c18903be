package reporter

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/roce"
)

func onesComplementSum(b []byte) (sum uint32) {
	for b = append(bytes.Clone(b), 0); len(b) >= 2; b = b[2:] {
		sum += uint32(binary.BigEndian.Uint16(b))
		sum = sum>>16 + sum&0xffff
	}
	return sum
}

func TestFramesHoldTheirReportAndARightChecksum(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	kinds := []struct {
		primitive dta.Primitive
		width     int
	}{
		{dta.KeyWrite, 4}, {dta.KeyWrite, 12}, {dta.KeyWrite, 28},
		{dta.Append, 4}, {dta.KeyIncrement, 8}, {dta.Postcard, 4},
	}
	for i := range 3000 {
		kind := kinds[i%len(kinds)]
		r := dta.Report{
			Primitive: kind.primitive, Long: random.IntN(2) == 0, Retransmittable: random.IntN(2) == 0,
			Immediate: random.IntN(2) == 0, Redundancy: 3, Key: random.Uint32(), Data: make([]byte, kind.width),
		}
		form := dta.FormOf(&r)
		r.Key = random.Uint32()
		r.Hop = uint8(1 + random.IntN(dta.Hops))
		for i := range r.Data {
			r.Data[i] = uint8(random.Uint32())
		}
		sequence := uint8(random.Uint32())
		if r.Retransmittable {
			r.Sequence = sequence
		}
		d := Datagram{length: form.Len()}
		batch := dta.Reports{Keys: []uint32{r.Key}, Hops: []uint8{r.Hop}, Data: r.Data, Width: kind.width}
		form.Put(d.bytes[:], &batch, 0, sequence)

		own := netip.MustParseAddr([]string{"192.0.2.1", "2001:db8::1"}[random.IntN(2)])
		flow := roce.Flow{
			Src: own, Dst: own.Next(), SrcPort: uint16(random.Uint32()), VLAN: roce.Tag{Present: random.IntN(2) == 0},
		}
		template, err := newTemplate(&flow, dta.ReportPort, d.length)
		if err != nil {
			t.Fatal(err)
		}
		slot := bytes.Repeat([]byte{0xa5}, 128)
		template.stamp(slot, &d)
		want := r.Append(nil)
		end := flow.HeaderLen() + len(want)
		pseudo := append(flow.Src.AsSlice(), flow.Dst.AsSlice()...)
		pseudo = append(pseudo, 0, 17, 0, byte(8+len(want)))
		padded := append(want, make([]byte, template.frameLen-end)...)
		if !bytes.Equal(slot[flow.HeaderLen():template.frameLen], padded) ||
			onesComplementSum(append(pseudo, slot[flow.HeaderLen()-8:end]...)) != 0xffff {
			t.Fatalf("%+v became %x", r, slot[:template.frameLen])
		}
	}
}
