package input

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/simd"
)

// flowLayouts are a header and a row, in which $S and $D are addresses, $p a port, $P a protocol, $V a value,
// $T a date and $t a number of seconds.
var flowLayouts = [][2]string{
	{"ts,td,sa,da,sp,dp,pr,flg,ibyt," + strings.Repeat("x,", 30) + "tr",
		"$T,0.5,$S,$D,$p,$p,$P,...A..,$V," + strings.Repeat("0-0-0,", 30) + "$T"},
	{"sa,da,sp,dp,pr,ts,ibyt\r", "$S,$D,$p,$p,$P,$t,$V\r"},
	{"  sIP|  dIP|sPort|dPort|pro|bytes|sTime|", " $S|   $D|  $p|$p| $P|  $V|$T|"},
	{`"sa";"da";"sp";"dp";"pr";"n";"ibyt";"ts"`, `"$S";"$D";"$p";"$p";"$P";"a;b";"$V";"$T"`},
	{"version srcaddr dstaddr srcport dstport protocol bytes start action", "2 $S $D $p $p $P $V $t ACCEPT"},
	{"#fields\tts\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\torig_ip_bytes", "$t\t$S\t$p\t$D\t$p\t$P\t$V"},
	{"", `{"ts":$t,"id.orig_h":"$S","id.orig_p":$p,"id.resp_h":"$D","id.resp_p":$p,"proto":"$P","orig_ip_bytes":$V}`},
}

var flowSpecs = []Spec{{}, {Primitive: dta.KeyIncrement, Speed: 2}, {Primitive: dta.Append, Lists: 3}}

var placeholder = regexp.MustCompile(`\$.`)

// flowSample is sample for flows.
func flowSample(random *rand.Rand, layout [2]string, lines, damageEvery int) []byte {
	protocols := []string{"tcp", "TCP", "6", "udp", "17", "icmp", "1", "sctp", "GRE", "ipv6-icmp"}
	text := []byte(layout[0] + "\n")
	for line := range lines {
		start, length := len(text), []int{4, 4, 4, 16}[random.IntN(4)]
		when := time.Unix(1_900_000_000, 0).UTC().Add(time.Duration(line+random.IntN(3)) * time.Second / 8)
		text = append(text, placeholder.ReplaceAllStringFunc(layout[1]+"\n", func(name string) string {
			switch name[1] {
			case 'S', 'D':
				b := make([]byte, length)
				for i := range b {
					b[i] = byte(random.IntN(256) >> random.IntN(6))
				}
				address, _ := netip.AddrFromSlice(b)
				return address.String()
			case 'p':
				return fmt.Sprint(random.IntN(1<<16) >> random.IntN(16))
			case 'P':
				return protocols[random.IntN(len(protocols))]
			case 'T':
				return when.Format("2006-01-02 15:04:05.999")
			case 't':
				return fmt.Sprintf("%.3f", float64(when.UnixMilli())/1000)
			}
			return fmt.Sprint(random.Uint32() >> random.IntN(32))
		})...)
		if damageEvery > 0 && random.IntN(damageEvery) == 0 {
			text = damaged(random, text, start)
		}
	}
	return text
}

func TestFlowsInBulkEqualPlain(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	defer simd.Use(simd.InUse())
	for _, level := range []simd.Level{simd.Portable, simd.InUse()} {
		simd.Use(level)
		for _, spec := range flowSpecs {
			for _, layout := range flowLayouts {
				const lines = 600
				text := flowSample(random, layout, lines, 0)
				checkBulk(t, text, spec, lines)
				compare(t, text, spec, iotest.HalfReader)
				for range 60 {
					compare(t, flowSample(random, layout, 20, 8), spec, whole)
				}
			}
		}
	}
}

func FuzzFlowsInBulk(f *testing.F) {
	random := rand.New(rand.NewPCG(9, 10))
	for i := range flowSpecs {
		for _, layout := range flowLayouts {
			f.Add(flowSample(random, layout, 5, 0), uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte, kind uint8) {
		text = slices.Concat(text, bytes.Repeat([]byte("\n"), 2*stepReach))
		compare(t, text, flowSpecs[int(kind)%len(flowSpecs)], whole)
	})
}

func TestRowsInsideAQuotedCellAreNoReports(t *testing.T) {
	rows := strings.Repeat("1,2,x\n", 400)
	compare(t, []byte("key,value,note\n"+rows+"3,4,\"\n"+rows+"\"\n"+rows+"5,x,\n"), keyWrites, whole)
}

func TestAnAddressIsReadAsNetipReadsIt(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	defer simd.Use(simd.InUse())
	for i := range 200_000 {
		simd.Use(simd.Levels[i%len(simd.Levels)])
		var drawn [16]byte
		for i := range drawn {
			drawn[i] = byte(random.IntN(256) >> random.IntN(8) * random.IntN(2))
		}
		address, _ := netip.AddrFromSlice(drawn[:4+12*random.IntN(2)])
		text := address.AppendTo(nil)
		for n := random.IntN(3); n > 0 && len(text) > 0; n-- {
			text = damaged(random, text, 0)
		}
		if random.IntN(4) == 0 && len(text) > 0 {
			text[random.IntN(len(text))] = byte(random.Uint32())
		}
		want, _ := netip.ParseAddr(string(text))
		end := []string{",", `"`, "\n"}[random.IntN(3)]
		line := fmt.Appendf(nil, "192.0.2.5,%s%s", text, strings.Repeat(end, stepReach))
		other, cell := span{0, 9}, span{10, 10 + len(text)}
		var got netip.Addr
		first, isFirst := addresses4(line, cell, other)
		if second, ok := addresses4(line, other, cell); ok != isFirst || ok && second != first<<32|first>>32 {
			t.Fatalf("%q is %x as the source, and %x as the destination", text, first, second)
		} else if ok {
			got, _ = netip.AddrFromSlice(binary.LittleEndian.AppendUint32(nil, uint32(first)))
		} else if address6(line, cell, &drawn) {
			got = netip.AddrFrom16(drawn)
		}
		mayDecline := want.Is6() && (want.As16()[0]|want.As16()[1] == 0 || bytes.ContainsAny(text, ".%"))
		if got != want && (got.IsValid() || !mayDecline) {
			t.Fatalf("%q: %v, want %v", text, got, want)
		}
	}
}

func TestCellsAreFoundAtEveryLevel(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 14))
	defer simd.Use(simd.InUse())
	for range 5000 {
		b := make([]byte, random.IntN(400))
		every := 1 + random.IntN(10)
		var want []uint16
		for i := range b {
			if b[i] = byte(random.Uint32()); random.IntN(every) == 0 {
				b[i] = ','
			}
		}
		wantLength := slices.IndexFunc(append(b, '\n'), func(c byte) bool { return c == '"' || c == '\r' || c == '\n' })
		for i, c := range b[:wantLength] {
			if c == ',' {
				want = append(want, uint16(i))
			}
		}
		wanted := random.IntN(70)
		for _, level := range simd.Levels {
			simd.Use(level)
			ends := make([]uint16, wanted+simd.CellsSlack+1)
			length, count := findCells(b, ',', ends[:len(ends)-1])
			n := min(wanted, len(want))
			if length != wantLength || count != len(want) || !slices.Equal(ends[:n], want[:n]) ||
				ends[len(ends)-1] != 0 {
				t.Fatalf("%s, %q: %d bytes, %d delimiters at %v", level, b, length, count, ends)
			}
		}
	}
}
