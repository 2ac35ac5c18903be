package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/option"
)

// configuration is --config and --print-config, which every command has.
type configuration struct {
	paths []string
	print bool
}

const (
	configFlag      = "config"
	printConfigFlag = "print-config"
)

// notInFiles are the flags that a file cannot set.
var notInFiles = []string{configFlag, printConfigFlag, "help", "version"}

// ambiguous are the flags that mean different things to different commands, so that a file may
// have them only under a command.
var ambiguous = []string{"csv", "output", "report"}

// homonyms are the flags of one command that share their name with another flag of many. A key at the top of a
// file means the latter.
var homonyms = map[string][]string{"collect": {"peer"}, "dump": {"count", "profile"}, "report": {"port"}}

func (c *configuration) register(root *cobra.Command) {
	f := root.PersistentFlags()
	addFlag(f, configFlag, option.Value{Kind: option.KindFile, Adds: true, Set: func(path string) error {
		c.paths = append(c.paths, path)
		return nil
	}}, "take flags from this YAML or JSON file, or from a result; it may be repeated")
	f.BoolVar(&c.print, printConfigFlag, false, "print the file that this command line stands for, and run nothing")
	for _, cmd := range configurable(root) {
		if check := cmd.Args; check != nil { // a file has none of the arguments that a command may need
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if c.print && len(args) == 0 {
					return nil
				}
				return check(cmd, args)
			}
		}
	}
}

// commandName returns a command's words after rocegen.
func commandName(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), "rocegen ") }

// configurable returns the commands that the manual has.
func configurable(cmd *cobra.Command) (all []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() && sub.Name() != "completion" {
			all = append(append(all, sub), configurable(sub)...)
		}
	}
	return all
}

// settable returns the flags of a command that a file can set, in the order of the help.
func settable(cmd *cobra.Command) (flags []*pflag.Flag) {
	cmd.InheritedFlags() // which adds them to the command's own
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !slices.Contains(notInFiles, f.Name) {
			flags = append(flags, f)
		}
	})
	return flags
}

// keysByCommand returns the keys that a file may have for each command.
func keysByCommand(root *cobra.Command) map[string][]string {
	keys := map[string][]string{}
	for _, cmd := range configurable(root) {
		keys[commandName(cmd)] = nil
		for _, f := range settable(cmd) {
			keys[commandName(cmd)] = append(keys[commandName(cmd)], f.Name)
		}
	}
	return keys
}

// onlyInSection reports whether a key at the top of a file would not set a command's flag.
func onlyInSection(cmd *cobra.Command, flag string) bool {
	return slices.Contains(ambiguous, flag) || slices.Contains(homonyms[commandName(cmd)], flag)
}

// valueOf returns what is known of a flag's value. That of one of pflag's own has only its kind.
func valueOf(f *pflag.Flag) *option.Value {
	if own, ok := f.Value.(*flagValue); ok {
		return &own.Value
	}
	kind, _ := pflag.UnquoteUsage(f)
	if f.Value.Type() == option.KindSwitch {
		kind = option.KindSwitch
	}
	return &option.Value{Kind: kind}
}

// apply sets the flags that neither the command line nor a variable has set.
func (c *configuration) apply(cmd *cobra.Command) error {
	var all []*configFile
	for _, path := range c.paths {
		f, err := readConfig(path)
		if err == nil {
			err = f.checkKeys(keysByCommand(cmd.Root()))
		}
		if err != nil {
			return err
		}
		all = append(all, f)
	}
	for _, f := range slices.Backward(all) {
		if err := f.apply(cmd); err != nil {
			return err
		}
	}
	for _, f := range all {
		if err := f.checkWithheld(cmd); err != nil {
			return err
		}
	}
	return nil
}

func (f *configFile) checkKeys(keys map[string][]string) error {
	known := slices.Concat(slices.Collect(maps.Values(keys))...)
	slices.Sort(known)
	for _, e := range f.top {
		switch {
		case keys[e.key] != nil && e.value.Content != nil && !slices.Contains(known, e.key):
			return f.errorf(e.line, "%s is a command, so it belongs under `%s:`", e.key, commandsKey)
		case !slices.Contains(known, e.key):
			return f.unknown(e, "no command has the flag", append(known, commandsKey, versionKey))
		case slices.Contains(ambiguous, e.key):
			return f.errorf(e.line, "%s means different things to different commands; put it under `%s: NAME:`",
				e.key, commandsKey)
		}
	}
	for _, s := range f.sections {
		flags, exists := keys[s.key]
		if !exists {
			return f.unknown(s.entry, "there is no command", slices.Sorted(maps.Keys(keys)))
		}
		for _, e := range s.entries {
			if !slices.Contains(flags, e.key) {
				return f.unknown(e, s.key+" has no flag", flags)
			}
		}
	}
	return nil
}

func (f *configFile) unknown(e entry, what string, known []string) error {
	advice := "`rocegen COMMAND --help` lists the flags"
	if near := nearest(strings.TrimLeft(e.key, "-"), known); near != "" {
		advice = "did you mean " + near + "?"
	}
	return f.errorf(e.line, "%s %.40q; %s", what, e.key, advice)
}

// entriesFor returns a command's keys, those that win first.
func (f *configFile) entriesFor(cmd *cobra.Command) (all []entry) {
	for _, s := range f.sections {
		if s.key == commandName(cmd) {
			all = slices.Clone(s.entries)
		}
	}
	for _, e := range f.top {
		if cmd.Flags().Lookup(e.key) != nil && !onlyInSection(cmd, e.key) {
			all = append(all, e)
		}
	}
	return all
}

func (f *configFile) apply(cmd *cobra.Command) error {
	for _, e := range f.entriesFor(cmd) {
		flag := cmd.Flags().Lookup(e.key)
		if flag.Changed || f.result && !takenFromResults(flag) {
			continue
		}
		v := valueOf(flag)
		texts, err := f.texts(e, v)
		if err != nil {
			return err
		}
		for _, text := range texts {
			if v.IsPath() && text != "" && text != "-" && !filepath.IsAbs(text) {
				text = filepath.Join(filepath.Dir(f.path), text)
			}
			if err := flag.Value.Set(text); err != nil {
				return f.errorf(e.line, "%s: %.60q is wrong: %w", e.key, text, nearChoice(err, text, v))
			}
		}
		flag.Changed = true // also by an empty list, which so overrules an earlier file
		if !slices.Contains(homonyms[commandName(cmd)], e.key) {
			_ = cmd.Flags().SetAnnotation(e.key, notTyped, []string{f.path}) // the flag exists
		}
	}
	return nil
}

// nearChoice adds the nearest of a value's choices to an error.
func nearChoice(err error, text string, v *option.Value) error {
	if v.Kind == option.KindSwitch {
		return fmt.Errorf("expected true or false")
	}
	if near := nearest(text, v.Choices); near != "" {
		return fmt.Errorf("%w; did you mean %s?", err, near)
	}
	return err
}

// eachGiven calls visit for the flags that the command line, a variable or a file has set.
func eachGiven(cmd *cobra.Command, visit func(f *pflag.Flag)) {
	for _, f := range settable(cmd) {
		if f.Changed {
			visit(f)
		}
	}
}
