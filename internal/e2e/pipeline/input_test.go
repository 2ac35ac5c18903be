package pipeline

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestAFileIsCheckedBeforeAnythingIsSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	translator := translate(t, r.Sender, "--backend packet --primitives keywrite")
	good := "key,value\n" + strings.Repeat("1,2\n", 50_000)
	// The second fault shows only once the collector has told its data size.
	for bad, column := range map[string]string{"1.2E+09,1": "column 1", "1,4294967296": "column 2"} {
		path := file(t, "late.csv", good+bad)
		for _, command := range []string{send, report, "query keywrite --store " + r.dir} {
			if column == "column 1" || !strings.HasPrefix(command, "query") {
				r.run(command, "--input", path).Fails(2, path+", line 50002, "+column)
			}
		}
	}
	peerTook(t, translator, 0)
	if r.collector.Stop().OK().Summary().Executed != 0 {
		t.Error("frames were sent")
	}
}

// piped starts rocegen with a pipe as its standard input.
func (r *rig) piped(args string) (*labtest.Process, *os.File) {
	r.t.Helper()
	out, in, err := os.Pipe()
	labtest.Check(r.t, err)
	defer out.Close()
	r.t.Cleanup(func() { _ = in.Close() })
	cmd := exec.Command(labtest.Binary(r.t), strings.Fields(args+" --input -")...)
	cmd.Stdin = out
	return labtest.Launch(r.t, r.Sender, cmd), in
}

func TestPipes(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	translate(t, r.Sender, "--backend packet --primitives keywrite")
	for key, command := range []string{send, report} {
		p, in := r.piped(command)
		fmt.Fprintf(in, "%d,7\n99,12", key) // and then it stalls, in the middle of a line
		r.await(fmt.Sprint("keywrite ", key), fmt.Sprintf(`{"key":%d,"found":true,"value":7}`, key))
		if s := p.Stop().OK().Summary(); s.Reports != 1 || s.Unconfirmed != 0 {
			t.Errorf("%s: %+v", command, s)
		}

		p, in = r.piped(command)
		fmt.Fprint(in, "5,5\n6,6\n7,1,5\n8,8\n")
		if s := p.Wait().Fails(2, "standard input, line 3, column 3").Summary(); s.Reports != 2 || s.Unconfirmed != 0 {
			t.Errorf("%s: %+v", command, s)
		}

		p, in = r.piped(command)
		_, _ = io.WriteString(in, strings.Repeat("1", 1<<20)) // it stops reading
		p.Wait().Fails(2, "line 1", "64 KiB")
	}
	p, in := r.piped("query keywrite --json --store " + r.dir)
	fmt.Fprint(in, "5\n")
	labtest.Eventually(t, "the query answers", func() bool {
		return p.Stdout() == `{"key":5,"found":true,"value":5}`+"\n"
	})
	p.Stop().OK()
}

func TestReportsFromACapture(t *testing.T) {
	t.Parallel()
	labtest.NeedProgram(t, "text2pcap")
	r := newRig(t, "--slots 256")
	path := filepath.Join(t.TempDir(), "reports.pcapng")
	dump := file(t, "dump.txt", "0000 01 00 00 03 de ad be ef 01 02 03 04\n0000 02 00 00 00 00 00 00 00 00 09\n"+
		"0000 07\n0000 01 00 01 00 00 00 05 00 00 00 06\n")
	labtest.Shell(t, nil, fmt.Sprintf("text2pcap -q -4 192.0.2.1,192.0.2.2 -u 1000,40040 %s %s && gzip -k %[2]s",
		dump, path))
	r.run(send, "--primitive keywrite --input",
		path+".gz").OK("1 frames of other primitives, 1 frames with a malformed").Delivered(3 + 1)
	r.await("keywrite --input "+path, `{"key":3735928559,"found":true,"value":16909060}`,
		`{"key":5,"found":true,"value":6}`)
	r.run(send, "--primitive postcard --input", path).Fails(2, "no postcard report")

	translator := translate(t, r.Sender)
	r.run(report, "--input", path).OK()
	peerTook(t, translator, 3)
	r.await("append", `{"list":0,"value":9}`)
}

func TestMemoryDoesNotGrowWithTheInput(t *testing.T) {
	labtest.NeedPlainBinary(t)
	r := &rig{t: t, Pair: labtest.Pair(t, lab.Wire{})}
	p, in := r.piped("send --backend null --json")
	rows := bufio.NewWriter(in)
	written := uint64(0)
	peakAfter := func(count uint64) (kib int) {
		var line []byte
		for ; written < count; written++ {
			line = append(strconv.AppendUint(line[:0], written, 10), ",7\n"...)
			_, _ = rows.Write(line) // Flush tells
		}
		labtest.Check(t, rows.Flush())
		_, err := fmt.Sscan(labtest.Shell(t, nil, fmt.Sprintf("awk '/VmHWM/ { print $2 }' /proc/%d/status",
			p.Cmd.Process.Pid)), &kib)
		labtest.Check(t, err)
		return kib
	}
	small := peakAfter(1_000_000)
	large := peakAfter(10_000_000)
	labtest.Check(t, in.Close())
	t.Logf("%d KiB after a million rows, and %d KiB after ten", small, large)
	if s := p.Wait().OK().Summary(); s.Reports != written || large > 2*small {
		t.Errorf("%+v", s)
	}
}
