package check

import (
	"path"
	"slices"
)

// stage says what a rule needs of the peer's queue pairs.
type stage uint8

const (
	ordinary stage = iota // it leaves the queue pair as it found it
	ending                // a correct responder ends the queue pair
	managing              // it makes connections of its own
)

// rule is a row of the table.
type rule struct {
	name string
	// sent and expected are for people.
	sent, expected string
	stage          stage
	// after names the rule that has to pass first.
	after string
	// uses is the one of OptionalNames that the rule sends, or "".
	uses string
	// leavesRegion says that the refused WRITE of an ending rule must have written nothing.
	leavesRegion bool
	// quirk makes the row a measurement of something in which correct stacks differ.
	quirk bool
	try   func(t *attempt)
}

// The rules that others build on.
const (
	writeRule  = "write_ack"
	readRule   = "read"
	atomicRule = "fetch_add"
)

// OptionalNames lists the operations that a responder need not grant.
var OptionalNames = []string{"read", "atomic", "send"}

// rules is in the order in which they are tried. What may end a queue pair comes late.
var rules = slices.Concat(writeRules, quirks, readRules, atomicRules, sendRules, endingRules, managerRules)

func named(name string) *rule {
	return rules[slices.IndexFunc(rules, func(r *rule) bool { return r.name == name })]
}

// matches reports whether a name, which may have wildcards, is the rule's.
func (r *rule) matches(pattern string) bool {
	matches, _ := path.Match(pattern, r.name) // a malformed pattern matches nothing
	return matches
}

func (r *rule) describe() Result {
	return Result{Name: r.name, Sent: r.sent, Expected: r.expected, Ends: r.stage != ordinary}
}

// Rules describes the rules that the options choose, with no verdicts.
func Rules(o Options) (all []Result, err error) {
	for _, r := range rules {
		if !r.quirk && o.chose(r) {
			all = append(all, r.describe())
		}
	}
	return all, o.check()
}
