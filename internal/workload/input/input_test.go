package input

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/rocegen/rocegen/internal/dta"
)

var (
	keyWrites = Spec{Primitive: dta.KeyWrite, Sizes: dta.Sizes{Size: 4}}
	postcards = Spec{Primitive: dta.Postcard}
	keys      = Spec{Primitive: dta.KeyWrite, KeysOnly: true}
	twoLists  = Spec{Primitive: dta.Append, Lists: 2}
)

// Parse visits each report with the plain reader.
func Parse(from io.Reader, spec Spec, visit func(*dta.Report) error) (Stats, error) {
	r := &reading{spec: spec}
	r.visit = func(report *dta.Report) error {
		r.stats.Reports[report.Primitive]++
		return visit(report)
	}
	err := r.read(from)
	return r.stats, err
}

func parseBatches(from io.Reader, spec Spec, out *batcher) (Stats, error) {
	r := &reading{spec: spec}
	r.blocks, _ = from.(*blocks)
	err := r.readInto(from, out)
	return r.stats, err
}

func discard() *batcher {
	return &batcher{left: math.MaxUint64, visit: func(*batch) error { return nil }}
}

// parse returns each report as key/hop=data.
func parse(in io.Reader, spec Spec) (string, error) {
	var got []string
	_, err := Parse(in, spec, func(r *dta.Report) error {
		got = append(got, fmt.Sprintf("%d/%d=%x", r.Key, r.Hop, r.Data))
		return nil
	})
	return strings.Join(got, " "), err
}

func encoded(e encoding.Encoding, text string) string {
	out, _ := e.NewEncoder().String(text)
	return out
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

const clean = "key,value\n1,10\n167772261,4000000000\n"

// asSaved all mean the same as clean.
var asSaved = []string{
	clean,
	"1,10\n167772261,4000000000",
	"\ufeffkey,value\r\n1,10\r\n167772261,4000000000\r\n\x1a",
	"key,value\r1,10\r167772261,4000000000\r",
	"sep=;\nKEY;Value\n1;10\n;\n\n167772261;4000000000;\n",
	"value\tnote\tkey\n10\t\t1\n4000000000\ta, b; c\t167772261\n",
	"1 10\n  167772261   4000000000  \n",
	"1,\t10\n167772261,\t4000000000\n",
	` "key" , "value"` + "\n" + `" 1", '10'` + "\n" + `="167772261",4000000000` + "\u00a0\n",
	"2024 export of key, value pairs\n\"by site\",3\n,,\n,key,value\n,1,10\n,167772261,4000000000\n",
	"Flows of the day\n\n1,10\n# a remark, at length\n167772261,4000000000\n",
	"# key,value\n1,10\n\ufeffkey,value\n167772261,4000000000\n",
	"note,key,value\n\"two\n9,9\n\"\"lines\"\"\",1,10\n# 5\" caf\xe9,167772261,4000000000\n",
	"001,10.0\n10.0.0.101,0xEE6B2800\n",
	"+1,1.0E+01\n010.000.000.101,4.000000000e9\n",
	`{"key":1,"value":10.0}` + "\n\n" + `{ "n":{"key":[7,"}\""]}, "Value" : "0xee6b2800", "k\u0065y":"10.0.0.101"}`,
	encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), clean),
	encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), clean),
	gzipped(clean),
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range asSaved {
		for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, err := parse(in, keyWrites); err != nil || got != "1/0=0000000a 167772261/0=ee6b2800" {
				t.Errorf("%q: %s, %v", text, got, err)
			}
		}
		if got, err := parse(strings.NewReader(text), keys); err != nil || got != "1/0= 167772261/0=" {
			t.Errorf("the keys of %q: %s, %v", text, got, err)
		}
	}
}

func TestWideTextWithoutAMarkIsRefused(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		_, err := parse(strings.NewReader(encoded(unicode.UTF16(order, unicode.IgnoreBOM), clean)), keyWrites)
		if err == nil || !strings.Contains(err.Error(), "byte-order mark") {
			t.Error(err)
		}
	}
}

func TestEachPrimitive(t *testing.T) {
	for _, c := range []struct {
		spec       Spec
		text, want string
	}{
		{postcards, "7,5,9", "7/5=00000009"},
		{postcards, "hop,value,key\n5,9,7", "7/5=00000009"},
		{twoLists, "Value,List\n9,1", "1/0=00000009"},
		{Spec{Primitive: dta.KeyIncrement}, "1,18446744073709551615", "1/0=ffffffffffffffff"},
		{Spec{Sizes: dta.Sizes{Size: 12}}, "1,2\n1,18446744073709551616",
			"1/0=000000000000000000000002 1/0=000000010000000000000000"},
		{Spec{}, "1,0\n1,0x100000000", "1/0=00000000 1/0=0000000100000000"},
		{keys, "5\n6", "5/0= 6/0="},
		{keyWrites, "key,value\n", ""},
		{keyWrites, "", ""},
	} {
		if got, err := parse(strings.NewReader(c.text), c.spec); err != nil || got != c.want {
			t.Errorf("%q: %s, %v", c.text, got, err)
		}
	}
}

func TestFaultsAreNamedWithTheirPlace(t *testing.T) {
	for _, c := range []struct {
		spec       Spec
		text, want string
	}{
		{keyWrites, "4294967296,1", "line 1, column 1: the key 4294967296 does not fit in 32 bits"},
		{keyWrites, "1,4294967296",
			"line 1, column 2: the value 4294967296 does not fit in 32 bits; longer data needs Options.Size"},
		{Spec{Primitive: dta.KeyIncrement}, "1,18446744073709551616", "64 bits"},
		{keyWrites, "7;1,5", `line 1, column 2: the value "1,5" is no whole number`},
		{keys, "999\n1,000", "line 2"},
		{keys, "1,037", "one number with commas"},
		{keyWrites, "primitive,key,value\nkeywrite,1,2\nwrite,1,2", `line 3, column 1: "write" is no primitive`},
		{keyWrites, `{"key":1,"value":2}` + "\n" + `{"key":1,"value":2,"primitive":"postcard"}`, "line 2"},
		{keyWrites, "7,1,5", "line 1, column 3"},
		{keyWrites, "key,value\r\n\r\n7,1,5", "line 3, column 3"},
		{keyWrites, "value,key\n1,\"1,5\"", "line 2, column 2"},
		{keyWrites, "1.2E+09,1\n2,2", "line 1, column 1: the key \"1.2E+09\" has an exponent"},
		{keyWrites, "1,1.25E+01", "has an exponent"},
		{keyWrites, "1,1.5", "no whole number"},
		{keyWrites, "1,2.000", "ambiguous"},
		{keyWrites, "1,1.000.000.000", "ambiguous"},
		{keyWrites, "1.2.3.256,1", "no IPv4 address"},
		{keyWrites, "-1,1\n2,2", "line 1, column 1: the key \"-1\" has a minus sign"},
		{keyWrites, "abc,1\n2,2", "line 1, column 1"},
		{keyWrites, "1\n2,2", "line 1, column 2: the value is missing"},
		{keyWrites, "1,1\n#N/A,2", "line 2, column 1"},
		{keyWrites, "1,1\n#####,2", "line 2, column 1"},
		{keyWrites, "flow,bytes\n1,2", "line 1, column 1: \"flow,bytes\" is neither"},
		{keyWrites, "only words", "is neither"},
		{keyWrites, "key,value,Key\n1,2,3", "line 1, column 3: two columns"},
		{keyWrites, "key,value\n1,\"2\n3,4\n", "line 2, column 2: the quote"},
		{keyWrites, `{"key":1,"value":-2}`, "line 1, column 18"},
		{keyWrites, `{"key":1,"key":2,"value":3}`, "two members"},
		{keyWrites, `{"key":1,"value":null}`, "no whole number"},
		{keyWrites, `{}`, "the key is missing"},
		{keyWrites, `{"key":1,"value":2}` + "\n" + `{"key":1,`, "line 2, column 9"},
		{keyWrites, `[{"key":1,"value":2}]`, "jq"},
		{keyWrites, "PK\x03\x04", "save the sheet as CSV"},
		{keyWrites, gzipped(clean)[:30], "unexpected EOF"},
		{keys, "1\n1,5", "line 2, column 2"},
		{postcards, "1,0,1", "line 1, column 2: hop 0"},
		{postcards, "1,6,1", "hop 6"},
		{twoLists, "1,1\n2,1", "line 2, column 1: list 2 is unknown"},
	} {
		if _, err := parse(strings.NewReader(c.text), c.spec); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: %v, want %s", c.text, err, c.want)
		}
	}
}

func TestEndlessInputIsRefusedAtItsLimit(t *testing.T) {
	for start, repeated := range map[string]string{"1,": "1", "1,1\n2,\"": "\n", "{": " ", "": "a title\n"} {
		rest := strings.NewReader(strings.Repeat(repeated, 1<<20))
		_, err := parse(io.MultiReader(strings.NewReader(start), rest), keyWrites)
		if read := rest.Size() - int64(rest.Len()); !errors.As(err, new(*placeError)) || read > 4*MaxLine {
			t.Errorf("%q: %v, after %d bytes", start, err, read)
		}
	}
}

func FuzzParse(f *testing.F) {
	for i, text := range asSaved {
		f.Add([]byte(text), uint8(i))
	}
	f.Add([]byte("\xd4\xc3\xb2\xa1\x02\x00\x04\x00"), uint8(0))
	f.Fuzz(func(t *testing.T, b []byte, kind uint8) {
		spec := Spec{Primitive: dta.Primitive(kind % 4), Lists: 2, Sizes: dta.Sizes{Size: int(kind & 4)},
			KeysOnly: kind&8 != 0}
		_, _ = Parse(bytes.NewReader(b), spec, func(r *dta.Report) error {
			whole := *r
			whole.Redundancy = 1
			err := dta.ParseReport(whole.Append(nil), new(dta.Report))
			if !spec.KeysOnly && err != nil || r.Primitive == dta.Append && r.Key >= 2 {
				t.Errorf("%+v is no report: %v", r, err)
			}
			return nil
		})
	})
}
