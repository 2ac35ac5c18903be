package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/dta"
)

// unheeded returns a warning for all that the user gave and a run will not act on.
func unheeded(cmd *cobra.Command, args []string) []string {
	if cmd.DisableFlagParsing { // the shell asks for completions
		return nil
	}
	return slices.Concat(replacedValues(cmd, args), unknownVariables(cmd.Root()), idleFlags(cmd))
}

// replacedValues returns a warning for each value that a later one of its flag replaces.
func replacedValues(cmd *cobra.Command, args []string) (warnings []string) {
	again := pflag.NewFlagSet("", pflag.ContinueOnError)
	again.AddFlagSet(cmd.Flags())
	latest := map[string]string{}
	// The arguments have been parsed once, so this cannot fail. It sets no flag.
	_ = again.ParseAll(args, func(f *pflag.Flag, value string) error {
		own, isOwn := f.Value.(*flagValue)
		earlier, repeated := latest[f.Name]
		if repeated && earlier != value && (!isOwn || !own.adds) {
			warning := fmt.Sprintf("--%s is given twice: %q replaces %q", f.Name, value, earlier)
			if f.Name == "primitive" && cmd.Flag("mix") != nil {
				warning += "; --mix sends several"
			}
			warnings = append(warnings, warning)
		}
		latest[f.Name] = value
		return nil
	})
	return warnings
}

// settings reads a command's flags by name.
type settings struct{ cmd *cobra.Command }

// value is "" for a flag that the command lacks.
func (s settings) value(name string) string {
	if f := s.cmd.Flags().Lookup(name); f != nil {
		return strings.ToLower(f.Value.String())
	}
	return ""
}

func (s settings) lacks(name string) bool {
	return s.cmd.Flags().Lookup(name) != nil && !given(s.cmd, name)
}

// primitiveLacks returns the condition that the primitives of all reports are known, and lack a trait.
func primitiveLacks(has func(dta.Primitive) bool) func(settings) bool {
	return func(s settings) bool {
		if given(s.cmd, "mix") {
			return !slices.ContainsFunc(mixedPrimitives(s.value("mix")), has)
		}
		known := s.value("keys") != "" || given(s.cmd, "primitive")
		return known && !given(s.cmd, "input") && !given(s.cmd, "sweep") &&
			!has(primitiveOf(rocegen.Primitive(s.value("primitive"))))
	}
}

// mixedPrimitives returns those that a value of --mix names.
func mixedPrimitives(weights string) (named []dta.Primitive) {
	for p := range dta.Write {
		if strings.Contains(weights, p.String()) {
			named = append(named, p)
		}
	}
	return named
}

func flagIs(name, value string) func(settings) bool {
	return func(s settings) bool { return s.value(name) == value }
}

func without(name string) func(settings) bool { return func(s settings) bool { return s.lacks(name) } }

// idle lists the flags that cannot have their effect, and when. The first row that holds gives the warning.
var idle = []struct {
	flags, why string
	when       func(settings) bool
}{
	{"size", "for this --primitive, whose reports have one size; append takes --entry-size",
		primitiveLacks(func(p dta.Primitive) bool { return p.Sized() && !p.Traits().Lists })},
	{"redundancy hash", "for this --primitive, which stores no copies by key",
		primitiveLacks(func(p dta.Primitive) bool { return p.Traits().Redundancy > 0 })},
	{"batch lists list head entry-size", "without --primitive append",
		primitiveLacks(func(p dta.Primitive) bool { return p.Traits().Lists })},
	{"interleave cache path-timeout max-value", "without --primitive postcard",
		primitiveLacks(func(p dta.Primitive) bool { return p.Traits().Paths })},
	{"rate duration", "with --steps, which have their own", func(s settings) bool { return given(s.cmd, "steps") }},
	{"primitive", "with --mix, which names the primitives", func(s settings) bool {
		return given(s.cmd, "mix") && s.cmd.Name() != "expect"
	}},
	{"time-column", "without --speed", without("speed")},
	{"burst", "without --pattern burst", func(s settings) bool { return s.value("pattern") != "burst" }},
	{"seed", "without random --keys, --pattern poisson or --inject", func(s settings) bool {
		return s.value("keys") == "sequential" && s.value("pattern") != "poisson" && !given(s.cmd, "inject")
	}},
	{"transport", "with --backend null, which is always blind", func(s settings) bool {
		return s.value("backend") == "null" && s.value("transport") != "blind"
	}},
	{"window outstanding cc settle wait profile zerocopy", "with --backend null, which reaches no collector",
		flagIs("backend", "null")},
	{"zerocopy", "with --backend packet, which always copies", func(s settings) bool {
		return s.value("backend") == "packet" && s.value("zerocopy") != "off"
	}},
	{"window outstanding", "with --transport blind, which awaits no answer", flagIs("transport", "blind")},
	{"window outstanding", "with --service uc, which has no ACKs", flagIs("service", "uc")},
	{"wait profile", "with --resume or --remote, which need no handshake", func(s settings) bool {
		return given(s.cmd, "resume") || given(s.cmd, "remote")
	}},
	{"trace-frames", "without --trace", without("trace")},
	{"reports", "without --json", without("json")},
	{"hex verbose", "with --summary, which prints no frames", flagIs("summary", "true")},
}

// idleFlags returns a warning for each flag that was given and cannot have its effect.
func idleFlags(cmd *cobra.Command) (warnings []string) {
	warned := map[string]bool{}
	for _, row := range idle {
		for name := range strings.FieldsSeq(row.flags) {
			if given(cmd, name) && !warned[name] && row.when(settings{cmd}) {
				warned[name] = true
				warnings = append(warnings, fmt.Sprintf("--%s does nothing %s", name, row.why))
			}
		}
	}
	return warnings
}
