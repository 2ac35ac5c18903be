package input

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// These tests hold the reader against other people's programs.

func size(payload string) int { return len(strings.ReplaceAll(payload, " ", "")) / 2 }

// ipv4 takes the ID and the fragment's field in one.
func ipv4(ends string, protocol, fragment int, payload string) string {
	return fmt.Sprintf("0800 4500 %04x %08x 40%02x 0000", 20+size(payload), fragment, protocol) + ends + payload
}

func ipv6(protocol int, payload string) string {
	return fmt.Sprintf("86dd 60000000 %04x %02x40", size(payload), protocol) + ends6 + payload
}

func zeros(n int) string { return strings.Repeat("00", n) }

var (
	segment  = "9c41 01bb 00000001 00000001 5010 0064 0000 0000"
	datagram = "9c42 0035 001c 0000" + zeros(20)
)

// runOn runs a script in a directory that has the capture as "trace".
func runOn(t *testing.T, capture []byte, script string) string {
	dir := t.TempDir()
	labtest.Check(t, os.WriteFile(filepath.Join(dir, "trace"), capture, 0o600))
	return labtest.Shell(t, nil, "cd "+dir+" && "+script)
}

const (
	runNfdump = "mkdir flows && nfpcapd -r trace -w flows >log 2>&1 && nfdump -R flows -o csv"
	runArgus  = "argus -X -r trace -w flows >log 2>&1 && ra -X -r flows -L0 -c , "
)

// sums adds up the values of each key, or with no column counts the reports.
func sums(t *testing.T, file []byte, spec Spec) map[uint32]int {
	t.Helper()
	sums := map[uint32]int{}
	_, err := Parse(bytes.NewReader(file), spec, func(r *dta.Report) error {
		if sums[r.Key]++; !spec.Traffic {
			sums[r.Key] += int(r.Data[3]) - 1
		}
		return nil
	})
	labtest.Check(t, err)
	maps.DeleteFunc(sums, func(_ uint32, n int) bool { return n == 0 })
	return sums
}

func TestATraceAndItsRealExportsHaveTheSameFlows(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"nfpcapd", "nfdump", "argus", "ra"} {
		labtest.NeedProgram(t, program)
	}
	const inner, back = "0a000001 0a000002", "c0000209 c0000205"
	var frames [][]byte
	for i, text := range []string{
		ipv4(ends4, 6, 0, segment), ipv4(ends4, 17, 0, datagram), ipv6(6, segment), ipv6(17, datagram),
		ipv4(ends4, 1, 0, "0800 0000 0001 0001"+zeros(20)), ipv6(58, "8000 0000 0001 0001"+zeros(20)),
		ipv4(back, 1, 0, "0303 0000 00000000"+ipv4(ends4, 17, 0, "0005 0006 0008 0000")[4:]),
		ipv4(ends4, 50, 0, "00000100 00000001"+zeros(20)), ipv4(ends4, 47, 0, "0000"+ipv4(inner, 17, 0, datagram)),
	} {
		for range i + 1 {
			frames = append(frames, frame(text))
		}
	}
	first := "0001 0002 0080 0000" + zeros(56)
	frames = append(frames, frame(ipv4(ends4, 17, 0x72000, first)), frame(ipv4(ends4, 17, 0x70008, zeros(64))),
		frame(ipv6(44, "1100 0001 00000009"+first)), frame(ipv6(44, "1100 0040 00000009"+zeros(64))),
		frame("0806 0001 0800 0604 0001 020000000001 c0000205 000000000000 c0000209"))
	trace := capturetest.Pcap(frames...)
	packets := sums(t, trace, packet)
	if len(packets) != 13 {
		t.Fatal(packets)
	}

	// Each move is from the flow that a packet has to the one that a tool counts it for.
	type move struct{ from, to string }
	tunnel := move{ends4 + "0000 0000 2f", inner + "9c42 0035 11"} // both look inside GRE
	later4 := move{ends4 + "0000 0000 11", ends4 + "0001 0002 11"} // and join the fragments of IPv4
	for _, c := range []struct {
		script, column string
		moves          []move
		merged         int
	}{
		// nfdump counts a joined datagram as one packet, and takes IPv6's fragment header for the protocol.
		{runNfdump, "ipkt", []move{
			tunnel, later4,
			{ends6 + "0001 0002 11", ends6 + "0000 0000 2c"}, {ends6 + "0000 0000 11", ends6 + "0000 0000 2c"},
		}, 1},
		// Argus prints a part of the ID as the port of a later fragment of IPv6.
		{runArgus, "totpkts", []move{tunnel, later4, {ends6 + "0000 0000 11", ends6 + "0000 0900 11"}}, 0},
	} {
		want := maps.Clone(packets)
		for _, m := range c.moves {
			want[keyOf(m.to)] += want[keyOf(m.from)]
			delete(want, keyOf(m.from))
		}
		want[keyOf(later4.to)] -= c.merged
		export := runOn(t, trace, c.script)
		if got := sums(t, []byte(export), Spec{Columns: Columns{Value: c.column}}); !maps.Equal(got, want) {
			t.Errorf("%s\n got %v\nwant %v", export, got, want)
		}
	}
}

func TestTheProtocolNamesOfNfdumpAndArgus(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"nfpcapd", "nfdump", "argus", "ra"} {
		labtest.NeedProgram(t, program)
	}
	var frames [][]byte
	for protocol := 2; protocol < 256; protocol++ {
		frames = append(frames, frame(ipv4(fmt.Sprintf("c00002%02x c6336409",
			protocol), protocol, 0, segment+zeros(20))))
	}
	// misnamed has the protocols that a tool gives another one's name.
	for script, misnamed := range map[string]string{runNfdump: "[38]", runArgus: "[134]"} {
		var wrong []int
		read := 0
		from := &reading{spec: Spec{KeysOnly: true}}
		from.visit = func(*dta.Report) error {
			read++
			if number := from.key.Flow.Src.Addr().As4()[3]; number != 0 && number != from.key.Flow.Protocol {
				wrong = append(wrong, int(number))
			}
			return nil
		}
		err := from.read(strings.NewReader(runOn(t, capturetest.Pcap(frames...), script)))
		if slices.Sort(wrong); err != nil || fmt.Sprint(wrong) != misnamed || read < 130 {
			t.Errorf("%s: %d flows, %v are wrong, %v", script, read, wrong, err)
		}
	}
}

func encapsulated() map[string][]byte {
	frames := [][]byte{frame(ipv4(ends4, 6, 0, segment)), frame(ipv6(17, datagram))}
	files := capturetest.Links(frames)
	maps.Copy(files, capturetest.Forms(frames))
	second := capturetest.Tagged(frames[1])
	for name, first := range capturetest.Tagged(frames[0]) {
		files[name] = capturetest.Pcap(first, second[name])
	}
	return files
}

func TestEachLinkTypeAndTagGivesTheFlowsThatTsharkShows(t *testing.T) {
	t.Parallel()
	labtest.NeedProgram(t, "tshark")
	// tshark takes long to start, so it reads all the captures as one.
	dir := t.TempDir()
	files := encapsulated()
	names := slices.Sorted(maps.Keys(files))
	for i, name := range names {
		labtest.Check(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%02d", i)), files[name], 0o600))
	}
	lines := strings.Split(labtest.Shell(t, nil, "cd "+dir+" && mergecap -a -w all ?? && tshark -r all -T fields "+
		"-d mpls.label==201,pwethcw -e ip.src -e ipv6.src -e ip.dst -e ipv6.dst "+
		"-e tcp.srcport -e udp.srcport -e tcp.dstport -e udp.dstport "+
		"-e ip.proto -e ipv6.nxt -e ip.len -e ipv6.plen 2>/dev/null"), "\n")
	if len(lines) < 2*len(names) {
		t.Fatal(lines)
	}
	for i, name := range names {
		var want []string
		for _, line := range lines[2*i:][:2] {
			var src, dst string
			var srcPort, dstPort, protocol, length int
			if _, err := fmt.Sscan(line, &src, &dst, &srcPort, &dstPort, &protocol, &length); err != nil {
				t.Fatalf("%s: tshark shows %q", name, line)
			}
			ends := append(netip.MustParseAddr(src).AsSlice(), netip.MustParseAddr(dst).AsSlice()...)
			if strings.Contains(src, ":") {
				length += 40
			}
			fields := fmt.Sprintf("%s%04x%04x%02x", hex.EncodeToString(ends), srcPort, dstPort, protocol)
			want = append(want, fmt.Sprint(keyOf(fields), ",", length))
		}
		if got := outcome(string(files[name]), Spec{Traffic: true, Speed: 1}); got != strings.Join(want, " ")+" 1ms" {
			t.Errorf("%s: %s, want %s", name, got, want)
		}
	}
}

func FuzzEncapsulations(f *testing.F) {
	for _, file := range encapsulated() {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) { compare(t, file, packet, whole) })
}
