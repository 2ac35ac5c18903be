// Package sender owns a run from the first REQ to the last DREQ. A [Sender] is
// the open link to one collector, a [Stream] its connections to one store, and
// [Stream.Run] feeds a workload into those.
package sender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/link/backend"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/station"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// The failures that callers tell apart.
var (
	ErrRejected     = errors.New("rejected")
	ErrSilent       = errors.New("silent")
	ErrDisconnected = errors.New("disconnected")
	ErrRefused      = errors.New("refused a frame")
	ErrUnsuitable   = errors.New("unsuitable")
	ErrUnconfirmed  = errors.New("unconfirmed")
	ErrDifferent    = errors.New("verification failed")
)

// MaxQPs is the most queue pairs of one stream.
const MaxQPs = 1024

// Options describes the link and the transport.
type Options struct {
	Link      station.Options
	Transport rc.Transport
	// Window is the most frames in flight on each queue pair, or 0 to size it from
	// the round trip.
	Window int
	// Outstanding, if not 0, lowers the most READs and atomics in flight.
	Outstanding int
	DCQCN       bool
	// Profile is nil for cm.DefaultProfile.
	Profile *cm.Profile
	// Wait is how long to keep trying a collector that is not up.
	Wait time.Duration
	// OnEvent, if set, is told each step of a handshake.
	OnEvent func(text string)
}

// Sender is an open link to one collector.
type Sender struct {
	Station *station.Station
	options Options
}

// Open opens the link, in the network namespace of the calling thread. It sends
// nothing yet. The null back end needs no host.
func Open(ctx context.Context, host string, o Options) (*Sender, error) {
	if o.Link.Backend == backend.Null {
		o.Transport = rc.Blind
	} else if host == "" {
		return nil, usage.Errorf("name the collector: give its address or host name as an argument, with --collector or in ROCEGEN_COLLECTOR")
	}
	if o.Profile == nil {
		profile := cm.DefaultProfile()
		o.Profile = &profile
	}
	if o.OnEvent == nil {
		o.OnEvent = func(string) {}
	}
	s, err := station.Dial(ctx, host, o.Link)
	if err != nil {
		return nil, err
	}
	o.Link = s.Options
	return &Sender{Station: s, options: o}, nil
}

// Close gives the interface back. Close the streams first. Its error tells of an
// incomplete recording.
func (s *Sender) Close() error { return s.Station.Close() }

func (s *Sender) notice(format string, args ...any) {
	s.options.Link.Notice(fmt.Sprintf(format, args...))
}

func (s *Sender) timeout() time.Duration { return s.options.Link.Timeout }

// name returns the collector as messages name it.
func (s *Sender) name(port uint16) string {
	return fmt.Sprintf("the collector at %v, port %d,", s.Station.Path.Dst, port)
}

func (s *Sender) transport(pool *rc.Pool, sharers int) rc.Config {
	o := &s.options
	outstanding := int(o.Profile.InitiatorDepth)
	if o.Outstanding > 0 {
		outstanding = min(outstanding, o.Outstanding)
	}
	return rc.Config{
		Transport: o.Transport, MTU: o.Link.MTU, Window: o.Window, Sharers: sharers,
		Outstanding: outstanding, Patience: s.timeout(), DCQCN: o.DCQCN, Pool: pool,
	}
}

// sourcePort returns the nth of the UDP ports that RoCE stacks send from.
func sourcePort(n uint32) uint16 { return 0xc000 | uint16(n) }

// explain turns why a requester gave up into a message with the next step.
func (s *Sender) explain(port uint16, q *rc.Requester, linkStatus error) error {
	var nak *rc.NAKError
	switch err := q.Err(); {
	case errors.As(err, &nak):
		return fmt.Errorf("%s %w: %w; %s", s.name(port), ErrRefused, err, nakAdvice(nak.Syndrome))
	case errors.Is(err, rc.ErrNotReady):
		return fmt.Errorf("%s %w for %v with RNR NAKs: %w; SENDs and immediate data need one, so use plain WRITEs", s.name(port), ErrRefused, s.timeout(), err)
	case linkStatus != nil:
		return fmt.Errorf("%s went %w: %w; check the cable and `ip link`", s.name(port), ErrSilent, linkStatus)
	case q.Strays > 0:
		return fmt.Errorf("%s is %w about our frames, but acknowledges PSNs that we never sent; another sender may be using the queue pair", s.name(port), ErrSilent)
	case q.Acked == 0:
		return fmt.Errorf("%s is %w: it acknowledged no frame in %v; the path may not carry frames of path MTU %d (lower Link.MTU), or the queue pair is gone (connect again); Link.Record records what was sent",
			s.name(port), ErrSilent, s.timeout(), q.MTU())
	}
	return fmt.Errorf("%s went %w: no acknowledgement for %v; it may have died or restarted, so check it and run again, or raise Link.Timeout", s.name(port), ErrSilent, s.timeout())
}

func nakAdvice(syndrome roce.Syndrome) string {
	switch syndrome {
	case roce.NAKRemoteAccess:
		return "the rkey is wrong, the address lies outside the region or the region does not allow the operation; check Options.RegionLength and Options.Remote, or connect again if the collector restarted"
	case roce.NAKInvalidRequest:
		return "the collector does not grant the operation, more READs or atomics were in flight than it can hold (lower Options.Outstanding), or its path MTU is smaller (lower Link.MTU)"
	}
	return "the collector failed to carry out the request; read its log"
}
