package option

import (
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/scenario"
)

// Condition is a reason why an option has no effect.
type Condition struct {
	// Why completes "--flag does nothing".
	Why   string
	Holds func(s *Settings) bool
}

// Warning says why the option, which was given, has no effect. It is "" if it has one.
func (r *Row) Warning(s *Settings) string {
	for _, c := range r.Ignored {
		if c.Holds(s) {
			return fmt.Sprintf("%v does nothing %s", r, c.Why)
		}
	}
	return ""
}

// unless is the condition that the primitives of all reports are known beforehand, and that none has a trait.
func unless(why string, has func(*dta.Traits) bool) Condition {
	return Condition{why, func(s *Settings) bool {
		primitives := []scenario.Primitive{s.Options.Primitive}
		if len(s.Load.Mix) > 0 {
			primitives = slices.DeleteFunc(scenario.Plain.Values(), func(p scenario.Primitive) bool {
				return s.Load.Mix[p] == 0
			})
		} else if s.Command&inWorkload == 0 || s.Load.Input != "" || s.Search.Sweep != nil {
			return false
		}
		return !slices.ContainsFunc(primitives,
			func(p scenario.Primitive) bool { return has(dta.PrimitiveOf(p).Traits()) })
	}}
}

var (
	withOneSize = unless("for this --primitive, whose reports have one size; append takes --entry-size",
		func(t *dta.Traits) bool { return t.DefaultSize != 0 && !t.Lists })
	withoutCopies = unless("for this --primitive, which stores no copies by key",
		func(t *dta.Traits) bool { return t.Redundancy > 0 })
	withoutLists   = unless("without --primitive append", func(t *dta.Traits) bool { return t.Lists })
	withoutBatches = unless("without --primitive append or --record",
		func(t *dta.Traits) bool { return t.Lists || t.Records })
	withoutPaths = unless("without --primitive postcard", func(t *dta.Traits) bool { return t.Paths })

	withSteps = Condition{"with --steps, which have their own", func(s *Settings) bool { return s.Load.Steps != nil }}
	onNull    = Condition{"with --backend null, which reaches no collector", func(s *Settings) bool {
		return s.Link().Backend == scenario.Null
	}}
	whenBlind = Condition{"with --transport blind, which awaits no answer", func(s *Settings) bool {
		return s.Options.Transport == scenario.Blind
	}}
	onUC = Condition{"with --service uc, which has no ACKs", func(s *Settings) bool {
		return s.Options.Service == scenario.ServiceUC
	}}
	withoutHandshake = Condition{"with --resume or --remote, which need no handshake", func(s *Settings) bool {
		return s.Options.Resume != "" || s.Options.Remote != nil
	}}
)
