package stamp

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

func randomBytes(rng *rand.Rand, n int) []byte {
	b := make([]byte, n)
	seed := [32]byte(binary.BigEndian.AppendUint64(make([]byte, 24), rng.Uint64()))
	_, _ = rand.NewChaCha8(seed).Read(b) // it never fails
	return b
}

// randomFlow returns an IPv4 or IPv6 flow, with or without a tag.
func randomFlow(rng *rand.Rand) roce.Flow {
	b := randomBytes(rng, 48)
	size := 4 + 12*rng.IntN(2)
	src, _ := netip.AddrFromSlice(b[:size])
	dst, _ := netip.AddrFromSlice(b[16:][:size])
	return roce.Flow{
		Src:          src,
		Dst:          dst,
		SrcMAC:       roce.MAC(b[32:]),
		DstMAC:       roce.MAC(b[38:]),
		TrafficClass: b[44],
		HopLimit:     b[45],
		VLAN:         roce.Tag{Present: b[46]&1 == 0, PCP: b[46] >> 5, ID: uint16(b[47])},
		SrcPort:      uint16(rng.Uint32()),
		IPID:         uint16(rng.Uint32()),
		FlowLabel:    rng.Uint32N(1 << 20),
	}
}

// checkStamp compares a stamped batch, in a dirty buffer, with the plain encoder.
func checkStamp(t rapid.TB, rng *rand.Rand, shape Shape, n int, psn roce.PSN) {
	for _, level := range simd.Levels {
		simd.Use(level)
		checkStampOnce(t, rng, shape, n, psn)
	}
}

func checkStampOnce(t rapid.TB, rng *rand.Rand, shape Shape, n int, psn roce.PSN) {
	flow := randomFlow(rng)
	dest := roce.QPN(rng.Uint32N(roce.Mask24))
	rkey := roce.RKey(rng.Uint32())
	ackReq := rng.IntN(2) == 0
	to := Destination{QPN: dest, RKey: rkey, PKey: uint16(rng.Uint32())}
	if shape.Opcode.Is(roce.IsSend|roce.IsWrite) && rng.IntN(2) == 0 {
		to.Service = roce.UC
	}
	template := NewTemplate(&flow, to, shape)
	stride := max(template.FrameLen()+Slack, LeastStride)
	records := randomBytes(rng, n*shape.RecordLen())
	got := bytes.Repeat([]byte{0xa5}, (n+1)*stride)
	template.Stamp(got, stride, records, psn, ackReq)
	for i := range n {
		p := roce.Packet{BTH: roce.BTH{
			MigReq: true, PKey: to.PKey, DestQP: dest, PSN: psn.Add(i), AckReq: ackReq && i == n-1,
		}}
		shape.Expand(&p, records[i*shape.RecordLen():], rkey, make([]byte, shape.Size))
		p.Opcode |= to.Service
		if want := roce.Encode(nil, &flow, &p); !bytes.Equal(got[i*stride:][:template.FrameLen()], want) {
			t.Fatalf("%v, %+v, frame %d of %d:\n got %x\nwant %x",
				simd.InUse(), shape, i, n, got[i*stride:][:template.FrameLen()], want)
		}
	}
	if bytes.Count(got[n*stride:], []byte{0xa5}) != stride {
		t.Fatalf("%+v: Stamp wrote past its last slot", shape)
	}
}

func TestStampEqualsEncodeAtEverySize(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for size := uint16(1); size <= uint16(roce.MaxMTU); size++ {
		checkStamp(t, rng, Shape{Opcode: roce.WriteOnly, Repeat: true, Size: size}, 3, roce.Mask24-1)
		for n := 1; size <= MaxInline && n < 12; n++ {
			checkStamp(t, rng, Shape{Opcode: roce.WriteOnly, Size: size}, n, roce.Mask24-4)
		}
	}
}

func TestStampEqualsEncode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape := rapid.SampledFrom([]Shape{
			{Opcode: roce.FetchAdd, Size: 8}, {Opcode: roce.WriteOnly, Size: 4}, {Opcode: roce.WriteOnly, Size: 8},
			{Opcode: roce.WriteOnly, Size: 16}, {Opcode: roce.CompareSwap, Size: 8},
			{Opcode: roce.WriteOnly, Size: 20}, {Opcode: roce.WriteOnly, Size: 32}, {Opcode: roce.WriteOnly, Size: 64},
			{Opcode: roce.WriteOnly, Repeat: true, Size: 256},
		}).Draw(t, "shape")
		psn := roce.PSN(0).Add(rapid.IntRange(-1<<23, 1<<23).Draw(t, "psn"))
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		checkStamp(t, rng, shape, rapid.IntRange(1, 700).Draw(t, "frames"), psn)
	})
}

func TestStampEqualsEncodeForEveryOpcode(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, op := range []roce.Opcode{roce.SendOnly, roce.SendOnlyImmediate, roce.WriteOnly, roce.WriteOnlyImmediate} {
		for _, size := range []int{1, 3, 4, 5, 8, 9, 16, 100, 256, 1021, 4096} {
			shape := Repeated(op, size)
			for n := 1; n < 10; n++ {
				checkStamp(t, rng, shape, n, roce.Mask24-2)
			}
		}
	}
	for n := 1; n < 40; n++ {
		checkStamp(t, rng, AtomicAnswers, n, roce.Mask24-2)
	}
}

func TestSegmentsEqualEncode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		simd.Use(rapid.SampledFrom(simd.Levels).Draw(t, "level"))
		flow := randomFlow(rng)
		to := Destination{
			QPN: roce.QPN(rng.Uint32N(roce.Mask24)), RKey: roce.RKey(rng.Uint32()), PKey: uint16(rng.Uint32()),
			Service: [...]roce.Opcode{roce.RC, roce.UC}[rng.IntN(2)],
		}
		kinds := make([]Segment, 1+rng.IntN(4))
		for i := range kinds {
			kinds[i].Opcode = roce.Opcode(rng.IntN(int(roce.WriteOnlyImmediate) + 1))
			kinds[i].Length = rng.Uint32()
			kinds[i].Size = uint16(rng.IntN(1 + int(roce.MaxMTU)>>rng.IntN(12)))
		}
		g := NewSegmenter(&flow, to)
		for range 30 {
			kind := kinds[rng.IntN(len(kinds))]
			if kind.Length += rng.Uint32N(8) / 7; kind.Opcode.Is(roce.EndsMessage) {
				kind.Length = uint32(kind.Size)
			}
			own, psn, ackReq := rng.IntN(2) == 0, roce.PSN(rng.Uint32N(roce.Mask24)), rng.IntN(2) == 0
			segments := make([]Segment, 1+rng.IntN(3))
			var want [][]byte
			for i := range segments {
				s := &segments[i]
				*s = kind
				s.Immediate, s.Addr, s.Word = rng.Uint32(), rng.Uint64(), rng.Uint64()
				p := roce.Packet{
					BTH: roce.BTH{
						Opcode: s.Opcode | to.Service, MigReq: true, PKey: to.PKey, DestQP: to.QPN, PSN: psn.Add(i),
						AckReq: ackReq && i == len(segments)-1, Solicited: s.Opcode.Is(roce.HasImmediate),
					},
					RETH: roce.RETH{Addr: s.Addr, RKey: to.RKey, Length: s.Length}, Immediate: s.Immediate,
					Payload: bytes.Repeat(le.AppendUint64(nil, s.Word), 512)[:s.Size],
				}
				if own {
					s.Payload = randomBytes(rng, int(s.Size))
					p.Payload = s.Payload
				}
				want = append(want, roce.Encode(nil, &flow, &p))
			}
			n, size := g.Alike(append(segments, Segment{Opcode: kind.Opcode, Size: kind.Size + 1}))
			slots := randomBytes(rng, n*size)
			if g.Stamp(slots, size, segments, psn, ackReq); !bytes.Equal(slots, bytes.Join(want, nil)) {
				t.Fatalf("%+v:\n got %x\nwant %x", segments, slots, want)
			}
		}
	})
}

func TestFill(t *testing.T) {
	for _, level := range simd.Levels {
		simd.Use(level)
		for at := range 40 {
			for n := range 350 {
				got, want := make([]byte, 400), make([]byte, 400)
				Fill(got[at:at+n], 0x0807060504030201)
				copy(want[at:at+n], bytes.Repeat([]byte{1, 2, 3, 4, 5, 6, 7, 8}, n))
				if !bytes.Equal(got, want) {
					t.Fatalf("%v: %d bytes at %d: %x", level, n, at, got)
				}
			}
		}
	}
}

func TestStampAllocatesNothing(t *testing.T) {
	flow := randomFlow(rand.New(rand.NewPCG(1, 2)))
	template := NewTemplate(&flow, Destination{QPN: 17, RKey: 1}, Shape{Opcode: roce.WriteOnly, Size: 8})
	dst := make([]byte, 64*256)
	records := make([]byte, 64*16)
	if n := testing.AllocsPerRun(10, func() { template.Stamp(dst, 256, records, 0, true) }); n != 0 {
		t.Errorf("%v allocations a batch", n)
	}
}

func BenchmarkStamp(b *testing.B) {
	const batch, ring = 256, 2048
	flow := roce.Flow{Src: netip.MustParseAddr("192.0.2.1"), Dst: netip.MustParseAddr("192.0.2.2")}
	template := NewTemplate(&flow, Destination{QPN: 17, RKey: 1}, Shape{Opcode: roce.WriteOnly, Size: 8})
	dst := make([]byte, ring*128)
	records := randomBytes(rand.New(rand.NewPCG(1, 2)), batch*16)
	for _, level := range simd.Levels {
		simd.Use(level)
		b.Run(string(level), func(b *testing.B) {
			for i := 0; i < b.N; i += batch {
				template.Stamp(dst[i%ring*128:], 128, records, roce.PSN(i&roce.Mask24), true)
			}
		})
	}
}
