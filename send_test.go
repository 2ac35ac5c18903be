package rocegen_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/gopacket/pcapgo"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/roce"
)

const (
	slots       = 1 << 12
	collectorAt = "192.0.2.2"
)

// serve starts a collector, and returns a link that reaches it. Without a dir its stores are in memory.
func serve(t *testing.T, dir string) (*rocegen.Collector, rocegen.Link) {
	t.Helper()
	link := rocegen.Link{Network: new(rocegen.Network), Timeout: time.Minute}
	at := link
	at.Address = netip.MustParseAddr(collectorAt)
	collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{Link: at, Slots: slots, Dir: dir})
	labtest.Check(t, err)
	t.Cleanup(func() { labtest.Check(t, collector.Close()) })
	return collector, link
}

func send(t *testing.T, o rocegen.Options, load rocegen.Load) rocegen.Summary {
	t.Helper()
	summary, err := rocegen.Send(t.Context(), collectorAt, o, load)
	labtest.Check(t, err)
	return summary
}

func file(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	labtest.Check(t, os.WriteFile(path, content, 0o666))
	return path
}

func TestSendLeavesTheModelsMemory(t *testing.T) {
	const count = 1003
	for primitive, c := range map[rocegen.Primitive]struct {
		port   uint16
		memory []byte
	}{
		rocegen.KeyWrite:     {1337, model.KeyWrite("independent", slots, 4, 2, count)},
		rocegen.KeyIncrement: {1335, model.KeyIncrement("independent", slots, 2, count)},
		rocegen.Postcard:     {1336, model.Postcard(slots, count)},
		rocegen.Append:       {1338, model.Append(slots, 1, 0, count)},
		rocegen.Plain:        {1337, model.Write(8*slots, 8, count)},
	} {
		collector, link := serve(t, "")
		s := send(t, rocegen.Options{Link: link, Primitive: primitive, Verify: true}, rocegen.Load{Count: count})
		if !bytes.Equal(collector.Memory(c.port), c.memory) {
			t.Errorf("%s: the memory is not the model's", primitive)
		}
		if s.Reports != count || s.FramesAcked != s.FramesSent || s.QueuePairs != 1 || s.Transport != "reliable" ||
			s.Verified == nil || !*s.Verified || s.ReportsPerSecond != count/s.Seconds {
			t.Errorf("%s: %+v", primitive, s)
		}
		if s := collector.Summary(); s.Connections != 1 || s.Left != 1 || s.Open != 0 {
			t.Errorf("%s: %+v", primitive, s)
		}
	}
}

// A busy machine can only make a run slower, so these are bounds on one side.
func TestSendIsNoFasterThanItsRate(t *testing.T) {
	_, link := serve(t, "")
	for _, load := range []rocegen.Load{
		{Rate: 10_000},
		{Rate: 20_000, RateUnit: rocegen.FramesPerSecond},
		{Rate: 20_000 * 8 * (82 + 24), RateUnit: rocegen.BitsPerSecond},
		{Rate: 10_000, Pattern: rocegen.Poisson, Seed: 1},
		{Rate: 10_000, Pattern: rocegen.Bursts, Burst: 10},
	} {
		load.Count = 500
		began := time.Now()
		s := send(t, rocegen.Options{Link: link}, load)
		if took := time.Since(began); s.Reports != 500 || took < 40*time.Millisecond {
			t.Errorf("%+v: %d reports in %v", load, s.Reports, took)
		}
	}
	began := time.Now()
	s := send(t, rocegen.Options{Link: link}, rocegen.Load{Rate: 1000, Duration: 50 * time.Millisecond})
	if took := time.Since(began); s.Reports > 51 || took < 50*time.Millisecond {
		t.Errorf("%d reports in %v", s.Reports, took)
	}
}

func TestKeysFollowTheirDistributionAndSeed(t *testing.T) {
	const count, keyspace = 8000, 8
	sums := func(keys rocegen.Keys, seed uint64) (sums [keyspace]uint64) {
		collector, link := serve(t, "")
		send(t, rocegen.Options{Link: link, Primitive: rocegen.KeyIncrement},
			rocegen.Load{Count: count, Keys: keys, Keyspace: keyspace, Seed: seed})
		var total uint64
		for key := range sums {
			sums[key] = collector.Query(rocegen.KeyIncrement, uint32(key), 0).Value
			total += sums[key]
		}
		if total != count {
			t.Errorf("%s: %v", keys, sums)
		}
		return sums
	}
	if s := sums(rocegen.Sequential, 1); slices.Max(s[:]) != count/keyspace {
		t.Errorf("sequential: %v", s)
	}
	if s := sums(rocegen.Zipf, 1); s[0] < 5*s[keyspace-1] {
		t.Errorf("zipf: %v", s)
	}
	uniform := sums(rocegen.Uniform, 1)
	if slices.Min(uniform[:]) < 850 || uniform != sums(rocegen.Uniform, 1) || uniform == sums(rocegen.Uniform, 2) {
		t.Errorf("uniform keys are uneven, or do not follow from the seed: %v", uniform)
	}
}

func TestAFileGoesAfterWhatIsQueuedOrNotAtAll(t *testing.T) {
	collector, link := serve(t, "")
	ctx := t.Context()
	sender, err := rocegen.Dial(ctx, collectorAt, rocegen.Options{Link: link})
	labtest.Check(t, err)
	labtest.Check(t, sender.Report(ctx, rocegen.Report{Key: 1, Value: 5}))
	for _, bad := range []string{"key,value\n3,4\nx,5\n", "key,value\n3,4\n4,4294967296\n"} {
		if err := sender.Send(ctx, rocegen.Load{Input: file(t, []byte(bad))}); !errors.Is(err, rocegen.ErrInvalid) {
			t.Errorf("%q: %v", bad, err)
		}
	}
	labtest.Check(t, sender.Send(ctx, rocegen.Load{Input: file(t, []byte("key,value\n1,6\n2,7\n3,8\n")), Count: 2}))
	labtest.Check(t, sender.Close())
	for key, want := range map[uint32]uint64{1: 6, 2: 7, 3: 0} {
		if a := collector.Query(rocegen.KeyWrite, key, 0); a.Value != want || a.Found != (want != 0) {
			t.Errorf("%+v, want %d", a, want)
		}
	}
}

func TestVerifyFindsOneByteOfAnotherSender(t *testing.T) {
	_, link := serve(t, "")
	ctx := t.Context()
	o := rocegen.Options{Link: link, Primitive: rocegen.Plain}
	other, err := rocegen.Dial(ctx, collectorAt, o)
	labtest.Check(t, err)
	if err := other.Verify(ctx); !errors.Is(err, rocegen.ErrInvalid) {
		t.Errorf("without Options.Verify: %v", err)
	}
	o.Verify = true
	sender, err := rocegen.Dial(ctx, collectorAt, o)
	labtest.Check(t, err)
	labtest.Check(t, sender.Write(ctx, 7, bytes.Repeat([]byte("abc"), 10_000)))
	labtest.Check(t, sender.Verify(ctx))
	labtest.Check(t, errors.Join(other.Write(ctx, 20_000, []byte("x")), other.Close()))
	requireError(t, sender.Verify(ctx), rocegen.ErrDifferent, "1 of 30000 bytes", "offset 20000")
	labtest.Check(t, sender.Close())
	if verified := sender.Summary().Verified; verified == nil || *verified {
		t.Errorf("%+v", sender.Summary())
	}
}

func TestResumeGoesOnWhereTheLastRunEnded(t *testing.T) {
	for _, primitive := range []rocegen.Primitive{rocegen.KeyIncrement, rocegen.Append} {
		collector, link := serve(t, "")
		o := rocegen.Options{Link: link, Primitive: primitive}
		dir := t.TempDir()
		labtest.Check(t, rocegen.Connect(t.Context(), collectorAt, dir, o))
		o.Resume = dir
		for _, host := range []string{"", collectorAt} {
			_, err := rocegen.Send(t.Context(), host, o, rocegen.Load{Count: 3})
			labtest.Check(t, err)
		}
		if primitive == rocegen.Append && !slices.Equal(listOf(collector, 0), []uint32{1, 2, 3, 1, 2, 3}) ||
			primitive == rocegen.KeyIncrement && collector.Query(rocegen.KeyIncrement, 2, 0).Value != 2 {
			t.Errorf("%s: the list is %v, and the sum %d",
				primitive, listOf(collector, 0), collector.Query(rocegen.KeyIncrement, 2, 0).Value)
		}
		if s := collector.Summary(); s.Connections != 1 || s.Open != 1 {
			t.Errorf("%s: %+v", primitive, s)
		}
		o.Link.Address = netip.MustParseAddr("192.0.2.9")
		_, err := rocegen.Dial(t.Context(), "", o)
		requireError(t, err, rocegen.ErrInvalid, "Link.Address")
	}
}

// recordedWrites returns the WRITEs of a recording.
func recordedWrites(t *testing.T, recording io.Reader) (writes []roce.Frame) {
	t.Helper()
	capture, err := pcapgo.NewReader(recording)
	labtest.Check(t, err)
	for {
		data, _, err := capture.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return writes
		}
		labtest.Check(t, err)
		var f roce.Frame
		if roce.Parse(data, &f) == roce.Accepted && f.Opcode == roce.WriteOnly {
			writes = append(writes, f)
		}
	}
}

func TestFramesAreECNCapableUnderCongestionControl(t *testing.T) {
	_, link := serve(t, "")
	for name, c := range map[string]struct {
		options rocegen.Options
		ecn     *uint8
		want    uint8
	}{
		"default":           {want: 2},
		"off":               {options: rocegen.Options{Congestion: rocegen.CongestionOff}},
		"tofino":            {options: rocegen.Options{Transport: rocegen.Tofino}},
		"tofino with DCQCN": {options: rocegen.Options{Transport: rocegen.Tofino, Congestion: rocegen.DCQCN}, want: 2},
		"told":              {ecn: new(uint8)},
	} {
		var recording bytes.Buffer
		c.options.Link = link
		c.options.Link.Record = &recording
		c.options.Link.ECN = c.ecn
		c.options.Link.DSCP = 26
		send(t, c.options, rocegen.Load{Count: 10})
		writes := recordedWrites(t, &recording)
		if len(writes) < 20 || slices.ContainsFunc(writes, func(f roce.Frame) bool {
			return f.TrafficClass != 26<<2|c.want
		}) {
			t.Errorf("%s: %+v", name, writes)
		}
	}
}

func TestAnInterruptedSendAccountsForEveryFrame(t *testing.T) {
	collector, link := serve(t, "")
	sender, err := rocegen.Dial(t.Context(), collectorAt,
		rocegen.Options{Link: link, Primitive: rocegen.KeyIncrement, Redundancy: 1})
	labtest.Check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for ctx.Err() == nil && sender.Summary().FramesAcked == 0 {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}()
	requireError(t, sender.Send(ctx, rocegen.Load{Duration: time.Minute, Rate: 10_000}), context.Canceled)
	requireError(t, sender.Report(t.Context(), rocegen.Report{}), rocegen.ErrInvalid, "dial again")
	labtest.Check(t, sender.Close())
	var executed uint64
	for counter := range slices.Chunk(collector.Memory(1335), 8) {
		executed += binary.NativeEndian.Uint64(counter)
	}
	if c := sender.Summary(); c.FramesAcked != executed || c.FramesSent != executed || executed == 0 {
		t.Errorf("%d executed: %+v", executed, c)
	}
}

func TestASendThatCannotConnectHasASummary(t *testing.T) {
	_, link := serve(t, "")
	s, err := rocegen.Send(t.Context(), collectorAt, rocegen.Options{Link: link, Port: 9}, rocegen.Load{Count: 1})
	requireError(t, err, rocegen.ErrRejected)
	if s.QueuePairs != 0 || s.FramesSent != 0 || s.Mode == "" {
		t.Errorf("%+v", s)
	}
}
