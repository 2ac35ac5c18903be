// Package fault owns faults made on purpose: a [Rules] of them, and a Port that
// carries it out in both directions.
package fault

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Fault is something that can happen to a frame.
type Fault uint8

// The faults.
const (
	Drop Fault = iota
	Duplicate
	Reorder // behind the next frame
	Corrupt // the ICRC
	MarkECN
)

// Class is a kind of frame.
type Class uint8

// The classes.
const (
	Data  Class = iota // requests on their way to the collector
	Reply              // ACKs and all else that the transport sends
	CM
)

var (
	faultNames = [...]string{"drop", "duplicate", "reorder", "corrupt", "ecn"}
	classNames = [...]string{"data", "reply", "cm"}
)

// Rule makes a fault happen to a class of frames: to each with some probability,
// or to one, counted from 1 within its class.
type Rule struct {
	Class       Class
	Fault       Fault
	Probability float64
	At          uint64
}

// Rules is a list of rules. Whether the nth frame of a class is hit depends only
// on the rules and the seed.
type Rules struct {
	List []Rule
	Seed uint64
}

// Syntax describes what Add reads.
const Syntax = "[data:|reply:|cm:|all:]FAULT=SHARE or FAULT@FRAME, " +
	"where FAULT is drop, duplicate, reorder, corrupt or ecn; and seed=N"

// Add reads a list such as "drop=1%,reply:drop=0.01,cm:drop@2,seed=7".
func (p *Rules) Add(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		if err := p.addItem(strings.TrimSpace(item)); err != nil {
			return fmt.Errorf("%q %w; write %s", item, err, Syntax)
		}
	}
	return nil
}

type complaint string

func (c complaint) Error() string { return string(c) }

func (p *Rules) addItem(item string) (err error) {
	at := strings.IndexAny(item, "=@")
	if at < 0 {
		return complaint("says neither how often nor when")
	}
	name, value := item[:at], item[at+1:]
	if item[:at+1] == "seed=" {
		if p.Seed, err = strconv.ParseUint(value, 0, 64); err != nil {
			return complaint("has no whole number")
		}
		return nil
	}
	classes := []Class{Data}
	if scope, rest, ok := strings.Cut(name, ":"); ok {
		class := slices.Index(classNames[:], scope)
		name = rest
		classes = []Class{Class(class)}
		if scope == "all" {
			classes = []Class{Data, Reply, CM}
		} else if class < 0 {
			return complaint("names no class of frames")
		}
	}
	if name == "dup" {
		name = faultNames[Duplicate]
	}
	fault := slices.Index(faultNames[:], name)
	if fault < 0 {
		return complaint("names no fault")
	}
	rule := Rule{Fault: Fault(fault)}
	if item[at] == '@' {
		if rule.At, err = strconv.ParseUint(value, 0, 64); err != nil || rule.At == 0 {
			return complaint("has no frame number; they start at 1")
		}
	} else if rule.Probability, err = ParseShare(value); err != nil {
		return complaint("has no share from 0 to 1, or 0% to 100%")
	}
	for _, rule.Class = range classes {
		p.List = append(p.List, rule)
	}
	return nil
}

// ParseShare reads a number from 0 to 1, or a percentage.
func ParseShare(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(number, 64)
	if percent {
		share /= 100
	}
	if err != nil || !(share >= 0 && share <= 1) {
		return 0, complaint("expected a share from 0 to 1, or from 0% to 100%")
	}
	return share, nil
}

// Counts holds how often each fault was made, by class.
type Counts [len(classNames)][len(faultNames)]uint64

// Add adds d to c.
func (c *Counts) Add(d *Counts) {
	for class := range c {
		for fault := range c[class] {
			c[class][fault] += d[class][fault]
		}
	}
}

// Named returns the counts of the plan's faults under names such as "drop" for
// data and "reply:drop" for the other classes.
func (p *Rules) Named(c *Counts) map[string]uint64 {
	if len(p.List) == 0 {
		return nil
	}
	named := map[string]uint64{}
	for _, rule := range p.List {
		name := faultNames[rule.Fault]
		if rule.Class != Data {
			name = classNames[rule.Class] + ":" + name
		}
		named[name] = c[rule.Class][rule.Fault]
	}
	return named
}
