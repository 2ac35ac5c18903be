// Package sender owns a run from the first REQ to the last DREQ. A [Sender] is
// the open link to one collector, a [Stream] its connections to one store, and
// [Stream.Run] feeds a workload into those.
//
// The package starts no goroutine and reads no clock. It waits only for its
// workers, so it runs unchanged under the scheduler of a simulation.
package sender

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// The failures that callers tell apart.
var (
	ErrRejected     = errors.New("rejected")
	ErrSilent       = errors.New("silent")
	ErrDisconnected = errors.New("disconnected")
	ErrRefused      = errors.New("refused a frame")
	ErrUnsuitable   = errors.New("unsuitable")
	ErrUnconfirmed  = errors.New("unconfirmed")
	ErrUnverified   = errors.New("unverified")
	ErrDifferent    = errors.New("verification failed")
)

var be, le = binary.BigEndian, binary.LittleEndian

// MaxQPs is the most queue pairs of one stream.
const MaxQPs = 1024

// Options describes the link and the transport.
type Options struct {
	Link      node.Options
	Transport rc.Transport
	// Window is the most frames in flight on each queue pair, or 0 to size it from
	// the round trip.
	Window int
	// Outstanding, if not 0, lowers the most READs and atomics in flight.
	Outstanding int
	DCQCN       bool
	// Profile is nil for cm.DefaultProfile.
	Profile *cm.Profile
	// SourcePort, if not 0, is the UDP port of the first queue pair, from which the others count up.
	SourcePort uint16
	// Wait is how long to keep trying a collector that is not up.
	Wait time.Duration
	// OnEvent, if set, is told each step of a handshake.
	OnEvent func(text string)
}

// Config is all that a run needs, but for its load.
type Config struct {
	Options
	Stream StreamOptions
}

// Sender is an open link to one collector.
type Sender struct {
	Node    *node.Node
	options Options
	noticed sync.Map // the texts of noticeOnce
}

// Open opens the link, in the network namespace of the calling thread. It sends
// nothing yet. The null backend needs no host.
func Open(ctx context.Context, host string, o Options) (*Sender, error) {
	if host == "" && o.Link.Backend != scenario.Null {
		return nil, usage.Errorf("name the collector: give its address or host name")
	}
	if o.Profile == nil {
		profile := cm.DefaultProfile()
		o.Profile = &profile
	}
	if o.OnEvent == nil {
		o.OnEvent = func(string) {}
	}
	s, err := node.Dial(ctx, host, o.Link)
	if err != nil {
		return nil, err
	}
	o.Link = s.Options
	return &Sender{Node: s, options: o}, nil
}

// Close gives the interface back. Close the streams first. Its error tells of an
// incomplete recording.
func (s *Sender) Close() error { return s.Node.Close() }

func (s *Sender) notice(format string, args ...any) {
	s.options.Link.Notice(fmt.Sprintf(format, args...))
}

// noticeOnce is notice for what many streams have to say.
func (s *Sender) noticeOnce(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if _, said := s.noticed.LoadOrStore(text, true); !said {
		s.options.Link.Notice(text)
	}
}

func (s *Sender) timeout() time.Duration { return s.options.Link.Timeout }

func (s *Sender) tell(format string, args ...any) { s.options.OnEvent(fmt.Sprintf(format, args...)) }

// Now reads the workers' clock.
func (s *Sender) Now() clock.Time { return s.Node.Workers[0].Now() }

// Sleep waits for a while by the workers' clock, unless ctx ends first.
func (s *Sender) Sleep(ctx context.Context, d time.Duration) error {
	return s.Node.Workers[0].Sleep(ctx, d)
}

// name returns the collector as messages name it.
func (s *Sender) name(port uint16) string {
	return fmt.Sprintf("the collector at %v, port %d,", s.Node.Path.Dst, port)
}

func (s *Sender) transport(pool *rc.Pool, sharers int) rc.Config {
	o := &s.options
	outstanding := int(o.Profile.InitiatorDepth)
	if o.Outstanding > 0 {
		outstanding = min(outstanding, o.Outstanding)
	}
	return rc.Config{
		Transport: o.Transport, MTU: s.Node.MTU, Window: o.Window, Sharers: sharers,
		Outstanding: outstanding, Patience: s.timeout(), DCQCN: o.DCQCN, Pool: pool,
	}
}

// sourcePort returns the UDP port of a stream's queue pair. By default it is the nth of
// those that RoCE stacks send from.
func (s *Sender) sourcePort(index int, n uint32) uint16 {
	if first := s.options.SourcePort; first != 0 {
		return first + uint16(index)
	}
	return 0xc000 | uint16(n)
}
