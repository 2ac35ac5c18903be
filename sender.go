package rocegen

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// Sender is a connection to one store of a collector. Any goroutine may call its methods.
// Counters and Summary return at once, and calls that send, flush or close take turns.
type Sender struct {
	turn sync.Mutex // held by such a call

	collector string
	config    sender.Config
	extras    hook.Sender
	directory *sender.Saved // of a resumed connection
	link      *sender.Sender
	stream    *sender.Stream

	queued      *queuedRun    // nil between a Flush and the next Report
	stranded    atomic.Uint64 // reports that were still queued when a run failed
	failed      error         // final
	interrupted bool          // a Send was cut short, perhaps inside a message
	closed      bool
	data        [dta.MaxReportLen]byte
}

// Dial connects to the collector at an address or host name. ctx bounds only the
// dialling.
func Dial(ctx context.Context, collector string, o Options) (*Sender, error) {
	s, err := newSender(collector, &o)
	if err != nil {
		return nil, err
	}
	s.config.Stream.Caching.Live = true
	if err := s.dial(ctx); err != nil {
		return nil, errors.Join(err, s.release(ctx))
	}
	return s, nil
}

// newSender checks the options, and locks the directory of a saved connection. Even
// with an error its result has a Summary. Without one, release has to follow.
func newSender(collector string, o *Options) (s *Sender, err error) {
	s = &Sender{collector: collector, extras: *hook.Of(o)}
	if s.config, err = o.configure(); err != nil || o.Resume == "" {
		return s, err
	}
	s.directory, s.collector, err = s.config.OpenSaved(o.Resume, collector)
	return s, err
}

func (s *Sender) dial(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.extras.Opening != nil {
		if err := s.extras.Opening(); err != nil {
			return err
		}
	}
	if s.link, err = sender.Open(ctx, s.collector, s.config.Options); err != nil {
		return err
	}
	if s.extras.Opened != nil {
		s.extras.Opened(s.link.Node.Info)
	}
	s.stream, err = s.link.Connect(ctx, s.config.Stream)
	if err == nil && s.extras.Memory != nil {
		s.stream.Prefault()
	}
	return err
}

// release undoes as much as newSender and dial have done. A recording that is
// incomplete is a failure, unless the end of ctx cut it short.
func (s *Sender) release(ctx context.Context) (err error) {
	s.closed = true
	if s.stream != nil {
		err = s.stream.Close()
	}
	if s.link != nil {
		incomplete := s.link.Close()
		if ctx.Err() != nil && trace.OnlyStalled(incomplete) {
			s.config.Link.Notice(incomplete.Error())
			incomplete = nil
		}
		err = errors.Join(err, incomplete)
	}
	return errors.Join(err, s.directory.Close())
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
	if !s.config.Stream.Verify {
		return usage.Errorf("the sender has not kept what it wrote; dial with Options.Verify")
	}
	if err := cmp.Or(ctx.Err(), s.flush(ctx)); err != nil {
		return err
	}
	err := s.stream.Verify(ctx, s.extras.Memory)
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
	if !s.interrupted && !s.extras.Bare {
		err = s.flush(ctx)
	}
	return errors.Join(err, s.release(ctx))
}

// Connect makes one connection, leaves it open, and writes it to a directory for
// Options.Resume. The directory also gets the five files that DTA's controller loads.
// Files of an earlier connection move to its subfolder "previous", even if Connect
// then fails. Options.LocalQPN is the port by default, as DTA's switch expects.
func Connect(ctx context.Context, collector, dir string, o Options) error {
	// Before all else that can fail: DTA's controller ignores the exit status.
	directory, err := sender.PrepareDirectory(dir)
	if err != nil {
		return err
	}
	defer directory.Close()
	switch {
	case o.Link.Backend == Null:
		return usage.Errorf("Link.Backend null hears no answer, so it cannot connect; use xdp, asavie or packet")
	case o.Resume != "" || o.fixed() || o.Peer == PeerPerftest || o.QueuePairs > 1 || o.Lists > 1:
		return usage.Errorf("a directory holds one new connection, which perftest does not leave open; " +
			"drop Options.Resume, Options.Remote, Options.Peer, Options.QueuePairs and Options.Lists")
	}
	s, err := newSender(collector, &o)
	if err != nil {
		return err
	}
	defer func() {
		if err := s.release(ctx); err != nil { // the files are good whatever became of the recording
			o.Link.Notice(err.Error())
		}
	}()
	stream := &s.config.Stream
	stream.LocalQPN = cmp.Or(stream.LocalQPN, max(cm.QP+1, roce.QPN(stream.FirstPort())))
	stream.QPs = 1
	stream.Bare = true
	stream.ForOthers = true
	stream.Verify = false
	if err := s.dial(ctx); err != nil {
		return err
	}
	connection, err := s.stream.Describe()
	if err == nil {
		err = directory.Write(connection)
	}
	if err != nil {
		return err
	}
	s.stream.LeaveOpen()
	if s.extras.Saved != nil {
		s.extras.Saved(connection)
	}
	return nil
}
