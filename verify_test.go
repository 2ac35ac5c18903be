package rocegen_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
)

// verifying starts a collector of 4,096 slots, and returns the options that reach and verify it.
func verifying(t *testing.T) (*rocegen.Collector, rocegen.Options) {
	link := rocegen.Link{Network: new(rocegen.Network)}
	collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{Link: link, Slots: 4096})
	check(err)
	t.Cleanup(func() { check(collector.Close()) })
	return collector, rocegen.Options{Link: link, Verify: true, Overwrite: true}
}

func TestVerifyFindsALossInSlotsThatQueuePairsShare(t *testing.T) {
	for _, qps := range []int{4, 16} {
		collector, o := verifying(t)
		o.QueuePairs = qps
		o.Transport = rocegen.Tofino
		o.Link.Inject = "drop@39000"
		summary, err := rocegen.Send(t.Context(), collector.Address().String(), o, rocegen.Load{Count: 20_000})
		if !errors.Is(err, rocegen.ErrDifferent) || summary.FramesLost == 0 || summary.VerifiedBytes != 32_768 {
			t.Errorf("%d queue pairs: %v, %+v", qps, err, summary)
		}
	}
}

func TestARunThatIsStoppedIsStillVerified(t *testing.T) {
	collector, o := verifying(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for ctx.Err() == nil && collector.Summary().FramesExecuted == 0 {
			time.Sleep(time.Millisecond)
		}
		stop()
	}()
	summary, err := rocegen.Send(ctx, collector.Address().String(), o, rocegen.Load{Duration: time.Minute})
	if !errors.Is(err, context.Canceled) || summary.Verified == nil || !*summary.Verified {
		t.Errorf("%v, %+v", err, summary)
	}
}

func TestVerifyKnowsWhatAnAtomicBuildsOn(t *testing.T) {
	collector, o := verifying(t)
	o.Primitive = rocegen.Plain
	_, err := rocegen.Send(t.Context(), collector.Address().String(), o, rocegen.Load{Count: 10})
	check(err)
	sender, err := rocegen.Dial(t.Context(), collector.Address().String(), o)
	check(err)
	defer sender.Close()
	check(sender.Write(t.Context(), 0, []byte("12345678")))
	for _, offset := range []uint64{16, 16, 0} {
		_, err := sender.FetchAdd(t.Context(), offset, 1)
		check(err)
	}
	if err := sender.Verify(t.Context()); err != nil || sender.Summary().VerifiedBytes != 16 {
		t.Errorf("%v, %+v", err, sender.Summary())
	}
}

func TestALosslessNetworkHoldsABlindSenderBack(t *testing.T) {
	link := rocegen.Link{Network: &rocegen.Network{Lossless: true}}
	collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{Link: link})
	check(err)
	defer collector.Close()
	o := rocegen.Options{Link: link, Verify: true, Transport: rocegen.Blind}
	if _, err := rocegen.Send(t.Context(), collector.Address().String(), o, rocegen.Load{Count: 500_000}); err != nil {
		t.Error(err)
	}
}
