package input

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/workload"
)

func frame(text string) []byte {
	b, _ := hex.DecodeString(strings.ReplaceAll("020000000002 020000000001"+text, " ", ""))
	return b
}

const (
	ends4 = "c0000205 c0000209"
	ends6 = prefix6 + "05" + prefix6 + "09"
)

// traffic has frames with what each becomes: the fields of its flow and its length, or nothing.
var traffic = []struct {
	name, frame, fields string
	length              int
}{
	{"a snap length", "0800 4500 05dc 0000 4000 4006 0000" + ends4 + "04d2 0050", ends4 + "04d2 0050 06", 1500},
	{"options and a VLAN", "8100 0064 0800 4600 0020 0000 0000 4011 0000" + ends4 + "01010101 0001 0002 0008 0000",
		ends4 + "0001 0002 11", 32},
	{"padding", "0800 4500 0014 0000 0000 4001 0000" + ends4 + "ffffffffffff", ends4 + "0000 0000 01", 20},
	{"a first fragment", "0800 4500 0100 0000 2000 4011 0000" + ends4 + "0001 0002", ends4 + "0001 0002 11", 256},
	{"a later fragment", "0800 4500 0100 0000 0020 4011 0000" + ends4 + "0001 0002", ends4 + "0000 0000 11", 256},
	{"no length before TSO", "0800 4500 0000 0000 4000 4006 0000" + ends4 + "04d2 0050 00", ends4 + "04d2 0050 06", 25},
	{"IPv6", "86dd 60000000 0100 06 40" + ends6 + "04d2 0050", ends6 + "04d2 0050 06", 296},
	{"extensions",
		"86dd 60000000 0100 00 40" + ends6 + "2c01 000000000000 0000000000000000 1100 0001 00000000 0001 0002",
		ends6 + "0001 0002 11", 296},
	{"a later fragment of IPv6", "86dd 60000000 0010 2c 40" + ends6 + "1100 0100 00000000 0001 0002",
		ends6 + "0000 0000 11", 56},
	{name: "ARP", frame: "0806 0001 0800 0604 0001"},
	{name: "the wrong version", frame: "0800 6500 0014 0000 0000 4001 0000" + ends4},
	{name: "cut in the addresses", frame: "0800 4500 05dc 0000 4000 4006 0000 c0000205 c0"},
	{"cut in the ports", "0800 4500 05dc 0000 4000 4006 0000" + ends4 + "04d2 00", ends4 + "0000 0000 06", 1500},
	{"padding in place of ports", "0800 4500 0014 0000 4000 4006 0000" + ends4 + "01020304", ends4 + "0000 0000 06",
		20},
	{"cut in an extension", "86dd 60000000 0100 00 40" + ends6 + "06", ends6 + "0000 0000 00", 296},
}

func trafficFrames() (frames [][]byte) {
	for _, c := range traffic {
		frames = append(frames, frame(c.frame))
	}
	return frames
}

func TestEachIPPacketIsAReport(t *testing.T) {
	for _, c := range traffic {
		want := ""
		if c.fields != "" {
			want = fmt.Sprintf("%d/0=%024x", keyOf(c.fields), c.length)
		}
		spec := Spec{Traffic: true, Sizes: dta.Sizes{Size: 12}}
		if got, err := parse(bytes.NewReader(capturetest.Pcap(frame(c.frame))), spec); err != nil || got != want {
			t.Errorf("%s: %s, %v; want %s", c.name, got, err, want)
		}
	}
	spec := Spec{Traffic: true, Lists: 3, Mix: workload.Mix{dta.KeyIncrement: 2, dta.Append: 1}}
	stats, err := Parse(bytes.NewReader(capturetest.Pcap(trafficFrames()...)), spec, func(r *dta.Report) error {
		if r.Primitive == dta.Append && r.Key >= 3 {
			t.Errorf("%+v", r)
		}
		return nil
	})
	told := strings.Join(stats.Remarks(&File{}, &spec), "; ")
	if err != nil || stats.Reports != [dta.NumPrimitives]uint64{dta.KeyIncrement: 8, dta.Append: 4} ||
		!strings.Contains(told, "2 frames that are not IP, 1 frames that are cut before their addresses") ||
		!strings.Contains(told, "3 packets that are cut before their ports") {
		t.Errorf("%+v, %v: %s", stats, err, told)
	}
	if _, err := parse(strings.NewReader(clean), spec); !strings.Contains(fmt.Sprint(err), "not a capture") {
		t.Error(err)
	}
}

var trafficSpecs = []Spec{
	{Traffic: true}, {Traffic: true, Primitive: dta.KeyIncrement, Speed: 3},
	{Traffic: true, Primitive: dta.Append, Lists: 3}, {Traffic: true, Sizes: dta.Sizes{Size: 12}},
	{Traffic: true, Mix: workload.Mix{dta.KeyWrite: 1, dta.KeyIncrement: 2}},
}

// captures returns some frames in the forms that are read in bulk, with times that sometimes run backwards.
func captures(t testing.TB, random *rand.Rand, frames [][]byte) [][]byte {
	var pcap, pcapng bytes.Buffer
	old := pcapgo.NewWriter(&pcap)
	ng, err := pcapgo.NewNgWriter(&pcapng, layers.LinkTypeEthernet)
	err = errors.Join(err, old.WriteFileHeader(1<<16, layers.LinkTypeEthernet))
	for i, f := range frames {
		info := gopacket.CaptureInfo{
			Timestamp:     capturetest.Start.Add(time.Duration(i+random.IntN(3)) * time.Millisecond),
			CaptureLength: len(f), Length: len(f) + random.IntN(2),
		}
		err = errors.Join(err, old.WritePacket(info, f), ng.WritePacket(info, f))
	}
	if err = errors.Join(err, ng.Flush()); err != nil {
		t.Fatal(err)
	}
	return [][]byte{pcap.Bytes(), pcapng.Bytes()}
}

func TestPacketsInBulkEqualPlain(t *testing.T) {
	random := rand.New(rand.NewPCG(15, 16))
	draw := func(n, kinds int) (frames [][]byte) {
		for range n {
			f := frame(traffic[random.IntN(kinds)].frame)
			f[min(29, len(f)-1)] = byte(random.Uint32()) // in the source address
			frames = append(frames, f)
		}
		return frames
	}
	for _, spec := range trafficSpecs {
		const packets, wholeFlows = 600, 9
		for _, file := range captures(t, random, draw(packets, wholeFlows)) {
			compare(t, file, spec, iotest.HalfReader)
			if spec.Speed == 0 && spec.Mix.Total() == 0 {
				checkBulk(t, file, spec, packets)
			}
		}
		for _, file := range capturetest.Forms(draw(60, len(traffic))) {
			compare(t, file, spec, whole)
		}
		for range 40 {
			for _, file := range captures(t, random, draw(60, len(traffic))) {
				file = bytes.Repeat(file, 1+random.IntN(2))
				for range random.IntN(8) {
					file[random.IntN(len(file))] = byte(random.Uint32() >> random.IntN(32))
				}
				compare(t, file, spec, whole)
			}
		}
	}
}

func FuzzPacketsInBulk(f *testing.F) {
	for i := range trafficSpecs {
		for _, file := range captures(f, rand.New(rand.NewPCG(17, 18)), trafficFrames()) {
			f.Add(file, uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, file []byte, kind uint8) {
		compare(t, file, trafficSpecs[int(kind)%len(trafficSpecs)], whole)
	})
}

func FuzzTraffic(f *testing.F) {
	for _, frame := range trafficFrames() {
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		ignore := func(*dta.Report) error { return nil }
		stats, err := Parse(bytes.NewReader(capturetest.Pcap(frame)), Spec{Traffic: true}, ignore)
		if err != nil || stats.Reports[dta.KeyWrite]+stats.Skipped[NotIP]+stats.Skipped[CutAddresses] != 1 {
			t.Errorf("%+v, %v", stats, err)
		}
	})
}

func opened(t *testing.T, content []byte, o Options) *Reports {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, content, 0o666); err != nil {
		t.Fatal(err)
	}
	r, err := Open(t.Context(), path, o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestReportersAreNumberedAsTheyAppear(t *testing.T) {
	var frames [][]byte
	for _, from := range []string{"05 0001", "06 0001", "05 0002", "05 0001", "05 0001"} {
		host, port, _ := strings.Cut(from, " ")
		frames = append(frames, frame("0800 4500 0027 0000 0000 4011 0000 c00002"+host+"c0000209"+port+
			"9c68 0013 0000 01 00 02 00000001 00000002"))
	}
	for by, want := range map[Reporters]string{OneReporter: "00000", ByAddress: "12111", ByAddressAndPort: "12311"} {
		var got string
		visit := func(_ dta.Primitive, batch *dta.Reports) error {
			got += strings.Repeat(fmt.Sprint(batch.Reporter), batch.Len())
			return nil
		}
		r := opened(t, capturetest.Pcap(frames...), Options{Spec: Spec{Reporters: by}, Count: 10})
		if err := r.Each(t.Context(), Batches{Batch: visit}); err != nil || got != want {
			t.Errorf("%s, %v; want %s", got, err, want)
		}
		got = ""
		loop, err := r.Hold(t.Context(), nil)
		if _ = workload.EachRun(loop, loop.Mix, dta.Sizes{}, visit); err != nil || got != want+want {
			t.Errorf("in a loop: %s, %v; want %s twice", got, err, want)
		}
	}
}

func TestNoReportLeavesBeforeItsTime(t *testing.T) {
	for _, times := range [][4]string{
		{"10", "10.2", "10.1", "1.04e1"},
		{"1900000000.000", "1900000000.200000001", "1900000000.1", "1900000000.4"},
		{"2030-01-02 23:59:59.9", "2030/01/03T00:00:00.1", "2030-01-03T00:00:00Z", "2030-01-03T01:00:00.3+01:00"},
	} {
		text := "key,ts,value\n"
		for key, time := range times {
			text += fmt.Sprintf("%d,%s,1\n", key, time)
		}
		var told []string
		r := opened(t, []byte(text), Options{
			Spec: Spec{Speed: 4, Columns: Columns{Time: "ts"}}, Notice: func(text string) { told = append(told, text) },
		})
		start := time.Now()
		var seen int
		err := r.Each(t.Context(), Batches{Batch: func(_ dta.Primitive, batch *dta.Reports) error {
			for _, key := range batch.Keys {
				if due := [...]time.Duration{0, 50, 50, 100}[key] * time.Millisecond; time.Since(start) < due {
					t.Errorf("%v: report %d came after %v", times, key, time.Since(start))
				}
				seen++
			}
			return nil
		}})
		if err != nil || seen != 4 || !strings.Contains(fmt.Sprint(told), "backwards in "+r.file.Name+": 1 reports") {
			t.Errorf("%v: %d reports, %v, %q", times, seen, err, told)
		}
	}
}

func TestAReplayHandsOnWhatIsDueAndEndsWithItsContext(t *testing.T) {
	r := opened(t, []byte("time,key,value\n0,1,1\n9999999,2,2\n"), Options{Spec: Spec{Speed: 1}})
	ctx, cancel := context.WithCancel(t.Context())
	err := r.Each(ctx, Batches{Batch: func(dta.Primitive, *dta.Reports) error {
		cancel()
		return nil
	}})
	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
