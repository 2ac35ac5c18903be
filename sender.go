package rocegen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
	"github.com/rocegen/rocegen/roce"
)

// Sender is a connection to one store of a collector. Any goroutine may call its methods.
// Summary returns at once, and calls that send, flush or close take turns.
type Sender struct {
	turn sync.Mutex // held by such a call

	dialer *connect.Dialer
	stream *sender.Stream

	queued      *queuedRun    // nil between a Flush and the next Report
	stranded    atomic.Uint64 // reports that were still queued when a run failed
	failed      error         // final
	interrupted bool          // a Send was cut short, perhaps inside a message
	closed      bool
	data        [dta.MaxReportLen]byte
}

// Send does all that `rocegen send` does. It checks the options and an input file,
// connects, sends the load, verifies it if the options say so, and disconnects.
//
// The summary tells how far it came, also with an error: its QueuePairs is 0 if
// there was no connection. The end of ctx stops it early, as it does Sender.Send, and leaves
// two seconds for the verification.
func Send(ctx context.Context, collector string, o Options, load Load) (Summary, error) {
	o.Link.InjectSeed = cmp.Or(o.Link.InjectSeed, load.Seed)
	d, err := connect.New(collector, o)
	if err != nil {
		return result.Unopened(&o), err
	}
	s := &Sender{dialer: d}
	err = s.sendAndVerify(ctx, load)
	if closing := s.release(ctx); closing != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = closing // the end of ctx gives way to a real failure
	} else {
		err = errors.Join(err, closing)
	}
	summary := s.Summary()
	if summary.Transport == string(Blind) && summary.NAKs > 0 && err == nil {
		d.Notice("the collector sent a NAK: it missed a frame and discards all that follow; "+
			"%v tofino recovers from that",
			option.Transport)
	}
	return summary, err
}

func (s *Sender) sendAndVerify(ctx context.Context, load Load) error {
	prepared, err := input.Prepare(ctx, &s.dialer.Options, load, input.OneReporter)
	if err != nil {
		return err
	}
	defer prepared.File.Close()
	purpose := connect.Deliver
	if prepared.Live() {
		purpose = connect.Relay
	}
	if err := s.dial(ctx, purpose, prepared.Weights()); err != nil {
		return err
	}
	s.failed, err = s.stream.Send(ctx, prepared)
	if !s.dialer.Options.Verify || err != nil && !errors.Is(err, ctx.Err()) {
		return err
	}
	const grace = 2 * time.Second
	patient, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, giveUp) })()
	failure := s.stream.Verify(patient)
	if errors.Is(failure, context.Canceled) {
		return fmt.Errorf("the run is %w: it was stopped, and %v did not finish within %v of that",
			ErrUnverified, option.Verify, grace)
	}
	return cmp.Or(failure, err)
}

// Dial connects to the collector at an address or host name. ctx bounds only the
// dialling.
func Dial(ctx context.Context, collector string, o Options) (*Sender, error) {
	d, err := connect.New(collector, o)
	if err != nil {
		return nil, err
	}
	s := &Sender{dialer: d}
	if err := s.dial(ctx, connect.Relay, workload.Mix{}); err != nil {
		return nil, errors.Join(err, s.release(ctx))
	}
	return s, nil
}

func (s *Sender) dial(ctx context.Context, purpose connect.Purpose, weights workload.Mix) (err error) {
	request, mix := sender.ForMix(s.dialer.Request(purpose), weights)
	if err = sender.Check(s.dialer, request, mix); err == nil {
		err = s.dialer.Open(ctx, node.Options{})
	}
	if err == nil {
		s.stream, err = sender.Connect(ctx, s.dialer, request, mix)
	}
	return err
}

// release disconnects and closes the dialer. A recording that is incomplete is a failure, unless
// the end of ctx cut it short.
func (s *Sender) release(ctx context.Context) (err error) {
	s.closed = true
	if s.stream != nil {
		err = s.stream.Close()
	}
	incomplete := s.dialer.Close()
	if ctx.Err() != nil && trace.OnlyStalled(incomplete) {
		s.dialer.Notice("%v", incomplete)
		return err
	}
	return errors.Join(err, incomplete)
}

// Send sends a load, after all that is queued, and waits until the fate of every
// frame is known. An input file is checked before any of it is sent.
//
// The end of ctx stops the load early and leaves up to two seconds for that wait.
// Send then returns the error of ctx, and the sender can only be closed.
func (s *Sender) Send(ctx context.Context, load Load) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	prepared, err := input.Prepare(ctx, &s.dialer.Options, load, input.OneReporter)
	if err == nil {
		defer prepared.File.Close()
		err = s.flush(ctx)
	}
	if err != nil {
		return err
	}
	s.failed, err = s.stream.Send(ctx, prepared)
	s.interrupted = ctx.Err() != nil
	return err
}

// usable returns why the sender takes no more work, or nil.
func (s *Sender) usable() error {
	switch {
	case s.closed:
		return usage.Errorf("the sender is closed")
	case s.failed != nil:
		return s.failed
	case s.interrupted:
		return usage.Errorf("the sender was stopped in the middle of a load; close it, and dial again")
	}
	return nil
}

// Verify flushes, READs back the bytes that the sender has written, and compares
// them. It needs Options.Verify. A difference is ErrDifferent.
func (s *Sender) Verify(ctx context.Context) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	if !s.dialer.Options.Verify {
		return usage.Errorf("the sender has not kept what it wrote; dial with %v", option.Verify)
	}
	if err := cmp.Or(ctx.Err(), s.flush(ctx)); err != nil {
		return err
	}
	err := s.stream.Verify(ctx)
	s.interrupted = ctx.Err() != nil // READs may be left in the queue
	return err
}

// Close flushes, disconnects and frees the interface. A second Close does nothing.
func (s *Sender) Close() error {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.closed {
		return nil
	}
	ctx := context.Background()
	err := s.failed
	if !s.interrupted {
		err = s.flush(ctx)
	}
	return errors.Join(err, s.release(ctx))
}

// Summary returns the figures so far. It works after Close too.
func (s *Sender) Summary() Summary {
	switch {
	case s.dialer.Node == nil:
		return result.Unopened(&s.dialer.Options)
	case s.stream == nil:
		return sender.Summarize(s.dialer, sender.Progress{})
	}
	summary := s.stream.Summary()
	if stranded := s.stranded.Load(); stranded > 0 {
		summary.Reports += stranded
		summary.ReportsAbandoned += stranded
		counts := map[string]uint64{}
		maps.Copy(counts, summary.ReportsByPrimitive)
		counts[s.stream.Layout().Primitive.String()] += stranded
		summary.ReportsByPrimitive = counts
	}
	return summary
}

// Connect makes one connection, leaves it open, and writes it to a directory for
// Options.Resume. The directory also gets the five files that DTA's controller loads.
// Files of an earlier connection move to its subdirectory "previous", even if Connect
// then fails. Options.LocalQPN is the port by default, as DTA's switch expects.
func Connect(ctx context.Context, collector, dir string, o Options) error {
	// Before all else that can fail: DTA's controller ignores the exit status.
	saved, err := connect.PrepareDirectory(dir)
	if err != nil {
		return err
	}
	defer saved.Close()
	switch {
	case o.Link.Backend == Null:
		return usage.Errorf("%v null hears no answer, so it cannot connect; use xdp, asavie or packet", option.Backend)
	case o.Resume != "" || len(o.Remote) > 0 || o.Peer == PeerPerftest || o.QueuePairs > 1 || o.Lists > 1:
		return usage.Errorf("a directory holds one new connection, which perftest does not leave open; "+
			"drop %v, %v, %v, %v and %v", option.Resume, option.Remote, option.Peer, option.QueuePairs, option.Lists)
	}
	d, err := connect.New(collector, o)
	if err != nil {
		return err
	}
	defer func() {
		if err := d.Close(); err != nil { // the files are good whatever became of the recording
			d.Notice("%v", err)
		}
	}()
	r := d.Request(connect.HandOver)
	r.LocalQPN = cmp.Or(r.LocalQPN, max(cm.QP+1, roce.QPN(r.FirstPort())))
	r.QueuePairs = 1
	r.Verify = false
	return d.Visit(ctx, r, func(g *connect.Group) error { return g.HandOver(saved) })
}
