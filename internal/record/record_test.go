package record

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocegen/rocegen/internal/simd"
)

// plainField is a field as the manual describes it, with no code of the product.
type plainField struct {
	typeName, value string
	length          int
	a, b            uint64
}

func plainSplitMix(seed, n uint64) (z uint64) {
	z = seed + (n+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func drawField(t *rapid.T) (f plainField) {
	lengths := map[string]int{"u8": 1, "le16": 2, "be16": 2, "le32": 4, "be32": 4, "le64": 8, "be64": 8}
	f.typeName = rapid.SampledFrom([]string{"u8", "le16", "be16", "le32", "be32", "le64", "be64",
		"bytes"}).Draw(t, "type")
	values := []string{"", "%[1]d", "random", "column(c)"}
	if f.length = lengths[f.typeName]; f.length == 0 {
		f.length = rapid.OneOf(rapid.IntRange(1, 40), rapid.IntRange(200, 300)).Draw(t, "length")
		f.typeName += fmt.Sprint(f.length)
	} else {
		values = append(values, "seq+%[1]d", "slot+%[1]d", "lap+%[1]d", "key", "now", "sender", "random(%[1]d..%[2]d)")
	}
	if f.typeName == "le32" || f.typeName == "be32" {
		values = append(values, "crc32", "crc32", "crc32")
	}
	f.value = rapid.SampledFrom(values).Draw(t, "value")
	f.b = rapid.Uint64().Draw(t, "b") >> (64 - 8*min(8, f.length))
	f.a = rapid.Uint64Max(f.b).Draw(t, "a")
	return f
}

func (f plainField) String() string {
	switch {
	case f.value == "":
		return "_:" + f.typeName
	case strings.Contains(f.value, "%"):
		return "_:" + f.typeName + "=" + fmt.Sprintf(f.value, f.a, f.b)
	}
	return "_:" + f.typeName + "=" + f.value
}

type plainReport struct {
	seed, number, seq, slots, now, sender uint64
	key                                   uint32
	columns                               []byte
}

func (f plainField) appendTo(b []byte, r *plainReport) []byte {
	draw := func(offset int) uint64 { return plainSplitMix(plainSplitMix(r.seed, 1<<63+uint64(offset)), r.number) }
	if f.value == "column(c)" {
		b, r.columns = append(b, r.columns[:f.length]...), r.columns[f.length:]
		return b
	}
	if f.value == "random" && f.typeName[1] == 'y' {
		for end := len(b) + f.length; len(b) < end; {
			if z := draw(len(b)); end-len(b) >= 8 {
				b = le.AppendUint64(b, z)
			} else {
				b = append(b, byte(z))
			}
		}
		return b
	}
	span := new(big.Int).Add(new(big.Int).SetUint64(f.b-f.a), big.NewInt(1))
	value := map[string]uint64{
		"%[1]d": f.a, "seq+%[1]d": r.seq + f.a, "slot+%[1]d": r.seq%r.slots + f.a, "lap+%[1]d": r.seq/r.slots + f.a,
		"key": uint64(r.key), "now": r.now, "sender": r.sender, "crc32": uint64(crc32.ChecksumIEEE(b)),
		"random":               draw(len(b)),
		"random(%[1]d..%[2]d)": f.a + span.Rsh(span.Mul(span, new(big.Int).SetUint64(draw(len(b)))), 64).Uint64(),
	}[f.value]
	stored := append(le.AppendUint64(nil, value), make([]byte, f.length)...)[:f.length]
	if f.typeName[0] == 'b' {
		slices.Reverse(stored)
	}
	return append(b, stored...)
}

func TestTheEncoderEqualsAPlainOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.SliceOfN(rapid.Custom(drawField), 1, 14).Draw(t, "fields")
		var texts []string
		for _, f := range fields {
			texts = append(texts, f.String())
		}
		format, err := Parse(strings.Join(texts, ","))
		if err != nil {
			t.Fatal(err)
		}
		number := func(name string) uint64 { return rapid.Uint64().Draw(t, name) }
		r := plainReport{seed: number("seed"), now: number("now"), sender: number("sender")}
		r.slots = rapid.Uint64Range(1, 300).Draw(t, "slots")
		n, stride := rapid.IntRange(1, 150).Draw(t, "n"), format.Len+rapid.IntRange(0, 9).Draw(t, "gap")
		b := Batch{Seq: number("seq")>>1 | rapid.SampledFrom([]uint64{0, 0xffc0}).Draw(t, "carry"),
			Width: NumberLen + format.ColumnsLen}
		noise := number("noise")
		for i := range n * b.Width {
			b.Data = append(b.Data, byte(plainSplitMix(noise, uint64(i))))
		}
		var want []byte
		for i := range n {
			data := b.Data[i*b.Width:]
			r.seq, r.number, r.columns, r.key = b.Seq+uint64(i), le.Uint64(data), data[NumberLen:], be.Uint32(data)
			b.Keys = append(b.Keys, r.key)
			var record []byte
			for _, f := range fields {
				record = f.appendTo(record, &r)
			}
			if field := format.Check(record, r.seq, r.slots); field != nil {
				t.Fatalf("the check refuses %+v of %x", field, record)
			}
			want = append(append(want, record...), bytes.Repeat([]byte{0xee}, stride-format.Len)...)
		}
		simd.Use(rapid.SampledFrom(simd.Levels).Draw(t, "level"))
		e := NewEncoder(format, &Ring{Slots: r.slots}, r.sender)
		e.Seed = r.seed
		e.SetNow(r.now)
		got := bytes.Repeat([]byte{0xee}, n*stride)
		e.Encode(got, stride, &b)
		e.format.Seal(got, stride, n)
		if inLap := min(uint64(n), r.slots-b.Seq%r.slots); !format.CheckAll(want, stride, int(inLap), b.Seq, r.slots) {
			t.Fatalf("%v: the check of a batch refuses %x", texts, want)
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("%v:\n got %x\nwant %x", texts, got, want)
		}
	})
}

func TestCheckSeesEveryChangedByte(t *testing.T) {
	for _, text := range []string{"a:be16=seq+1,b:u8=slot,c:le32=lap,d:bytes3=0x010203",
		"a:le64=now,_:bytes5,s:be32=crc32",
		"_:bytes60,s:le32=crc32", "a:le16=9,b:be64=seq,c:u8=random(1..2)"} {
		format, _ := Parse(text)
		record := make([]byte, format.Len)
		e := NewEncoder(format, &Ring{Slots: 10}, 0)
		e.Encode(record, format.Len, &Batch{Seq: 25, Keys: []uint32{0}, Data: make([]byte, NumberLen)})
		e.format.Seal(record, format.Len, 1)
		for i := range record {
			record[i] ^= 4
			if format.Check(record, 25, 10) == nil || format.CheckAll(record, format.Len, 1, 25, 10) {
				t.Errorf("%s: byte %d may change", text, i)
			}
			record[i] ^= 4
		}
	}
}

func TestWrongFieldsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a:le32,":                    `field 2, "": expected NAME:TYPE`,
		"a:le24":                     `"a:le24": the type is`,
		"a:bytes0":                   "the type is",
		"a:u8=256":                   "does not fit in 8 bits",
		"a:bytes2=0x10000":           "does not fit in 16 bits",
		"a:u8=-1":                    "a number from 0",
		"a:u8,a:u8":                  "another field has that name",
		"a:le16=crc32":               "le32 or be32",
		"a:bytes8=seq":               "is a number",
		"a:u8=key+1":                 "only seq",
		"a:u8=random(5..4)":          "A up to B",
		"a:u8=random(0..256)":        "up to 255",
		"_:u8=column":                "name its column",
		"a:bytes1048576,b:u8=random": "at most 1 MiB",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func fitted(text string, recordLen int, length uint64) (Ring, error) {
	r, err := ParseRing(text)
	if err == nil {
		err = r.Settle(recordLen)
	}
	if err == nil {
		err = r.Fit(recordLen, length)
	}
	return r, err
}

func TestRingsFitTheirRegion(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "100 slots",
		"offset=15,stride=20":               "49 slots",
		"tail=le64@500":                     "50 slots",
		"offset=8,tail=u8@0,every=100":      "9 slots",
		"tail=le64@0":                       "the tail at offset 0 overlaps the slots",
		"offset=16,tail=le64@0,head=u8@7":   "overlaps the head at offset 7",
		"slots=101":                         "end at 1010",
		"slots=1,head=le64@993":             "the head at offset 993 leaves the region",
		"stride=9":                          "shorter than the record",
		"slots=50,every=499":                "would overlap the next",
		"offset=1,tail=u8@0,pointers=bytes": "too few for 99 slots",
		"slots=1,slots=2":                   "each once",
	} {
		r, err := fitted(text, 10, 1000)
		if got := fmt.Sprint(r.Slots, " slots, ",
			err); !strings.Contains(got, want) || (err == nil) != (want[0] <= '9' && len(want) < 10) {
			t.Errorf("%s: %s", text, got)
		}
	}
}

func TestResume(t *testing.T) {
	for _, c := range []struct {
		ring       string
		tail, head uint64
		want       string
	}{
		{"tail=le64@0,head=le64@8", 107, 100, "107 100"},
		{"tail=le64@0,head=le64@8", 100, 101, "beyond the tail"},
		{"tail=le64@0,head=le64@8", 117, 100, "beyond the tail"},
		{"tail=u8@0,head=u8@8", 3, 250, "259 250"},
		{"tail=le64@0,head=u8@8", 515, 250, "515 506"},
		{"tail=le64@0,head=u8@8", 3, 250, "beyond the tail"},
		{"tail=u8@0,head=le64@8", 3, 506, "515 506"},
		{"tail=u8@0,head=u8@8,pointers=index", 2, 14, "18 14"},
		{"tail=u8@0,head=u8@8,pointers=index", 16, 14, "not of a ring"},
		{"tail=le16@0,head=le16@8,pointers=bytes", 40, 8, "10 2"},
		{"head=le16@8,pointers=bytes", 0, 9, "not of a ring"},
	} {
		r, err := fitted("offset=16,slots=16,"+c.ring, 4, 1000)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintln(r.Resume(c.tail, c.head)); !strings.Contains(got, c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func FuzzLayout(f *testing.F) {
	f.Add("t:le64=now,s:be32=seq+1,d:le16=random(0..4095),c:bytes3=column(x),_:bytes9=random,z:le32=crc32",
		"offset=128,slots=7,tail=le64@0,head=u8@64,pointers=index,every=1Ki", "lap+1")
	f.Add("a:bytes2=0x0102", "stride=5,tail=le16@900,pointers=bytes", "crc32")
	f.Fuzz(func(t *testing.T, fields, place, immediate string) {
		format, err := Parse(fields)
		if err != nil || format.SetImmediate(immediate) != nil {
			return
		}
		memory := []byte(strings.Repeat(fields+place, 4096)[:4096])
		r, err := fitted(place, format.Len, uint64(len(memory)))
		if err != nil {
			return
		}
		b := Batch{Seq: 5, Keys: []uint32{1}, Width: NumberLen + format.ColumnsLen}
		b.Data = make([]byte, b.Width)
		record := memory[r.At(r.Slots-1):]
		e := NewEncoder(format, &r, 0)
		e.Encode(record, format.Len, &b)
		e.format.Seal(record, format.Len, 1)
		e.Immediate(&b, record)
		if field := format.Check(record, b.Seq, r.Slots); field != nil {
			t.Errorf("the check refuses %+v", field)
		}
		if held, err := r.Held(memory, format.Len); err == nil {
			_ = slices.Collect(held)
		}
	})
}
