package rocegen_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
)

func TestErrorsCanBeToldApart(t *testing.T) {
	ctx := t.Context()
	link := rocegen.Link{Network: new(rocegen.Network), Timeout: 300 * time.Millisecond}
	at := link
	at.Address = netip.MustParseAddr("192.0.2.2")
	collector, err := rocegen.StartCollector(ctx, rocegen.CollectorOptions{Link: at, Slots: 1024})
	check(err)
	expect := func(what string, err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Errorf("%s: %v, want %v", what, err, want)
		}
	}
	dial := func(ctx context.Context, host string, o rocegen.Options) error {
		o.Link = link
		_, err := rocegen.Dial(ctx, host, o)
		return err
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	expect("nobody there", dial(ctx, "192.0.2.3", rocegen.Options{}), rocegen.ErrSilent)
	expect("cancelled", dial(cancelled, "192.0.2.3", rocegen.Options{}), context.Canceled)
	expect("primitive", dial(ctx, "192.0.2.2", rocegen.Options{Primitive: "other"}), rocegen.ErrInvalid)
	expect("redundancy", dial(ctx, "192.0.2.2", rocegen.Options{Redundancy: 9}), rocegen.ErrInvalid)
	_, err = rocegen.StartCollector(ctx, rocegen.CollectorOptions{Link: link, Slots: 1000})
	expect("slots", err, rocegen.ErrInvalid)
	_, err = rocegen.StartCollector(cancelled, rocegen.CollectorOptions{Link: link})
	expect("cancelled start", err, context.Canceled)
	_, err = rocegen.Dial(ctx, "192.0.2.2", rocegen.Options{Link: rocegen.Link{Network: link.Network, Backend: "null"}})
	expect("backend", err, rocegen.ErrInvalid)

	link.Timeout = time.Minute
	sender, err := rocegen.Dial(ctx, "192.0.2.2", rocegen.Options{Link: link})
	check(err)
	expect("wide value", sender.Report(ctx, rocegen.Report{Key: 1}, rocegen.Report{Value: 1 << 32}), rocegen.ErrInvalid)
	expect("short data", sender.Report(ctx, rocegen.Report{Data: []byte{1}}), rocegen.ErrInvalid)
	expect("outside", sender.Write(ctx, 8190, []byte("abc")), rocegen.ErrInvalid)
	check(sender.Flush(ctx))
	if sender.Summary().FramesSent != 0 {
		t.Errorf("%+v", sender.Summary())
	}
	check(errors.Join(collector.Close(), collector.Close()))
	for err == nil { // reports are only queued, until the sender finds out
		err = sender.Report(ctx, make([]rocegen.Report, 1<<18)...)
	}
	expect("collector gone", err, rocegen.ErrDisconnected)
	expect("closing", sender.Close(), rocegen.ErrDisconnected)
	expect("closed", sender.Report(ctx, rocegen.Report{}), rocegen.ErrInvalid)
	if _, found := collector.KeyWrite(1, 0); found || sender.Close() != nil {
		t.Error("a closed collector or sender still acts")
	}
}

func TestManyReportsAndLongWrites(t *testing.T) {
	collector, sender := start(rocegen.Options{
		Primitive: rocegen.KeyIncrement, QueuePairs: 5, Link: rocegen.Link{Queues: []int{0, 1}},
	})
	defer collector.Close()
	defer sender.Close()
	reports := make([]rocegen.Report, 150_000)
	for i := range reports {
		reports[i] = rocegen.Report{Key: uint32(i % 10), Value: 1}
	}
	for round := uint64(1); round <= 2; round++ {
		check(errors.Join(sender.Report(t.Context(), reports...), sender.Flush(t.Context())))
		if collector.Query(rocegen.KeyIncrement, 3, 0).Value != round*15_000 {
			t.Errorf("round %d: %d", round, collector.Query(rocegen.KeyIncrement, 3, 0).Value)
		}
	}
	data := bytes.Repeat([]byte("0123456789"), 100_000)
	check(errors.Join(sender.Write(t.Context(), 3, data), sender.Flush(t.Context())))
	if !bytes.HasPrefix(collector.Memory(1335)[3:], data) {
		t.Error("the region does not hold the WRITE")
	}
}

// Lengths on both sides of what a record holds, in runs that are longer than the queue too.
func TestWritesOfAnyLengthLandInOrder(t *testing.T) {
	checkWritesLand(t, 1024, 80, 200_000, rocegen.Link{})
}

// So many go round the sender's ring of payloads several times, into a region that the cache cannot hold.
func TestLongWritesLandInOrderUnderLoss(t *testing.T) {
	checkWritesLand(t, 2<<20, 6000, 10_000, rocegen.Link{Inject: "drop=0.1%"})
}

func checkWritesLand(t *testing.T, slots uint64, longest, longestRun int, link rocegen.Link) {
	link.Network = new(rocegen.Network)
	collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{Link: link, Slots: slots})
	check(err)
	defer collector.Close()
	sender, err := rocegen.Dial(t.Context(), collector.Address().String(),
		rocegen.Options{Link: link, Primitive: rocegen.Plain})
	check(err)
	defer sender.Close()
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	want := make([]byte, 8*slots)
	for _, runs := range []struct{ count, longest int }{{3, longestRun}, {300, 300}, {3000, 1}} {
		for range runs.count {
			data := make([]byte, random.IntN(longest))
			for range 1 + random.IntN(runs.longest) {
				_, _ = source.Read(data) // it never fails
				offset := random.IntN(len(want) - len(data) + 1)
				check(sender.Write(t.Context(), uint64(offset), data))
				copy(want[offset:], data)
			}
		}
		check(sender.Flush(t.Context()))
		if !bytes.Equal(collector.Memory(1337), want) {
			t.Fatalf("the region differs after runs of up to %d WRITEs", runs.longest)
		}
	}
}

// listOf returns the values of a list whose entries have four bytes.
func listOf(c *rocegen.Collector, list int) (values []uint32) {
	for _, entry := range c.Entries(list) {
		values = append(values, uint32(entry.Value))
	}
	return values
}
