package pipeline

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/gopacket/pcapgo"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/roce"
)

const sendCSV = "docs/examples/send-csv"

func TestTheExampleProgramIsShort(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile(filepath.Join(labtest.Root(), sendCSV, "main.go"))
	labtest.Check(t, err)
	if lines := bytes.Count(source, []byte("\n")); lines >= 40 {
		t.Errorf("%s has %d lines", sendCSV, lines)
	}
}

func TestAMillionRowsFromTheCommandAndFromGo(t *testing.T) {
	const rows, slots = 1_000_000, 1 << 23
	peer := labtest.SoftRoCE(t)
	usual := labtest.Longest
	labtest.Longest = 10 * time.Minute // the emulated guest is slow on a busy machine
	defer func() { labtest.Longest = usual }()
	input, memory := randomRows(t, rows, slots)
	dir := t.TempDir()
	build := exec.Command("go", "build", "-o", dir, "./"+sendCSV)
	build.Dir = labtest.Root()
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	labtest.Launch(t, nil, build).Wait().OK()
	region := fmt.Sprint("1337:", len(memory))

	peer.Collect(region)
	ofCommand := filepath.Join(dir, "command.pcap")
	command := labtest.Run(t, peer.Sender, send, "--backend xdp --redundancy 1 --input", input, "--pcap", ofCommand)
	if s := command.Delivered(rows); s.Backend != "xdp" {
		t.Errorf("%+v", s)
	}
	peer.Expect(1337, memory)

	peer.Collect(region)
	if peer.Holds(1337, memory) {
		t.Fatal("the new region is not empty")
	}
	ofProgram := filepath.Join(dir, "program.pcap")
	program := labtest.Launch(t, peer.Sender,
		exec.Command(filepath.Join(dir, "send-csv"), "192.0.2.2", input, ofProgram)).Wait().OK()
	if want := fmt.Sprintf("%d reports sent over xdp, %[1]d frames acknowledged\n", rows); program.Stdout != want {
		t.Errorf("the program printed %q", program.Stdout)
	}
	peer.Expect(1337, memory)
	t.Logf("the command took %v, and the program %v", command.Took, program.Took)

	first := openWrites(t, ofCommand)
	second := openWrites(t, ofProgram)
	for i := range rows {
		a, okA := first.next()
		b, okB := second.next()
		if !okA || !okB || a != b {
			t.Fatalf("WRITE %d:\ncommand %t %+v\nprogram %t %+v", i, okA, a, okB, b)
		}
		if ecn := a.flow.TrafficClass & 3; ecn != 0b10 {
			t.Fatalf("WRITE %d has the ECN bits %02b, not 10", i, ecn)
		}
	}
	for _, recording := range []*writes{first, second} {
		if extra, ok := recording.next(); ok {
			t.Errorf("a WRITE too many: %+v", extra)
		}
	}
}

// randomRows returns a CSV file of random reports, and the store that one copy of each leaves.
func randomRows(t *testing.T, rows, slots int) (path string, memory []byte) {
	const slotLen = 8
	random := rand.New(rand.NewPCG(1, 2))
	memory = make([]byte, slots*slotLen)
	var text strings.Builder
	text.WriteString("key,value\n")
	for range rows {
		key := random.Uint32()
		value := random.Uint32()
		fmt.Fprintf(&text, "%d,%d\n", key, value)
		model.PutKey(memory, "dta", 1, key, binary.BigEndian.AppendUint32(nil, value))
	}
	traces := 0
	for slot := range slices.Chunk(memory, slotLen) {
		if binary.BigEndian.Uint64(slot) != 0 {
			traces++
		}
	}
	if traces < rows*9/10 {
		t.Fatalf("only %d of %d rows leave a trace, so loss could hide", traces, rows)
	}
	return file(t, "rows.csv", text.String()), memory
}

// write is a WRITE frame without what differs between two connections: the source
// port, QPN, rkey, first PSN and the region's address. AckReq is left out too, as
// it follows when the ACKs came.
type write struct {
	length  int
	flow    roce.Flow
	bth     roce.BTH
	reth    roce.RETH
	payload string
}

// writes reads the WRITEs of a recording, each once however often it was resent.
type writes struct {
	t       *testing.T
	capture *pcapgo.Reader
	base    uint64 // of the region, as the collector's SEND told it
	first   roce.Frame
	count   int
}

func openWrites(t *testing.T, path string) *writes {
	f, err := os.Open(path)
	labtest.Check(t, err)
	t.Cleanup(func() { _ = f.Close() })
	capture, err := pcapgo.NewReader(bufio.NewReader(f))
	labtest.Check(t, err)
	return &writes{t: t, capture: capture}
}

func (w *writes) next() (write, bool) {
	for {
		data, _, err := w.capture.ZeroCopyReadPacketData()
		if errors.Is(err, io.EOF) {
			return write{}, false
		}
		var f roce.Frame
		switch {
		case err != nil:
			w.t.Fatal(err)
		case roce.Parse(data, &f) != roce.Accepted:
		case f.Src == lab.CollectorIPv4 && f.Opcode == roce.SendOnly:
			w.base = binary.LittleEndian.Uint64(f.Payload)
		case f.Opcode != roce.WriteOnly:
		case w.count == 0:
			w.first = f
			fallthrough
		case f.PSN == w.first.PSN.Add(w.count):
			w.count++
			return w.relative(&f, len(data)), true
		}
	}
}

// relative subtracts what the connection drew, so that a change within a run still shows.
func (w *writes) relative(f *roce.Frame, length int) write {
	r := write{length, f.Flow, f.BTH, f.RETH, string(f.Payload)}
	r.flow.SrcPort -= w.first.SrcPort
	r.bth.DestQP -= w.first.DestQP
	r.bth.PSN = roce.PSN(f.PSN.Sub(w.first.PSN))
	r.bth.AckReq = false
	r.reth.RKey -= w.first.RETH.RKey
	r.reth.Addr -= w.base
	return r
}
