package input

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/usage"
)

func testdata(t testing.TB, name string) string {
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func named(key, value string) Spec {
	return Spec{Columns: Columns{Key: strings.Split(key, ","), Value: value}}
}

func timed(s Spec, column string, unit time.Duration) Spec {
	s.Speed, s.Columns.Time, s.TimeUnit = 1, column, unit
	return s
}

// outcome returns a text's Key-Increment reports as key,value, then what was skipped, the span and the error.
func outcome(text string, spec Spec) string {
	var words []string
	spec.Primitive = dta.KeyIncrement
	stats, err := Parse(strings.NewReader(text), spec, func(r *dta.Report) error {
		var value uint64
		_, _ = fmt.Sscanf(fmt.Sprintf("%x", r.Data), "%x", &value)
		words = append(words, fmt.Sprint(r.Key, ",", value))
		return nil
	})
	if skipped := stats.counts().InputSkipped; skipped != nil {
		words = append(words, fmt.Sprint(skipped)[len("map"):])
	}
	if stats.Span > 0 {
		words = append(words, stats.Span.Round(time.Millisecond).String())
	}
	if err != nil {
		words = append(words, err.Error())
	}
	return strings.Join(words, " ")
}

// The keys of flows from 192.0.2.5 to 198.51.100.9, and from 2001:db8::5 to 2001:db8::9.
const (
	web  = "3966884577," // TCP from 40001 to 443
	dns  = "3654627130," // UDP from 40002 to 53
	dns6 = "290956614,"
	ping = "1136174927,"
)

func keyFor(fields string) string { return fmt.Sprint(keyOf(fields), ",") }

var (
	ping6   = keyFor(ends6 + "0000 0000 3a")
	replays = Spec{Speed: 1}
	packet  = Spec{Traffic: true}
)

func TestTheSampleFiles(t *testing.T) {
	for _, c := range []struct {
		name string
		spec Spec
		want string
	}{
		{"zeek-conn.log", replays, web + "1400 " + dns6 + "80 100ms"},
		{"zeek-conn.log", Spec{Columns: Columns{Value: "orig_bytes"}}, web + "900 [no_value:1]"},
		{"zeek-conn.log", named("3,5,4,6,7", "10"), web + "1400 " + dns6 + "80"},
		{"fields-prefix.log", Spec{}, web + "1400 368299532,800"},
		{"nfdump-frag6.csv", replays, web + "700 3471143238,2900 1s"},
		{"nfdump-new-icmp.csv", replays, web + "700 " + keyFor("c6336409 c0000205 0000 0000 01") + "56 100ms"},
		{"icmp-type-dot-code.csv", Spec{}, ping + "84"},
		{"vpc-nodata.log", replays, web + "700 [no_data:1]"},
		{"argus-man.csv", replays, web + "700 [not_ip:1 status:1]"},
		{"no-header.csv", named("1,3,2,4,5", "7"), web + "700 " + dns + "90"},
		{"no-protocol-column.csv", named("Address A,Address B,Port A,Port B,=tcp", "Bytes"), web + "1500"},
		{"no-protocol-column.csv", named("1,3,2,4,=6", "=1"), web + "1"},
		{"time-ns.json", timed(Spec{}, "time_flow_start_ns", time.Nanosecond), "1,1 2,1 200ms"},
		{"one-late-time.csv", replays, "1,1 2,1 3,1 19h25m0s"},
		{"mpls.pcap", packet, web + "100 " + dns6 + "80"},
		{"pppoe.pcap", packet, dns6 + "80 " + web + "100"},
		{"ethernet-and-loopback.pcapng", packet, dns6 + "80 " + web + "100"},
		{"cisco-hdlc.pcap", packet, web + "100 " + dns6 + "80"},
	} {
		if got := outcome(testdata(t, c.name), c.spec); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

// exported has a file in the form of each exporter, and what a replay of it gives.
var exported = []struct{ tool, text, want string }{
	{"nfdump", `ts,te,td,sa,da,sp,dp,pr,ipkt,ibyt,ra
2030-01-02 15:04:05,2030-01-02 15:04:05,0.000,192.0.2.5,198.51.100.9,0,2048,ICMP,1,84,0.0.0.0
2030-01-02 15:04:06,2030-01-02 15:04:06,0.000,2001:db8::5,2001:db8::9,0,32768,ICMP6,1,104,0.0.0.0
2030-01-02 15:04:07,2030-01-02 15:04:07,0.000,2001:db8::5,2001:db8::9,7,9,UDP-L,1,60,0.0.0.0
Summary
flows,bytes,packets,avg_bps,avg_pps,avg_bpp
3,248,3,992,1,82
`, ping + "84 " + ping6 + "104 " + keyFor(ends6+"0007 0009 88") + "60 [totals:1] 2s"},
	{"nfdump", `firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows
2030-01-02 15:04:05.100,0.000,58,2001:db8::5,0,2001:db8::9,128.0,1,104,1
2030-01-02 15:04:05.350,0.000,17,192.0.2.5,40002,198.51.100.9,53,1,90,1
`, ping6 + "104 " + dns + "90 250ms"},
	{"Zeek", strings.ReplaceAll(`#separator \x09
#path|conn
#open|2030-01-02-00-00-00
#fields|ts|id.orig_h|id.orig_p|id.resp_h|id.resp_p|proto|orig_ip_bytes|tunnel_parents
#types|time|addr|port|addr|port|enum|count|set[string]
1900000000.5|2001:db8::5|128|2001:db8::9|129|icmp|104|(empty)
1900000001.0|192.0.2.5|0|198.51.100.9|0|unknown_transport|20|-
#close|2030-01-02-01-00-00
#fields|ts|id.orig_h|id.orig_p|id.resp_h|id.resp_p|proto|orig_ip_bytes|tunnel_parents
1900000002.0|192.0.2.5|8|198.51.100.9|0|icmp|84|-
`, "|", "\t"), ping6 + "104 " + ping + "84 [unnamed_protocol:1] 1.5s"},
	{"Zeek", `{"ts":1.5,"id.orig_h":"192.0.2.5","id.orig_p":8,"id.resp_h":"198.51.100.9","id.resp_p":0,"proto":"icmp"}
{"ts":2,"id":{"orig_h":"192.0.2.5","orig_p":8,"resp_h":"198.51.100.9","resp_p":0},"proto":"icmp","orig_ip_bytes":84}
`, ping + "84 [no_value:1]"},
	{"Argus", `StartTime,Flgs,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,TotBytes,SrcBytes
2030/01/02 10:00:00.5, e ,tcp,192.0.2.5,40001,   ->,198.51.100.9,https,900,700
2030/01/02 10:00:01.0, e ,arp,192.0.2.5,,  who,192.0.2.9,,42,42
2030/01/02 10:00:01.5, e ,icmp,192.0.2.5,0x0008,  <->,198.51.100.9,0x0100,196,98
2030/01/02 10:00:01.5, e ,lldp,02:00:00:00:00:01,,   ->,01:80:c2:00:00:0e,,64,64
2030/01/02 10:00:02.0, e ,ipip,192.0.2.5,,   ->,192.0.2.9,,64,64
2030/01/02 10:00:02.5, e ,rtp,192.0.2.5,40002,   ->,198.51.100.9,53,90,90
`, web + "700 " + ping + "98 " + keyFor(ends4+"0000 0000 5e") + "64 " + dns + "90 [not_ip:2] 2s"},
	{"SiLK", `        sIP|         dIP|sPort|dPort|pro|packets|bytes|   flags|                  sTime|
  192.0.2.5|198.51.100.9|40001|  443|  6|      5|  700|FS PA   |2030/01/02T15:04:05.100|
  192.0.2.5|198.51.100.9|    0| 2048|  1|      1|   84|        |2030/01/02T15:04:05.600|
`, web + "700 " + ping + "84 500ms"},
	{"goflow2", strings.NewReplacer("T", `{"type":"SFLOW_5","time_flow_start_ns":19000000`, "\n\t", ",").Replace(
		`T00000000000,"bytes":700,"src_addr":"192.0.2.5","dst_addr":"198.51.100.9"
	"proto":"tcp","src_port":40001,"dst_port":443,"as_path":[]}
T00100000000,"bytes":60,"src_addr":"","dst_addr":"","proto":"hopopt","src_port":0,"dst_port":0}
T00300000000,"bytes":104,"src_addr":"2001:db8::5","dst_addr":"2001:db8::9"
	"proto":"IPv6-icmp","src_port":0,"dst_port":0}
`), web + "700 " + ping6 + "104 [no_data:1] 300ms"},
	{"goflow2", `{"TimeFlowStart":5,"Bytes":90,"SrcAddr":"192.0.2.5","DstAddr":"198.51.100.9","Proto":17,` +
		`"SrcPort":40002,"DstPort":53}`, dns + "90"},
	{"AWS VPC", `start srcaddr dstaddr srcport dstport protocol bytes log-status
1900000000 - - - - - - SKIPDATA
1900000000 2001:db8::5 2001:db8::9 40002 53 17 80 OK
1900000060 192.0.2.5 198.51.100.9 0 0 1 84 OK
`, dns6 + "80 " + ping + "84 [no_data:1] 1m0s"},
	{"CICFlowMeter", `Flow ID,Src IP,Src Port,Dst IP,Dst Port,Protocol,Timestamp,Total Length of Fwd Packet,Label
a,192.0.2.5,40001,198.51.100.9,443,6,13/01/2030 11:59:59 AM,1.234567E7,NeedManualLabel
b,192.0.2.5,40002,198.51.100.9,53,17,13/01/2030 01:00:00 PM,90.0,NeedManualLabel
`, web + "12345670 " + dns + "90 1h0m1s"},
	{"CICFlowMeter", ` Source IP, Source Port, Destination IP, Destination Port, Protocol, Timestamp,` +
		`Total Length of Fwd Packets, Fwd Header Length, Fwd Header Length
,,,,,,bytes,bytes,bytes
192.0.2.5,40001,198.51.100.9,443,6,7/1/2030 8:59,700,20,20
192.0.2.5,40002,198.51.100.9,53,17,7/1/2030 9:00,90,8,8
,,,,,,,,
Total,,,,,,790,28,28
`, web + "700 " + dns + "90 [totals:1 units:1] 1m0s"},
}

// resaved returns a file as Windows and spreadsheets write it again.
func resaved(text string) map[string]string {
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	forms := map[string]string{
		"as it is": text, "Notepad": "\ufeff" + windows, "gzip": gzipped(text),
		"PowerShell": encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), windows),
		"zstd":       string(capturetest.Zstd([]byte(text))),
	}
	if text[0] == '{' {
		return forms
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	delimiter := string(delimiterOf([]byte(lines[len(lines)-1])))
	width := 0
	for _, line := range lines {
		width = max(width, strings.Count(line, delimiter))
	}
	for name, joint := range map[string]string{"commas": ",", "semicolons": ";", "tabs": "\t", "quotes": `","`} {
		quote := joint[:len(joint)/3]
		for _, line := range lines {
			line += strings.Repeat(delimiter, width-strings.Count(line, delimiter)) // a sheet is a rectangle
			forms[name] += quote + strings.ReplaceAll(line, delimiter, joint) + quote + "\r\n"
		}
	}
	return forms
}

func TestEachExporterNeedsNoOptionsHoweverItsFileWasSaved(t *testing.T) {
	for _, c := range exported {
		for form, text := range resaved(c.text) {
			if got := outcome(text, replays); got != c.want {
				t.Errorf("%s, %s:\n got %s\nwant %s", c.tool, form, got, c.want)
			}
		}
		var told []string
		opened(t, []byte(c.text), Options{Notice: func(text string) { told = append(told, text) }})
		if len(told) != 1 || !strings.Contains(told[0], "has the columns of "+c.tool+": the key is ") {
			t.Errorf("%s: %q", c.tool, told)
		}
	}
	for _, name := range []string{"zeek-conn.log", "vpc-nodata.log", "argus-man.csv", "nfdump-new-icmp.csv"} {
		want := outcome(testdata(t, name), replays)
		for form, text := range resaved(testdata(t, name)) {
			if got := outcome(text, replays); got != want {
				t.Errorf("%s, %s:\n got %s\nwant %s", name, form, got, want)
			}
		}
	}
}

const (
	flowHeader = "sa,da,sp,dp,pr,ibyt\n"
	webRow     = "192.0.2.5,198.51.100.9,40001,443,tcp,700\n"
)

var chosenColumns = []struct {
	spec       Spec
	text, want string
}{
	{named("1,2,3,4,5", "6"), "Flows, all\n" + flowHeader + webRow + flowHeader + webRow, web + "700 " + web + "700$"},
	{named("1,2,3,4,5", "6"), "192.0.2.5,192.0.2.9,0,0,arp,28\n" + webRow, web + `700 \[not_ip:1\]$`},
	{named("1,2,3,4,5", "ibyt"), flowHeader + webRow, web + "700$"},
	{named("sa,da,=0,=0,=icmp", "6"), flowHeader + webRow, ping + "700$"},
	{named("2", "3"), "A title\n,4,5\n", "4,5$"},
	{named("3", "1"), "7 x 5\n8 y 6\n", "5,7 6,8$"},
	{timed(named("2", "3"), "1", time.Millisecond), "1000;1;2\n1250;3;4\n", "1,2 3,4 250ms$"},
	{timed(Spec{}, "", time.Microsecond), "time,key,value\n0,1,2\n2000,3,4\n", "1,2 3,4 2ms$"},
	{named("a.b", "c.d.e"), `{"a":{"b":1},"c":{"d":{"e":2}}}` + "\n" + `{"a":{"b":3},"a.b":4,"c":{"d.e":5}}` + "\n" +
		`{"a.b":6,"a":{"b":7},"c.d.e":8}`, "1,2 4,5 6,8$"},
	{Spec{}, "key,value," + flowHeader + "1,2," + webRow, "1,2$"},
	{Spec{}, flowHeader + webRow + ",,,,,700\n", web + `700 \[totals:1\]$`},
	// A damaged row is refused, wherever it stands.
	{named("1,2,3,4,5", "6"), "192.0.2.500,198.51.100.9,1,2,tcp,7\n" + webRow, "line 1, column 1: the source"},
	{named("1,2,3,4,5", "6"), "192.0.2.5,198.51.100.9,1,2,tcp,x\n" + webRow, "line 1, column 6: the value"},
	{named("1,2,3,4,5", "6"), webRow + "192.0.2.5,198.51.100.9,1,tcp,7\n", "line 2, column 6: the row has only 5"},
	{named("1,2,3,4,5", "6"), webRow + "1," + webRow, "line 2, column 7: the row has 7 cells and the table 6"},
	{named("1,2,3,4,5", "9"), webRow, "line 1, column 9: the value is missing"},
	{named("1,2,3,4,5", ""), webRow, `no column is named "value".*ValueColumn takes`},
	{Spec{}, flowHeader + webRow + ",,40001,443,tcp,700\n", "line 3, column 1"},
	{Spec{}, flowHeader + webRow + "a,b,c,d,e,f\n", "line 3, column 5"},
	{Spec{}, flowHeader + "192.0.2.5,198.51.100.9,40001,4.3,tcp,700\n", "line 2, column 4"},
	{Spec{}, flowHeader + "192.0.2.5,198.51.100.9,40001,443,tcp,\n", "line 2, column 6"},
	{Spec{}, flowHeader + "192.0.2.5,198.51.100.9,40001,443,tcp,1.2E7\n", "has an exponent"},
	{Spec{}, "sa,da,sp,dp,pr,ipkt\n" + webRow, `no column is named "ibyt"`},
	{Spec{}, "SrcAddr,DstAddr,Sport,Dport,Proto,TotBytes\n192.0.2.5,192.0.2.9,1,nonesuch,tcp,1", "ra -n"},
}

func TestColumnsByPositionConstantAndPath(t *testing.T) {
	for _, c := range chosenColumns {
		if got := outcome(c.text, c.spec); !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("%q:\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestAFileWithNothingUsableIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		flowHeader + "-,-,-,-,-,-\n": "only 1 rows without a flow", flowHeader: "holds no reports",
		"": "holds no reports",
	} {
		if _, err := open(t, text, Options{}); !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestAReplayTellsItsLengthBeforehand(t *testing.T) {
	var told string
	opened(t, []byte(testdata(t, "one-late-time.csv")),
		Options{Spec: Spec{Speed: 2}, Notice: func(s string) { told += s }})
	if !strings.HasSuffix(told, "will take 9h42m30s") {
		t.Error(told)
	}
}

func TestALongerFileAllocatesNoMore(t *testing.T) {
	header, row, _ := strings.Cut(testdata(t, "nfdump-frag6.csv"), "\n")
	for name, file := range map[string]func(n int) []byte{
		"export":  func(n int) []byte { return []byte(header + "\n" + strings.Repeat(row, n)) },
		"traffic": func(n int) []byte { return repeated(testdata(t, "mpls.pcap"), n) },
	} {
		allocations := func(n int) float64 {
			text := file(n)
			return testing.AllocsPerRun(1, func() {
				in := newBlocks(bytes.NewReader(text), 0, MaxLine/8)
				defer in.close()
				stats, err := parseBatches(in, Spec{Traffic: name == "traffic", Speed: 1}, discard())
				if err != nil || stats.Reports[dta.KeyWrite] != uint64(2*n) {
					t.Fatal(stats, err)
				}
			})
		}
		const noise = 100 // the race detector empties pools at random
		if short, long := allocations(batchLen), allocations(10*batchLen); long > short+noise {
			t.Errorf("%s: %v allocations, and %v for ten times as much", name, short, long)
		}
	}
}

func repeated(pcap string, n int) []byte { return []byte(pcap[:24] + strings.Repeat(pcap[24:], n)) }

func FuzzExports(f *testing.F) {
	specs := []Spec{{}, replays, {KeysOnly: true}}
	for _, c := range exported {
		for _, text := range resaved(c.text) {
			f.Add([]byte(text), uint8(len(text)%3))
		}
	}
	for _, c := range chosenColumns {
		f.Add([]byte(c.text), uint8(len(specs)))
		specs = append(specs, c.spec)
	}
	f.Fuzz(func(t *testing.T, text []byte, kind uint8) {
		compare(t, append(text, bytes.Repeat([]byte("\n"), stepReach)...), specs[int(kind)%len(specs)], whole)
	})
}
