package input

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
)

var specs = []Spec{
	keyWrites, {}, {Sizes: dta.Sizes{Size: 12}}, {Sizes: dta.Sizes{Size: 28}},
	postcards, twoLists, {Primitive: dta.KeyIncrement},
}

// layouts are a header and a row, in which K is the key, H the hop, V the value, T text and N any number.
// A is a key as an address, and X a hexadecimal value.
var layouts = [][2]string{
	{"", "K,H,V"}, {"key,hop,value", "K,H,V"}, {"", "K H V"}, {"value hop key", "V  H  K"}, {"", "K;H;V\r"},
	{"key,hop,value\r", `"K", "H", V` + "\r"}, {"note\tvalue\thop\tkey\tmore", "T\tV\tH\tK\tT"},
	{"key|note|hop|value|n", `K|"T|T"|H|V|N`}, {"note,key,hop,value,more", "T, K, H, V, T"},
	{"", `{"key":K,"hop":H,"value":V}`}, {"key,hop,value", "A,H,X"}, {"", `{"key":"A","hop":H,"value":"X"}`},
	{"", ` { "t": "T", "Value" : "V" ,"n":N,"o":{"key":[1]},"hop":H,"ok":true, "key": K } ` + "\r"},
}

var damage = []string{
	"", "0", "9", "00", "99999999999", "18446744073709551616", "\"", "'", "\\", ",", ";", " ",
	"\t", "\r", "\n", "\x00", "\x1a",
	"\ufeff", "\xff", "\xb0", ":", "/", "#", "# ", "-", ".", ".0", "e1", "0x", "=\"", "}", "{", "|", "\u00a0",
}

// damaged returns the text with a piece of damage after start.
func damaged(random *rand.Rand, text []byte, start int) []byte {
	at := start + random.IntN(len(text)-start)
	return slices.Replace(text, at, at+random.IntN(2), []byte(damage[random.IntN(len(damage))])...)
}

// sample returns lines of a layout, with a piece of damage in about one of so many, or with 0 in none.
func sample(random *rand.Rand, spec Spec, layout [2]string, lines, damageEvery int) []byte {
	fit := strings.NewReplacer()
	if spec.Primitive == dta.Append {
		fit = strings.NewReplacer("key", "list")
	}
	header := fit.Replace(layout[0])
	row := fit.Replace(layout[1])
	if spec.Primitive != dta.Postcard {
		noHop := strings.NewReplacer("H,V", "V", "H V", "V", "H;V", "V", "value hop", "value", "H  K", "K")
		if header == "" || strings.Contains(header, " ") {
			header = noHop.Replace(header)
			row = noHop.Replace(row)
		}
	}
	text := []byte(header + "\n")
	for range lines {
		start := len(text)
		for i, c := range []byte(row) {
			switch {
			case (c == 'K' || c == 'A') && spec.Primitive == dta.Append:
				text = fmt.Append(text, random.IntN(2))
			case c == 'V' && row[min(i+1, len(row)-1)] == 'a':
				text = append(text, c)
			case c == 'V' && (spec.Primitive == dta.KeyIncrement || spec.Sizes.Size > 4):
				text = fmt.Append(text, random.Uint64()>>(1+random.IntN(63)))
			case c == 'X':
				text = fmt.Appendf(text, []string{"%#x", "0X%09X"}[random.IntN(2)], random.Uint32()>>random.IntN(32))
			case c == 'A':
				text = fmt.Appendf(text, "%d.%d.%d.%d", random.IntN(5), random.IntN(256), random.IntN(256), 100+i)
			case c == 'K', c == 'V':
				text = fmt.Append(text, random.Uint32()>>random.IntN(32))
			case c == 'H':
				text = fmt.Append(text, 1+random.IntN(dta.Hops))
			case c == 'T':
				text = append(text, "a café 7"[:random.IntN(10)]...)
			case c == 'N':
				text = fmt.Append(text, float64(random.IntN(200)-100)/4)
			default:
				text = append(text, c)
			}
		}
		text = append(text, '\n')
		if damageEvery > 0 && random.IntN(damageEvery) == 0 {
			text = damaged(random, text, start)
		}
	}
	return text
}

// compare holds the batches of a text against the plain reader's reports, times and error. It reads the text as
// a stream, and as a file in blocks of a few lines.
func compare(t *testing.T, text []byte, spec Spec, through func(io.Reader) io.Reader) {
	t.Helper()
	var want []byte
	plain := &reading{spec: spec}
	plain.visit = func(r *dta.Report) error {
		plain.stats.Reports[r.Primitive]++
		short := *r
		short.Long = false // a batch does not keep the header form of a captured report
		want = binary.BigEndian.AppendUint64(short.Append(want), uint64(plain.stats.Span))
		return nil
	}
	wantErr := plain.read(bytes.NewReader(text))
	file := newBlocks(bytes.NewReader(text), 0, max(200, len(text)/40))
	defer file.close()
	for _, in := range []io.Reader{through(bytes.NewReader(text)), file} {
		var got []byte
		stats, err := parseBatches(in, spec, &batcher{left: math.MaxUint64, visit: func(b *batch) error {
			for i, key := range b.Keys {
				r := dta.Report{
					Primitive: b.primitive, Key: key, Data: b.Data[i*b.Width:][:b.Width],
					Redundancy: uint8(b.Redundancy), Immediate: b.Immediate,
				}
				var due time.Duration
				if len(b.Hops) > 0 {
					r.Hop = b.Hops[i]
				}
				if spec.Speed > 0 {
					due = b.dues[i]
				}
				got = binary.BigEndian.AppendUint64(r.Append(got), uint64(due))
			}
			return nil
		}})
		if !bytes.Equal(got, want) || stats != plain.stats || fmt.Sprint(err) != fmt.Sprint(wantErr) {
			t.Fatalf("%T, %+v, %.3000q: %+v and %v, want %+v and %v", in, spec, text, stats, err, plain.stats, wantErr)
		}
	}
}

func whole(r io.Reader) io.Reader { return r }

func TestBulkEqualsPlain(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, spec := range specs {
		for _, layout := range layouts {
			compare(t, sample(random, spec, layout, batchLen+500, 0), spec, iotest.HalfReader)
			for range 60 {
				compare(t, sample(random, spec, layout, 40, 12), spec, whole)
			}
		}
	}
}

// checkBulk checks that the plain reader has few of a text's reports, and that a file's are scanned in its blocks.
func checkBulk(t *testing.T, text []byte, spec Spec, reports int) {
	t.Helper()
	file := newBlocks(bytes.NewReader(text), 0, len(text)/8+1)
	defer file.close()
	read := &countingReader{Reader: file}
	plain, out := 0, discard()
	from := &reading{spec: spec, blocks: file, direct: out, visit: func(r *dta.Report) error {
		plain++
		return out.add(r)
	}}
	if err := from.read(read); err != nil || out.Len() != reports || plain > reports/8 || read.bytes > len(text)/2 {
		t.Errorf("%+v, %.200q: %d reports, %d read plainly, %d of %d bytes outside runs, %v",
			spec, text, out.Len(), plain, read.bytes, len(text), err)
	}
}

type countingReader struct {
	io.Reader
	bytes int
}

func (r *countingReader) Read(b []byte) (n int, err error) {
	n, err = r.Reader.Read(b)
	r.bytes += n
	return n, err
}

func TestRegularLinesAreReadInBulk(t *testing.T) {
	const lines = 1000
	random := rand.New(rand.NewPCG(3, 4))
	for _, spec := range specs {
		for _, layout := range layouts {
			checkBulk(t, sample(random, spec, layout, lines, 0), spec, lines)
		}
	}
}

func FuzzBulk(f *testing.F) {
	random := rand.New(rand.NewPCG(5, 6))
	for i, spec := range specs {
		for _, layout := range layouts {
			f.Add(sample(random, spec, layout, 4, 0), uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte, kind uint8) {
		// Empty lines let the bulk reader reach the last row.
		compare(t, slices.Concat(text, bytes.Repeat([]byte("\n"), stepReach)), specs[int(kind)%len(specs)], whole)
	})
}

func open(t *testing.T, text string, o Options) (*Reports, error) {
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	o.Spec = keyWrites
	return Open(t.Context(), path, o)
}

func TestTheCountEndsTheReadingBeforeAFault(t *testing.T) {
	text := strings.Repeat("1,2\n", 5000) + "x\n"
	for _, count := range []uint64{1, 77, batchLen, 5000} {
		if r, err := open(t, text, Options{Count: count}); err != nil || r.stats.Reports[dta.KeyWrite] != count {
			t.Errorf("count %d: %+v, %v", count, r.stats, err)
		}
	}
	if _, err := open(t, text, Options{Count: 5001}); err == nil || !strings.Contains(err.Error(), "line 5001,") {
		t.Error(err)
	}
}

func TestALoopRepeatsUpToTheCount(t *testing.T) {
	r, err := open(t, "1,7\n2,8\n3,9\n", Options{Loop: true, Count: 7})
	if err != nil {
		t.Fatal(err)
	}
	loop, err := r.Hold(t.Context(), nil)
	var got []string
	err = errors.Join(err, workload.Each(loop, &dta.Layout{}, func(r *dta.Report) error {
		got = append(got, fmt.Sprint(r.Key, r.Data[3]))
		return nil
	}))
	if text := strings.Join(got, ","); err != nil || text != "1 7,2 8,3 9,1 7,2 8,3 9,1 7" {
		t.Error(text, err)
	}
}

func TestALoopHasALimit(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads 33 million rows")
	}
	const lines = 1 << 16
	text := strings.Repeat(gzipped(strings.Repeat("1,2\n", lines)), MostLooped/lines)
	if _, err := open(t, text, Options{Loop: true}); err != nil {
		t.Error(err)
	}
	_, err := open(t, text+gzipped("1,2\n"), Options{Loop: true})
	if !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), "16,777,216") {
		t.Error(err)
	}
}

func BenchmarkBulk(b *testing.B) {
	const lines = 100_000
	for name, row := range map[string]string{"csv": "%d,%d\n", "json": `{"key":%d,"value":%d}` + "\n"} {
		var text []byte
		for i := range lines {
			text = fmt.Appendf(text, row, rand.Uint32(), i)
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				stats, _ := parseBatches(bytes.NewReader(text), keyWrites, discard())
				if stats.Reports[dta.KeyWrite] != lines {
					b.Fatal(stats)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*lines), "ns/report")
		})
	}
}
