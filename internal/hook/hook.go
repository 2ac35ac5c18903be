// Package hook is the one way by which the commands reach what the root package
// does not export.
//
// The root package's option types each embed a [Carrier], whose content only [Of]
// gives away. In the other direction, the root package sets the functions below,
// so that translate, bench, report and doctor get the same defaults and checks
// as a Sender does. Package bench does the same for its search and its results.
package hook

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/input"
	"github.com/rocegen/rocegen/internal/workload/pace"
	"github.com/rocegen/rocegen/scenario"
)

type extras interface {
	Sender | Collector | Load | Search | Result
}

// Carrier holds the extras of a type that embeds it.
type Carrier[Extras extras] struct {
	extras Extras //nolint:unused // the linter does not follow Of
}

func (c *Carrier[Extras]) carried() *Extras { return &c.extras } //nolint:unused // as above

// Carries is a pointer to a type that embeds a Carrier.
type Carries[Extras extras] interface{ carried() *Extras }

// Of returns the extras of some options, to be read or set.
func Of[Extras extras](options Carries[Extras]) *Extras { return options.carried() }

// Sender is the extras of rocegen.Options.
type Sender struct {
	Trace trace.Options
	Shard scenario.Shard
	// Sources has all the addresses to send from, if any is chosen. Link.Address is the first.
	Sources []netip.Addr
	// OnEvent is told each step of a handshake.
	OnEvent func(text string)
	// Bare is that of sender.StreamOptions.
	Bare bool
	// Memory, if set, returns the region of a collector in this process, and takes
	// the place of READs in a verification.
	Memory func(port uint16) []byte
	// Opening is called when all has been checked, right before the link is opened.
	Opening func() error
	// Opened is told what the link is, once it is open.
	Opened func(datapath.Info)
	// Connected is called by Send before it sends, and ended when it has.
	Connected func(Connection) (ended func())
	// Saved is shown what Connect has written to its directory.
	Saved func(*SavedConnection)
}

// Connection is a sender that is about to send.
type Connection struct {
	// Shape has what the collector told filled in.
	Shape     sender.Shape
	Generated workload.Generated
	// Summary may be called from any goroutine.
	Summary func() Summary
	// Sources has the counts of many senders, once the load has ended.
	Sources func() []SourceSummary
}

// Collector is the extras of rocegen.CollectorOptions.
type Collector struct {
	Trace trace.Options
	// Prefault, if not 0, is the port of a store whose pages are all mapped at once.
	Prefault uint16
	// Quirks make it answer as other responders do, for tests.
	Quirks rc.Quirks
	// Serving is shown the link of a collector that has started, and told who is admitted.
	Serving func(iface string, addresses []netip.Addr, mtu int, admitted string)
}

// Load is the extras of rocegen.Load.
type Load struct {
	// Latency is that of sender.Load.
	Latency func(worker int, sample time.Duration)
	// Steps, if there are any, take the place of Rate and Duration. Timeline is that of sender.Load.
	Steps    []scenario.Step
	Timeline *Timeline
	// Reporters is how those of a capture are told apart.
	Reporters input.Reporters
}

// Plan is a rocegen.Load with its defaults filled in and its input checked.
type Plan struct {
	Generated workload.Generated
	// Input, if not nil, takes the place of Generated.
	Input    *input.Reports
	Schedule pace.Schedule
	Duration time.Duration
}

// Mix returns the weights of the plan's primitives, as far as they are known before it runs.
func (p *Plan) Mix() workload.Mix {
	if p.Input != nil {
		return cmp.Or(p.Input.Mix(), p.Generated.Mix)
	}
	return p.Generated.Mix
}

// The root package sets these. They take a *rocegen.Options and a *rocegen.Load.
var (
	Configure func(options Carries[Sender]) (sender.Config, error)
	PlanLoad  func(ctx context.Context, load Carries[Load], c *sender.Config) (Plan, error)
)

// What the commands show of packages that they may not import.
type (
	// Summary converts to rocegen.Summary.
	Summary = sender.Summary
	// Timeline gathers a StepSummary for each step of a load.
	Timeline = sender.Timeline
	// StepSummary is what happened during one of them.
	StepSummary = sender.StepSummary
	// SourceSummary is what one of many senders has done.
	SourceSummary = sender.SourceSummary
	// SavedConnection is the content of connection.json.
	SavedConnection = sender.Connection
)

// The limits and defaults that the commands' help shows.
const (
	MaxQueuePairs      = sender.MaxQPs
	MaxWindow          = rc.MaxWindow
	MaxMessage         = rc.MaxMessage
	Empty              = sender.Empty
	MaxConnections     = collector.MaxConnections
	DefaultConnections = collector.DefaultConnections
)

// The names that the commands' help shows, the default first.
var (
	TransportNames = rc.TransportNames
	PeerNames      = sender.PeerNames
)

// SetAside moves the files of an earlier connection out of the way, as Connect does first.
func SetAside(dir string) error {
	directory, err := sender.PrepareDirectory(dir)
	return errors.Join(err, directory.Close())
}
