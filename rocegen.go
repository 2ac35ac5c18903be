// Package rocegen sends DTA telemetry and plain RDMA operations over RoCEv2, and
// collects them. The rocegen command is built on it.
//
// [Send] does what `rocegen send` does: it connects to a collector, sends a [Load]
// and returns a [Summary]. [Dial] returns a [Sender] that also takes reports and
// WRITEs of the program's own, and [Connect] leaves a connection open for later.
// [StartCollector] starts a [Collector], and [OpenStore] reads what one has stored.
//
// On a real interface a sender and a collector need the privileges of the command.
// On a [Network] they need none, and still exchange real frames.
package rocegen

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
)

// The errors that errors.Is tells apart. An error's text names the cause and
// what to try next, naming the options that bear on it.
var (
	// ErrInvalid is a wrong option or report, or a call after Close.
	ErrInvalid = usage.Err
	// ErrPermission is a missing capability or too low a limit.
	ErrPermission = datapath.ErrPermission
	// ErrUnreachable is no route to the collector, or no answer to ARP.
	ErrUnreachable = route.ErrUnreachable
	// ErrRejected is a REJ, as when nothing listens on the port.
	ErrRejected = sender.ErrRejected
	// ErrSilent is no answer within the time-out.
	ErrSilent = sender.ErrSilent
	// ErrUnsuitable is a collector that cannot take what the options ask for.
	ErrUnsuitable = sender.ErrUnsuitable
	// ErrDisconnected is a DREQ from the collector.
	ErrDisconnected = sender.ErrDisconnected
	// ErrRefused is a fatal NAK.
	ErrRefused = sender.ErrRefused
	// ErrUnconfirmed is frames that may or may not have arrived when a run was stopped.
	ErrUnconfirmed = sender.ErrUnconfirmed
	// ErrUnverified is a run that was stopped before all that it wrote could be compared.
	ErrUnverified = sender.ErrUnverified
	// ErrDifferent is a verification that found other bytes than were sent.
	ErrDifferent = sender.ErrDifferent
)

// The root package holds the only copy of the defaults. The commands that drive
// senders of their own get them here.
func init() {
	hook.Configure = func(o hook.Carries[hook.Sender]) (sender.Config, error) { return o.(*Options).configure() }
	hook.PlanLoad = func(ctx context.Context, l hook.Carries[hook.Load], c *sender.Config) (hook.Plan, error) {
		return l.(*Load).plan(ctx, c)
	}
}

// checker collects the first fault of some options.
type checker struct{ err error }

// choose returns the value with that name, or 0 for the empty name.
func choose[Value ~uint8, Name ~string](c *checker, option string, names []string, name Name) Value {
	i := slices.Index(names, string(name))
	if i < 0 && name != "" {
		c.fault("%s %q is none of %s", option, name, strings.Join(names, ", "))
	}
	return Value(max(0, i))
}

// within returns a value that should be from 0 to most.
func within[Number ~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float64](
	c *checker, option string, value, most Number,
) Number {
	if value < 0 || value > most || math.IsNaN(float64(value)) {
		c.fault("%s is from 0 to %v, not %v", option, most, value)
	}
	return value
}

// longest bounds every duration, so that no deadline overflows.
const longest = 100 * 365 * 24 * time.Hour

func (c *checker) fault(format string, args ...any) {
	if c.err == nil {
		c.err = usage.Errorf(format, args...)
	}
}

func (h Hash) scheme(c *checker, option string) *dta.Hash {
	if h == "" {
		return nil
	}
	scheme := choose[dta.Hash](c, option, dta.HashNames, h)
	return &scheme
}
