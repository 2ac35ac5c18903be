// Package option owns the table of options. A row joins one field of package scenario to its
// flag, and has its range, default and help, when it has no effect, and whether it can be swept.
// The commands make their flags from the table, and the Go API checks its arguments by it.
//
// A row is also the option's name in a message: %v prints it as a field, or in the rocegen command
// as a flag.
package option

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// Command is a set of the commands that have options of the table.
type Command uint16

// The commands.
const (
	InSend Command = 1 << iota
	InDemo
	InBench
	InCompare
	InPlot
	InExpect
	InReport
	InTranslate
	InConnect
	InCheck
	InDoctor
	InResolve
	InCollect
	InQuery
)

// The sets that many rows share.
const (
	inWorkload  = InSend | InDemo | InBench | InExpect | InReport
	inPace      = InSend | InDemo | InReport
	inLayout    = InSend | InDemo | InBench | InTranslate
	inHandshake = InSend | InBench | InTranslate | InConnect | InCheck
	inRoCE      = inHandshake | InDemo | InCollect
	inLink      = inRoCE | InReport
	inPath      = inLink&^InDemo | InDoctor | InResolve
)

// Group is a heading of the help.
type Group string

// Groups lists the headings of the table's rows, in the order of the help.
var Groups = []Group{
	GroupSearch, GroupFigure, GroupStore, GroupCollector, GroupQuery, GroupWorkload, GroupPace, GroupTransport,
	GroupConnection,
	GroupPeer, GroupShards, GroupNetwork, GroupDatapath, GroupDebugging,
}

// The headings.
const (
	GroupSearch     Group = "Search"
	GroupFigure     Group = "Figure"
	GroupStore      Group = "Store"
	GroupCollector  Group = "Collector"
	GroupQuery      Group = "Query"
	GroupWorkload   Group = "Workload"
	GroupPace       Group = "Pace"
	GroupTransport  Group = "Transport"
	GroupConnection Group = "Connection"
	GroupPeer       Group = "Peer"
	GroupShards     Group = "Many senders"
	GroupNetwork    Group = "Network"
	GroupDatapath   Group = "Datapath"
	GroupDebugging  Group = "Debugging"
)

// Settings holds all that the table can set. A command uses the parts that its rows name.
type Settings struct {
	Command Command
	// Host is the collector's address or name.
	Host      string
	Options   scenario.Options
	Load      scenario.Load
	Search    scenario.Search
	Gate      scenario.Gate
	Plot      scenario.Plot
	Collector scenario.CollectorOptions
	Store     scenario.StoreOptions
	// Pcap and Trace name the files that a command makes Link.Record and Link.Trace of.
	Pcap, Trace string

	regionFields []string // those that --region was given
}

// Link returns the command's link.
func (s *Settings) Link() *scenario.Link {
	if s.Command == InCollect {
		return &s.Collector.Link
	}
	return &s.Options.Link
}

// Row is one option.
type Row struct {
	// Flag is its name on the command line, in a variable and in a sweep. Short is one letter, or none.
	Flag, Short string
	// Field is its name in a Go program.
	Field string
	Group Group
	// Commands are those that have the flag.
	Commands Command
	// Value binds the option to its field, with the parser and the range.
	Value func(s *Settings) Value
	// Default is the text of what Resolve puts in a field that is zero. Auto stands in its place
	// where the default depends on other things, and says on which.
	Default, Auto string
	Help          string
	// HelpIn has the whole help, default included, in commands where the option means something else.
	HelpIn map[Command]string
	// Ignored lists when the option has no effect. The first that holds gives a warning.
	Ignored []Condition
	// Sweep is set if a search can vary the option between its trials.
	Sweep *Sweepable
}

// Table has every row, in the order of their declarations.
var Table []*Row

func define(r Row) *Row {
	Table = append(Table, &r)
	return &r
}

// For returns the rows of a command, in the order of the help.
func For(c Command) (rows []*Row) {
	for _, r := range Table {
		if r.Commands&c != 0 {
			rows = append(rows, r)
		}
	}
	slices.SortStableFunc(rows,
		func(a, b *Row) int { return slices.Index(Groups, a.Group) - slices.Index(Groups, b.Group) })
	return rows
}

var spellFlags bool

// SpellAsFlags makes all later messages of this process name options by their flags.
func SpellAsFlags() { spellFlags = true }

// String returns the name by which the user knows the option.
func (r *Row) String() string {
	if spellFlags {
		return "--" + r.Flag
	}
	return r.Field
}

// Usage returns the option's help in a command.
func (r *Row) Usage(c Command) string {
	for commands, help := range r.HelpIn {
		if commands&c != 0 {
			return help
		}
	}
	help := r.Help
	if strings.Contains(help, sweepables) { // each start of the program comes here for every flag
		help = strings.ReplaceAll(help, sweepables, sweepableFlags())
	}
	switch byDefault := cmp.Or(r.Default, r.Auto); {
	case strings.Contains(byDefault, " "):
		return fmt.Sprintf("%s (default: %s)", help, byDefault)
	case byDefault != "":
		return fmt.Sprintf("%s (default %s)", help, byDefault)
	}
	return help
}

// Resolve checks every option against its range, and fills in the defaults that depend on nothing else.
func (s *Settings) Resolve() error {
	implyRecords(&s.Options)
	for _, r := range Table {
		value := r.Value(s)
		if r.Default != "" && value.isZero() {
			_ = value.Set(r.Default) // a test holds each default to its parser
		}
		if value.check == nil {
			continue
		}
		if err := value.check(); err != nil {
			return usage.Errorf("%v %w", r, err)
		}
	}
	return nil
}

// Resolve is Settings.Resolve for a sender and its load.
func Resolve(o scenario.Options, l scenario.Load) (scenario.Options, scenario.Load, error) {
	s := Settings{Options: o, Load: l}
	err := s.Resolve()
	return s.Options, s.Load, err
}
