package debug

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/roce"
)

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func randomShape(rng *rand.Rand) rocegen.Options {
	o := rocegen.Options{
		Primitive: pick(rng, rocegen.KeyWrite, rocegen.Append, rocegen.KeyIncrement, rocegen.Postcard,
			rocegen.Plain, rocegen.Plain, rocegen.Plain, rocegen.Plain),
		QueuePairs: pick(rng, 1, 1, 2, 7, 32),
		Transport:  rocegen.Reliable,
	}
	if o.Primitive == rocegen.Plain {
		o.Operation = pick(rng, rocegen.OpWrite, rocegen.OpWrite, rocegen.OpWriteImmediate, rocegen.OpSend,
			rocegen.OpRead, rocegen.OpFetchAdd)
		if o.Operation != rocegen.OpFetchAdd {
			o.Size = pick(rng, 1, 8, 1023, 1024, 1025, 2501, 9000)
		}
	}
	if o.Primitive == rocegen.KeyWrite || o.Operation == rocegen.OpWrite {
		o.Transport = pick(rng, rocegen.Reliable, rocegen.Reliable, rocegen.Tofino, rocegen.Blind)
		o.Verify = o.Transport == rocegen.Reliable && rng.IntN(2) == 0
	}
	if o.Transport == rocegen.Tofino {
		o.Size = min(o.Size, 256)
	}
	return o
}

// recordRun returns the frames of a run of random shape, or nil if the sender sent any twice,
// as it does when a busy machine holds up the collector.
func recordRun(t *testing.T, rng *rand.Rand) [][]byte {
	const address = "192.0.2.2"
	link := rocegen.Link{Network: new(rocegen.Network), Timeout: time.Minute}
	at := link
	at.Address = netip.MustParseAddr(address)
	collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{Link: at, Slots: 1 << 14})
	labtest.Check(t, err)
	defer func() { labtest.Check(t, collector.Close()) }()
	o := randomShape(rng)
	o.Link = link
	runs := 1
	if rng.IntN(3) == 0 {
		dir := t.TempDir()
		labtest.Check(t, rocegen.Connect(t.Context(), address, dir, rocegen.Options{
			Link: link, Primitive: o.Primitive,
		}))
		o.Resume = dir
		o.QueuePairs = 1
		runs = 2
	}
	var frames [][]byte
	resent := false
	for range runs {
		var recording bytes.Buffer
		o.Link.Record = &recording
		summary, err := rocegen.Send(t.Context(), address, o, rocegen.Load{Count: 1 + rng.Uint64N(150)})
		if err != nil {
			t.Fatalf("%+v: %v", o, err)
		}
		resent = resent || summary.Retransmits > 0
		frames = append(frames, capturetest.Frames(t, write(t, recording.Bytes()))...)
	}
	const messagesPerConnection = 5 // REQ, REP, RTU, DREQ and DREP
	if resent || countCM(frames) > messagesPerConnection*o.QueuePairs {
		return nil
	}
	return frames
}

func countCM(frames [][]byte) (n int) {
	for _, frame := range frames {
		var f roce.Frame
		if roce.Parse(frame, &f) == roce.Accepted && f.DestQP == 1 {
			n++
		}
	}
	return n
}

// beforeProbes moves a cut back over probes and their answers. A resumed run asks for a NAK with a probe,
// and a capture that has the NAK alone cannot tell it from a fault.
func beforeProbes(frames [][]byte, cut int) int {
	for i := cut - 1; i >= 0; i-- {
		var f roce.Frame
		switch {
		case roce.Parse(frames[i], &f) != roce.Accepted || f.Opcode.Is(roce.IsResponse):
		case f.Opcode == roce.WriteOnly && f.RETH.Length == 0:
			cut = i
		default:
			return cut
		}
	}
	return cut
}

// The cuts are written with a millisecond between frames, so that a stall of this machine is no silence.
func TestALossFreeRunHasNoFindingWhereverItIsCut(t *testing.T) {
	const cuts = 5
	runs := 40
	if testing.Short() {
		runs = 10
	}
	judged := 0
	for seed := range uint64(runs) {
		rng := rand.New(rand.NewPCG(seed, 7))
		frames := recordRun(t, rng)
		if frames == nil {
			continue
		}
		judged++
		from, to := 0, len(frames)
		for range cuts {
			out := feed(t, bytes.NewReader(capturetest.Pcap(frames[from:to]...)), "dump --summary --json -").Wait().OK()
			var summary struct {
				Frames   int
				Findings []struct{ Text string }
			}
			labtest.Check(t, json.Unmarshal([]byte(out.Stdout), &summary))
			if summary.Frames != to-from || len(summary.Findings) > 0 {
				t.Errorf("seed %d, frames %d to %d of %d: %+v", seed, from, to, len(frames), summary)
			}
			from = beforeProbes(frames, rng.IntN(len(frames)))
			to = from + 1 + rng.IntN(len(frames)-from)
		}
	}
	t.Logf("%d of %d runs were judged", judged, runs)
	if judged < runs/4 {
		t.Errorf("only %d of %d runs were free of resends", judged, runs)
	}
}
