package debug

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/roce"
)

type frame struct {
	Frame, Opcode, QP, PSN uint64
	ICRC, Malformed        string
}

func dump(t testing.TB, args ...string) []frame {
	t.Helper()
	return lines[frame](t, labtest.Run(t, nil, "dump --json", strings.Join(args, " ")).OK().Stdout)
}

func feed(t testing.TB, in io.Reader, args string) *labtest.Process {
	cmd := exec.Command(labtest.Binary(t), strings.Fields(args)...)
	cmd.Stdin = in
	return labtest.Launch(t, nil, cmd)
}

const tsharkFields = " -T fields -e frame.number -e infiniband.bth.opcode -e infiniband.bth.destqp" +
	" -e infiniband.bth.psn"

// tshark returns its reading of the RoCE frames of each file. One run reads them
// all, since it is slow to start.
func tshark(t *testing.T, files []string) map[string][]frame {
	var all [][]byte
	var owners []string
	starts := map[string]int{}
	for _, file := range files {
		frames := capturetest.Frames(t, file)
		starts[file] = len(all)
		all = append(all, frames...)
		owners = append(owners, slices.Repeat([]string{file}, len(frames))...)
	}
	found := map[string][]frame{}
	// Left alone, it takes a frame from the UDP port of another protocol for that.
	tshark := "tshark --disable-protocol tftp -Y infiniband.bth -r " + write(t, capturetest.Pcap(all...)) + tsharkFields
	for line := range strings.Lines(labtest.Shell(t, nil, tshark)) {
		f := frame{ICRC: "ok"}
		_, err := fmt.Sscan(line, &f.Frame, &f.Opcode, &f.QP, &f.PSN)
		labtest.Check(t, err)
		file := owners[f.Frame-1]
		f.Frame -= uint64(starts[file])
		found[file] = append(found[file], f)
	}
	return found
}

func TestEveryCaptureInEveryFormAgreesWithTshark(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes several seconds")
	}
	t.Parallel()
	labtest.NeedProgram(t, "tshark")
	files := capturetest.Files(t)
	readings := tshark(t, files)
	for _, file := range files {
		want := readings[file]
		frames := capturetest.Frames(t, file)
		if got := dump(t, file); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", file, got, want)
		}
		if table, err := os.ReadFile(filepath.Join(filepath.Dir(file), "expected.tsv")); err == nil {
			holds(t, string(table), fmt.Sprintf("%s\t%d\t%d\n", filepath.Base(file), len(frames), len(want)))
		}
		forms := capturetest.Forms(frames)
		if slices.ContainsFunc(frames, func(f []byte) bool { return bytes.HasPrefix(f[12:], []byte{0x89, 0x15}) }) {
			delete(forms, "raw")
		}
		for name, content := range forms {
			got := lines[frame](t, feed(t, bytes.NewReader(content), "dump --json -").Wait().OK().Stdout)
			if !slices.Equal(got, want) {
				t.Errorf("%s as %s:\n got %v\nwant %v", file, name, got, want)
			}
		}
	}
}

func TestTunnelsAndInfiniBandAgreeWithTshark(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes several seconds")
	}
	t.Parallel()
	labtest.NeedProgram(t, "tshark")
	var tunnelled [][]byte
	var names []string
	for name, frame := range capturetest.Tunnelled(writeFrame(77, "8 bytes.")) {
		tunnelled = append(tunnelled, frame)
		names = append(names, strings.Fields(name)[0])
	}
	type decoded struct {
		Frame, Opcode, QP, PSN uint64
		RETH                   struct{ Addr, RKey, Len uint64 }
	}
	tunnels := write(t, capturetest.Pcap(tunnelled...))
	for file, frames := range map[string]int{
		tunnels: len(tunnelled), capturetest.Recorded("cases/erspan2"): 4, capturetest.Recorded("cases/vxlan"): 4,
		capturetest.Recorded("cases/native-infiniband"): 2, capturetest.Recorded("cases/dc-write"): 1,
		capturetest.Recorded("cases/roce-mpls"): 2, capturetest.Recorded("cases/roce-geneve"): 2,
		capturetest.Recorded("cases/roce-tap-timestamp"): 2,
	} {
		var want []decoded
		command := "tshark -r " + file + tsharkFields +
			" -e infiniband.reth.va -e infiniband.reth.r_key -e infiniband.reth.dmalen"
		for line := range strings.Lines(labtest.Shell(t, nil, command)) {
			var f decoded
			const zerosForAnACK = " 0 0 0"
			_, err := fmt.Sscan(line+zerosForAnACK, &f.Frame, &f.Opcode, &f.QP, &f.PSN,
				&f.RETH.Addr, &f.RETH.RKey, &f.RETH.Len)
			labtest.Check(t, err)
			want = append(want, f)
		}
		got := lines[decoded](t, labtest.Run(t, nil, "dump --json", file).OK().Stdout)
		if len(got) != frames || !slices.Equal(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", file, got, want)
		}
	}
	for i, f := range lines[struct{ Tunnel, ICRC string }](t, labtest.Run(t, nil, "dump --json", tunnels).OK().Stdout) {
		if f.Tunnel != names[i] || f.ICRC != "ok" {
			t.Errorf("%s: %+v", names[i], f)
		}
	}
}

func TestPauseFramesAgreeWithTshark(t *testing.T) {
	t.Parallel()
	labtest.NeedProgram(t, "tshark")
	file := capturetest.Recorded("cases/pfc")
	got := labtest.Run(t, nil, "dump", file).OK().Stdout
	want := labtest.Shell(t, nil, "tshark -Y macc.cbfc.enbv.c3==1 -T fields -e macc.cbfc.pause_time.c3 -r "+file)
	if n := strings.Count(got, "quanta_priority_3=65535\n"); n != 20 || n != strings.Count(want, "65535") {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if len(dump(t, file)) != 4 || len(dump(t, "--reports", file)) != 24 {
		t.Error("in JSON, pause frames must show with --reports alone")
	}
}

// The forms above are our own writing. These are Wireshark's.
func TestCapturesThatEditcapWrote(t *testing.T) {
	t.Parallel()
	labtest.NeedProgram(t, "editcap")
	file := capturetest.Recorded("write")
	rewritten := write(t, nil)
	want := labtest.Run(t, nil, "dump --json", file).OK().Stdout
	for _, format := range []string{"pcapng -a 2:comment", "nsecpcap"} {
		labtest.Shell(t, nil, fmt.Sprintf("editcap -F %s %s %s", format, file, rewritten))
		if got := labtest.Run(t, nil, "dump --json", rewritten).OK().Stdout; got != want {
			t.Errorf("%s:\n%s", format, got)
		}
	}
}

func TestSummaryOfThePublicCaptures(t *testing.T) {
	t.Parallel()
	want := map[string][]string{
		"rxe-nak.pcap":          {"2 gaps", "NAK 0x60", "NAK 0x61", "NAK 0x62"},
		"rxe-rej.pcap":          {"port 1338: REJ 8"},
		"rej.pcap":              {"check --port"},
		"linlinw5-rdma_cm.pcap": {"2 connections", "client QPN 0x3d", "client QPN 0x3e", "findings: none"},
		"write.pcap":            {"1 connection", "findings: none"},
	}
	for _, file := range capturetest.Files(t) {
		holds(t, labtest.Run(t, nil, "dump --summary", file).OK().Stdout, want[filepath.Base(file)]...)
	}
}

func TestFilters(t *testing.T) {
	t.Parallel()
	file := capturetest.Recorded("write")
	all := dump(t, file)
	for args, keep := range map[string]func(frame) bool{
		"--qp 1":                     func(f frame) bool { return f.QP == 1 },
		"--opcode write":             func(f frame) bool { return f.Opcode >= 6 && f.Opcode <= 11 },
		"--opcode 0x11,rc-send-only": func(f frame) bool { return f.Opcode == 17 || f.Opcode == 4 },
		"--host 192.0.2.2 -n 3":      func(f frame) bool { return f.Frame <= 3 },
		"--host 192.0.2.9":           func(frame) bool { return false },
	} {
		got := dump(t, file, args)
		want := slices.DeleteFunc(slices.Clone(all), func(f frame) bool { return !keep(f) })
		if !slices.Equal(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", args, got, want)
		}
	}
}

var flow = roce.Flow{Src: netip.MustParseAddr("192.0.2.1"), Dst: netip.MustParseAddr("192.0.2.2"), SrcPort: 49152}

func writeFrame(psn int, payload string) []byte {
	return roce.Encode(nil, &flow, &roce.Packet{
		BTH:     roce.BTH{Opcode: roce.WriteOnly, DestQP: 17, PSN: roce.PSN(psn)},
		RETH:    roce.RETH{Addr: 0x7f0000000000 + 8*uint64(psn), RKey: 0x1234, Length: uint32(len(payload))},
		Payload: []byte(payload),
	})
}

func TestBadFramesAreShownAndTheRunGoesOn(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b[2J\x07\r\x9b"
	changed := func(at int, to byte) []byte {
		b := writeFrame(1, hostile)
		b[at] = to
		return b
	}
	req := capturetest.Frames(t, capturetest.Recorded("rej"))[0]
	copy(req[len(req)-40:], hostile)
	unknown := roce.Encode(nil, &flow, &roce.Packet{BTH: roce.BTH{Opcode: 0xf3}})
	file := write(t, capturetest.Snapped(400, unknown, changed(39, 9), changed(43, 1), changed(70, 0), req,
		writeFrame(1, strings.Repeat("x", 999)), writeFrame(2, hostile)))
	var got []string
	for _, f := range dump(t, file) {
		got = append(got, f.ICRC+" "+f.Malformed)
	}
	want := []string{
		"ok unknown_opcode", "bad bad_length", "bad bad_version", "bad ", "bad ", "truncated ", "ok ",
	}
	if !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
	holds(t, labtest.Run(t, nil, "dump", file).OK().Stdout, "UNKNOWN_0xf3", "payload=999 icrc=truncated")
	for _, args := range []string{"-vx", "-vx --json", "--summary"} {
		out := labtest.Run(t, nil, "dump", file, args).OK().Stdout
		if out == "" || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') }) {
			t.Errorf("%s printed %q", args, out)
		}
	}
}

func TestReportsAreDecoded(t *testing.T) {
	t.Parallel()
	report := func(payload string) []byte {
		b := append(writeFrame(0, "")[:42], payload...)
		b[17] = byte(28 + len(payload))
		b[36] = 40040 >> 8
		b[37] = 40040 & 0xff
		b[39] = byte(8 + len(payload))
		return b
	}
	file := write(t, capturetest.Pcap(report("\x01\x07\x40\x02\x00\x00\x00\x09\x00\x00\x00\x05"), report("\x09")))
	holds(t, labtest.Run(t, nil, "dump", file).OK().Stdout,
		"primitive=keywrite sequence=7 retransmittable=true immediate=false key=9 redundancy=2 data=00000005",
		"malformed=")
	out := labtest.Run(t, nil, "dump --json", file).OK("--reports").Stdout
	if out != "" || len(dump(t, "--reports", file)) != 2 {
		t.Errorf("without --reports: %s", out)
	}
}

func TestBadInput(t *testing.T) {
	whole := capturetest.Pcap(writeFrame(1, ""), writeFrame(2, ""), writeFrame(3, ""))
	cut := write(t, whole[:len(whole)-1])
	good := write(t, whole)
	got := lines[frame](t, labtest.Run(t, nil, "dump --json", cut).Fails(2, "cut short", "2 whole frames").Stdout)
	if len(got) != 2 {
		t.Error(got)
	}
	holds(t, labtest.Run(t, nil, "dump --summary", cut).Fails(2, "cut short").Stdout, "2 frames")
	recorded := capturetest.Recorded("rej")
	for args, want := range map[string]string{
		"dump " + write(t, []byte("key,value\n")):                             "not a capture",
		"dump " + write(t, slices.Concat(whole[:20], []byte{105, 0, 0, 0})):   "link type 105",
		"dump " + write(t, slices.Concat(whole[:35], []byte{99}, whole[36:])): "record length",
		"dump " + t.TempDir():                        "is a directory",
		"dump " + good + ".missing":                  "no such file",
		"dump":                                       "name a capture",
		"dump --opcode nonsense " + good:             "no opcode is named",
		"dump --summary --qp 1 " + good:              "both directions",
		"dump --profile - " + good:                   "no whole REQ",
		"dump " + recorded + " --profile " + good:    "left alone",
		"send --backend null -n 1 --profile " + good: "cannot use the profile",
		"send --backend null -n 1 --profile " + write(t, []byte(`{"version":1,"retry_count":8}`)): "retry_count is 8",
		"send --backend null -n 1 --profile " + write(t, []byte(`{"version":1,"retries":1}`)):     "retries",
		"send --backend null -n 1 --profile " + write(t, []byte(`{"version":2}`)):                 "version 2",
		"send --backend null -n 1 --pcap " + good + " --trace " + good:                            "a file of its own",
	} {
		labtest.Run(t, nil, args).Fails(2, want)
	}
	t.Setenv("ROCEGEN_PROFILE", good)
	t.Setenv("ROCEGEN_IFACE", "eth1")
	if len(dump(t, recorded)) != 2 || !bytes.Equal(read(t, good), whole) {
		t.Error("a capture was overwritten, or variables that are meant for send changed dump's job")
	}
}

func pipe(t testing.TB) (r, w *os.File) {
	r, w, err := os.Pipe()
	labtest.Check(t, err)
	t.Cleanup(func() {
		_ = r.Close()
		_ = w.Close()
	})
	return r, w
}

func TestAPipeIsReadAsFramesArrive(t *testing.T) {
	t.Parallel()
	for _, form := range []string{"plain", "pcapng"} {
		r, w := pipe(t)
		p := feed(t, r, "dump -")
		_, err := w.Write(capturetest.Forms([][]byte{writeFrame(77, "")})[form])
		labtest.Check(t, err)
		labtest.Eventually(t, "the frame shows", func() bool { return strings.Contains(p.Stdout(), "psn=77") })
		p.Stop().OK()
	}
}

func writes(n int) []byte {
	frames := make([][]byte, n)
	for i := range frames {
		frames[i] = writeFrame(i, "8 bytes.")
	}
	return capturetest.Pcap(frames...)
}

func TestHeadEndsItQuietly(t *testing.T) {
	t.Parallel()
	script := fmt.Sprintf("set -o pipefail; %s dump %s | head -1", labtest.Binary(t), write(t, writes(20_000)))
	r := labtest.Launch(t, nil, exec.Command("bash", "-c", script)).Wait().OK()
	if r.Stderr != "" || !strings.HasPrefix(r.Stdout, "1 ") {
		t.Errorf("%+v", r)
	}
}

// peaks feeds dump a capture's frames ten times over, and returns its peak memory
// in KiB after the first time and after the last.
func peaks(t testing.TB, file []byte, args string) (once, tenfold int) {
	r, w := pipe(t)
	cmd := exec.Command(labtest.Binary(t), "dump", args, "-")
	cmd.Stdin = r
	cmd.Stdout = io.Discard
	p := labtest.Launch(t, nil, cmd)
	labtest.Check(t, r.Close())
	for i := range 10 {
		_, err := w.Write(file[min(i, 1)*24:])
		labtest.Check(t, err)
		_, peak, _ := strings.Cut(string(read(t, fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))), "VmHWM:")
		tenfold, err = strconv.Atoi(strings.Fields(peak)[0])
		if i == 0 {
			once = tenfold
		}
		labtest.Check(t, err)
	}
	labtest.Check(t, w.Close())
	p.Wait().OK()
	return once, tenfold
}

func TestTenTimesTheFramesTakeTheSameMemory(t *testing.T) {
	const noise = 4096 // KiB: two huge pages, and less than 5 bytes a frame
	file := writes(100_000)
	for _, args := range []string{"--json", "--summary"} {
		if once, tenfold := peaks(t, file, args); tenfold > once+noise {
			t.Errorf("%s: %d KiB, then %d KiB", args, once, tenfold)
		}
	}
}

// BenchmarkDumpAgainstTshark decodes a million frames with both, side by side.
// tshark prints only some of the fields that dump does.
func BenchmarkDumpAgainstTshark(b *testing.B) {
	labtest.NeedProgram(b, "tshark")
	const frames = 1_000_000
	content := writes(frames)
	file := write(b, content)
	binary := labtest.Binary(b)
	seconds := func(command string) float64 {
		r := labtest.Launch(b, nil, exec.Command("sh", "-c", command+" | wc -l")).Wait().OK()
		if r.Stdout != fmt.Sprintln(frames) {
			b.Fatalf("%s printed %s lines", command, r.Stdout)
		}
		return r.Took.Seconds()
	}
	var ours, theirs float64
	for b.Loop() {
		ours += seconds(binary + " dump --json " + file)
		theirs += seconds("tshark -n -r " + file + tsharkFields +
			" -e frame.time_epoch -e ip.src -e ip.dst -e infiniband.reth.va -e infiniband.reth.r_key" +
			" -e infiniband.reth.dmalen")
	}
	once, tenfold := peaks(b, content, "--json")
	b.ReportMetric(ours/float64(b.N), "dump-s")
	b.ReportMetric(theirs/float64(b.N), "tshark-s")
	b.ReportMetric(theirs/ours, "times-as-fast")
	b.ReportMetric(float64(once), "KiB-at-1M")
	b.ReportMetric(float64(tenfold), "KiB-at-10M")
}

func TestASummaryThatStopsEarlyInventsNoFault(t *testing.T) {
	t.Parallel()
	for _, count := range []string{"1", "2", "6"} {
		out := labtest.Run(t, nil, "dump --summary --json --count", count, capturetest.Recorded("write")).OK().Stdout
		if strings.Count(out, `"kind"`) != 1 || !strings.Contains(out, `"kind":"limit"`) {
			t.Error(out)
		}
	}
}
