package rocegen_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// dialHeld dials a collector that stands still at its first WRITE, until release is called.
func dialHeld(t *testing.T, p rocegen.Primitive) (_ *rocegen.Sender, release func()) {
	t.Helper()
	link := rocegen.Link{Network: new(rocegen.Network), Timeout: time.Minute}
	held := make(chan struct{})
	buffer := rocegen.Buffer{Port: 7471, Memory: make([]byte, 4096), RKey: 9, OnWrite: func(int, []byte) { <-held }}
	collector, err := rocegen.StartCollector(t.Context(),
		rocegen.CollectorOptions{Link: link, Buffers: []rocegen.Buffer{buffer}})
	labtest.Check(t, err)
	release = sync.OnceFunc(func() { close(held) })
	t.Cleanup(func() {
		release()
		labtest.Check(t, collector.Close())
	})
	s, err := rocegen.Dial(t.Context(), collector.Address().String(),
		rocegen.Options{Link: link, Port: 7471, Primitive: p, Settle: -1})
	labtest.Check(t, err)
	return s, release
}

func TestAReportWithADeadlineIsAllOrNone(t *testing.T) {
	s, release := dialHeld(t, rocegen.KeyWrite)
	reports := make([]rocegen.Report, 50_000)
	var queued uint64
	for {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		err := s.Report(ctx, reports...)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			break
		}
		labtest.Check(t, err)
		queued += uint64(len(reports))
	}
	release()
	labtest.Check(t, s.Close())
	if got := s.Summary().Reports; got != queued {
		t.Errorf("%d reports were sent, and the calls that succeeded had %d", got, queued)
	}
}

func TestAnOperationAtItsDeadlineIsUnconfirmed(t *testing.T) {
	s, release := dialHeld(t, rocegen.Plain)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	err := s.WriteImmediate(ctx, 0, []byte("held"), 1)
	if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, rocegen.ErrUnconfirmed) {
		t.Error(err)
	}
	if _, err := s.FetchAdd(ctx, 8, 1); err == nil || errors.Is(err, rocegen.ErrUnconfirmed) { // it never began
		t.Error(err)
	}
	release()
	labtest.Check(t, s.Close())
}

func TestReportBesideClose(t *testing.T) {
	for range 20 {
		collector, s := start(rocegen.Options{})
		var queued uint64
		var err error
		begun := make(chan struct{})
		var reporting sync.WaitGroup
		reporting.Go(func() {
			for ; err == nil; queued++ {
				if err = s.Report(t.Context(), rocegen.Report{}); queued == 0 {
					close(begun)
				}
			}
		})
		<-begun
		labtest.Check(t, s.Close())
		reporting.Wait()
		if got := s.Summary().Reports; !errors.Is(err, rocegen.ErrInvalid) || got != queued-1 {
			t.Errorf("%d of %d reports were sent, and then: %v", got, queued-1, err)
		}
		labtest.Check(t, collector.Close())
	}
}

func TestAFlushBetweenPostcardsLeavesThePathWhole(t *testing.T) {
	collector, s := start(rocegen.Options{Primitive: rocegen.Postcard, Verify: true})
	defer collector.Close()
	for hop := range uint8(5) {
		labtest.Check(t, s.Report(t.Context(), rocegen.Report{Key: 7, Hop: hop + 1, Value: 10 + uint64(hop)}))
		labtest.Check(t, s.Flush(t.Context()))
	}
	labtest.Check(t, errors.Join(s.Verify(t.Context()), s.Close()))
	if got := collector.Query(rocegen.Postcard, 7, 0).Hops; got != [5]uint32{10, 11, 12, 13, 14} {
		t.Error(got)
	}
}

func TestACaptureGivesAllItsReportsUnlessAPrimitiveIsNamed(t *testing.T) {
	var frames [][]byte
	for _, p := range []dta.Primitive{dta.KeyWrite, dta.Append, dta.Append} {
		report := (&dta.Report{Primitive: p, Redundancy: 1, Data: []byte{0, 0, 0, 1}}).Append(nil)
		length := byte(8 + len(report))
		frames = append(frames, slices.Concat([]byte{
			2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 8, 0,
			0x45, 0, 0, 20 + length, 0, 0, 0, 0, 64, 17, 0, 0, 192, 0, 2, 5, 192, 0, 2, 9,
			0, 1, dta.ReportPort >> 8, dta.ReportPort & 0xff, 0, length, 0, 0,
		}, report))
	}
	path := filepath.Join(t.TempDir(), "reports.pcap")
	labtest.Check(t, os.WriteFile(path, capturetest.Pcap(frames...), 0o600))
	for primitive, want := range map[rocegen.Primitive]string{
		"": "map[append:2 keywrite:1]", rocegen.KeyWrite: "map[keywrite:1]",
	} {
		o := rocegen.Options{Primitive: primitive, Link: rocegen.Link{Backend: rocegen.Null}}
		summary, err := rocegen.Send(t.Context(), "", o, rocegen.Load{Input: path})
		if got := fmt.Sprint(summary.ReportsByPrimitive); err != nil || got != want {
			t.Errorf("%q: %s, %v", primitive, got, err)
		}
	}
}
