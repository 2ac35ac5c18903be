package input

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/dta"
)

// keyOf returns the key of a flow's fields, given in hexadecimal.
func keyOf(fields string) uint32 {
	b, _ := hex.DecodeString(strings.ReplaceAll(fields, " ", ""))
	return crc32.ChecksumIEEE(b)
}

const prefix6 = "20010db8 00000000 00000000 000000"

var (
	key4    = keyOf("c0000205 c0000209 04d2 0050 06")
	key6    = keyOf(prefix6 + "05" + prefix6 + "09 04d2 0050 06")
	keyPing = keyOf("c0000205 c0000209 0000 0000 01")
	export  = Spec{
		Primitive: dta.KeyIncrement, Columns: Columns{Key: []string{"sa", "da", "sp", "dp", "pr"}, Value: "ibyt"},
	}
)

var flowVectors = map[string]uint32{
	"192.0.2.5:1234-192.0.2.9:80/6":                     key4,
	" 192.0.2.5:1234 - 192.0.2.9:80/TCP ":               key4,
	"[2001:db8::5]:1234-[2001:db8::9]:80/tcp":           key6,
	"[2001:DB8:0:0:0:0:0:5]:1234-[2001:db8::0009]:80/6": key6,
	"192.0.2.5:0-192.0.2.9:0/icmp":                      keyPing,
}

func TestFlowKeys(t *testing.T) {
	for text, want := range flowVectors {
		if key, err := ParseKey(text); err != nil || key.Number != want || !key.IsFlow {
			t.Errorf("%s: %+v, %v", text, key, err)
		}
	}
	for text, want := range map[string]string{
		"2001:db8::5:1234-2001:db8::9:80/6":           "ambiguous",
		"[::ffff:192.0.2.5]:1-[::ffff:192.0.2.9]:2/6": "ambiguous",
		"192.0.2.5:1-[2001:db8::9]:2/6":               "IPv4 and the other IPv6",
		"192.0.2.5:1234-192.0.2.9:80":                 "write it as",
		"192.0.2.5-192.0.2.9:80/6":                    "write it as",
		"[2001:db8::5]-[2001:db8::9]/58":              "write it as",
		"192.0.2.5:65536-192.0.2.9:80/6":              "source port 65536 does not fit",
		"192.0.2.5:1-192.0.2.09:80/6":                 "the destination",
		"[fe80::1%eth0]:1-[fe80::2]:80/6":             "zone",
		"192.0.2.5:1-192.0.2.9:http/6":                "destination port",
		"192.0.2.5:1-192.0.2.9:80/256":                "8 bits",
		"192.0.2.5:1-192.0.2.9:80/quic":               "unknown",
	} {
		if _, err := ParseKey(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v, want %s", text, err, want)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	for text := range flowVectors {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := ParseKey(text); err == nil && key.IsFlow {
			if again, err := ParseKey(key.Flow.String()); err != nil || again != key {
				t.Errorf("%q is %+v, and then %+v, %v", text, key, again, err)
			}
		}
	})
}

const nfdump = `ts,te,td,sa,da,sp,dp,pr,flg,ipkt,ibyt
2030-01-02 15:04:05,2030-01-02 15:04:06,1.000,192.0.2.5,192.0.2.9,1234,80,TCP,...AP.SF,5,700
2030-01-02 15:04:05,2030-01-02 15:04:06,1.000,2001:db8::5,2001:db8::9,1234,80,TCP,...AP.SF,6,800
2030-01-02 15:04:07,2030-01-02 15:04:07,0.000,192.0.2.5,192.0.2.9,0,0,ICMP,........,1,84
Summary
flows,bytes,packets,avg_bps,avg_pps,avg_bpp
3,1584,12,6336,6,132
`

var exports = []string{
	nfdump,
	`"` + strings.NewReplacer(",", `";"`, "\n", "\"\r\n\"").Replace(nfdump) + `"`,
	"ts,te,td,sa,da,sp,dp,pr,flg,ipkt,ibyt\nNo matching flows\nSummary\nflows,bytes\n0,0\n" + nfdump,
	"Flows\nSA\tDA\tSP\tDP\tPR\tIBYT\n192.0.2.5\t192.0.2.9\t1234\t80\t6\t700\n" +
		"2001:db8::5\t2001:db8::9\t1234\t80\t6\t800\n192.0.2.5\t192.0.2.9\t\t\t1\t84\n",
	`{"sa":"192.0.2.5","da":"192.0.2.9","sp":1234,"dp":80,"pr":"tcp","ibyt":700}
	{"ibyt":800,"sa":"2001:db8::5","da":"2001:db8::9","sp":1234,"dp":80,"pr":6}
	{"sa":"192.0.2.5","da":"192.0.2.9","pr":1,"ibyt":84}`,
}

func TestFlowExportsAreReadAsTheyAre(t *testing.T) {
	want := fmt.Sprintf("%d/0=%016x %d/0=%016x %d/0=%016x", key4, 700, key6, 800, keyPing, 84)
	for _, text := range exports {
		if got, err := parse(strings.NewReader(text), export); err != nil || got != want {
			t.Errorf("%q: %s, %v", text, got, err)
		}
		compare(t, []byte(text), export, whole)
	}
	rows := "192.0.2.5:1234-192.0.2.9:80/6,700\n[2001:db8::5]:1234-[2001:db8::9]:80/tcp,800\n" +
		"192.0.2.5:0-192.0.2.9:0/1,84"
	for header, columns := range map[string]Columns{
		"": {}, "key,value\n": {}, "Flow,Bytes\n": {[]string{"flow"}, "bytes", ""},
	} {
		spec := Spec{Primitive: dta.KeyIncrement, Columns: columns}
		if got, err := parse(strings.NewReader(header+rows), spec); err != nil || got != want {
			t.Errorf("%q: %s, %v", header, got, err)
		}
	}
}

func TestFaultsOfNamedColumns(t *testing.T) {
	timed := replays
	for _, c := range []struct {
		spec       Spec
		text, want string
	}{
		{export, "Flows of today\n" + strings.Replace(nfdump, "ibyt", "bytes", 1),
			`line 2, column 1: no column is named "ibyt"; the header has "ts,te,td,sa,`},
		{export, "a;b\n1;2\n", `no column is named "sa"; the header has "a,b"`},
		{export, strings.Replace(nfdump, "2001:db8::9", "192.0.2.9", 1), "line 3, column 5: one of"},
		{export, strings.Replace(nfdump, "1234,80", "1234,", 1), "line 2, column 7: the destination port"},
		{export, strings.Replace(nfdump, "700", "1.2 M", 1), "line 2, column 11: the ibyt"},
		{export, strings.Replace(nfdump, "flows,bytes", "1,2", 1), "line 6"},
		{export, `{"sa":"192.0.2.5","da":"192.0.2.9","pr":1}`, "line 1, column 1: the ibyt is missing"},
		{keyWrites, "2001:db8::5:1-2001:db8::9:2/6,1\n1,1", "line 1, column 1: the key"},
		{keys, "1\nfe80::5:1-fe80::9:2/6", "line 2, column 1"},
		{timed, "key,value\n1,2", `no column is named "time"`},
		{timed, "1,2,3", `no column is named "key"`},
		{timed, "time;key;value\n1,5;1;2", "line 2, column 1: the time"},
		{timed, "time,key,value\n01/02/2030 10:00:00,1,2", "line 2, column 1: the time"},
		{timed, "time,key,value\n1900000000000,1,2", "too large for seconds"},
		{timed, "time,key,value\n+Inf,1,2", "too large for seconds"},
		{timed, "time,key,value\n,1,2", "the time is missing"},
	} {
		if _, err := parse(strings.NewReader(c.text), c.spec); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q: %v, want %s", c.text, err, c.want)
		}
	}
}

var mixedTables = []string{
	"primitive,key,hop,value\nkeywrite,7,,1\nAppend,1,,2\nKey-Increment,7,,3\npostcarding,7,5,4\n,8,,5\n",
	"value;list;Primitive;key;hop\n1;;keywrite;7;\n2;1;append;;\n3;;keyincrement;7;\n4;;postcard;7;5\n5;;;8;\n",
	`{"primitive":"keywrite","key":7,"value":1}
	{"primitive":"append","list":1,"value":2}
	{"key":7,"value":3,"primitive":"keyincrement"}
	{"primitive":"postcard","key":7,"hop":5,"value":4}
	{"key":8,"value":5}`,
}

func TestThePrimitiveColumnIsObeyed(t *testing.T) {
	const want = "keywrite 7 0 00000001,append 1 0 0000000000000002,keyincrement 7 0 0000000000000003," +
		"postcard 7 5 00000004,keywrite 8 0 00000005,"
	spec := Spec{Lists: 2, Sizes: dta.Sizes{EntrySize: 8}}
	for _, text := range mixedTables {
		var got string
		_, err := Parse(strings.NewReader(text), spec, func(r *dta.Report) error {
			got += fmt.Sprintf("%v %d %d %x,", r.Primitive, r.Key, r.Hop, r.Data)
			return nil
		})
		if err != nil || got != want {
			t.Errorf("%q: %s, %v", text, got, err)
		}
		compare(t, []byte(strings.Repeat(text+"\n", 50)), spec, whole)
		if got, err := parse(strings.NewReader(text), keys); err != nil || got != "7/0= 8/0=" {
			t.Errorf("the keys of %q: %s, %v", text, got, err)
		}
	}
}

func FuzzNamedColumns(f *testing.F) {
	for i, text := range append(exports, mixedTables...) {
		f.Add([]byte(text), uint8(i/len(exports)))
	}
	f.Add([]byte("time,key,value\n1.5,1,2\n2030-01-02 15:04:05.25,1,2"), uint8(2))
	renamed := Spec{Lists: 2, Columns: Columns{Key: []string{"sp"}, Value: "ibyt"}}
	f.Fuzz(func(t *testing.T, text []byte, kind uint8) {
		spec := []Spec{export, twoLists, {Speed: 1}, renamed}[kind%4]
		spec.Lists = 2
		compare(t, append(text, bytes.Repeat([]byte("\n"), stepReach)...), spec, whole)
	})
}
