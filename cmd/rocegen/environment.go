package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// notTyped is the annotation of a flag that ROCEGEN_<FLAG> or a file has set.
const notTyped = "not typed"

func environmentName(flag string) string {
	return "ROCEGEN_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// applyEnvironment sets the flags that were not typed from ROCEGEN_<FLAG>.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		value := os.Getenv(environmentName(f.Name))
		if value == "" || f.Changed || err != nil {
			return
		}
		err = errors.Join(flags.Set(f.Name, value), flags.SetAnnotation(f.Name, notTyped, []string{value}))
		if err != nil {
			err = fmt.Errorf("in %s: %w", environmentName(f.Name), err)
		}
	})
	return err
}

// notFlags are the variables that set no flag: the tests' directory of captures, and the mark
// of a process that has started itself again.
var notFlags = []string{"ROCEGEN_CAPTURES", "ROCEGEN_IN_USER_NAMESPACE"}

// variables returns the variable of each flag of a command and of those below it.
func variables(cmd *cobra.Command) (names []string) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { names = append(names, environmentName(f.Name)) })
	for _, sub := range cmd.Commands() {
		names = append(names, variables(sub)...)
	}
	return names
}

// unknownVariables returns a warning for each ROCEGEN_ variable that no command knows.
func unknownVariables(root *cobra.Command) (warnings []string) {
	known := variables(root)
	for _, setting := range os.Environ() {
		name, value, _ := strings.Cut(setting, "=")
		if !strings.HasPrefix(name, "ROCEGEN_") || value == "" ||
			slices.Contains(known, name) || slices.Contains(notFlags, name) {
			continue
		}
		warning := "no command knows the variable " + name
		if near := nearest(name, known); near != "" {
			warning += "; did you mean " + near + "?"
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

// nearest returns the known name that cobra would suggest for a mistyped command, or "".
func nearest(name string, known []string) string {
	var speller cobra.Command
	for _, word := range known {
		speller.AddCommand(&cobra.Command{Use: word, Run: func(*cobra.Command, []string) {}})
	}
	const mostEdits = 2
	for edits := range mostEdits + 1 {
		speller.SuggestionsMinimumDistance = edits
		if near := speller.SuggestionsFor(name); len(near) > 0 {
			swapped := func(word string) bool { // two letters that have changed places count as two edits
				return slices.Equal(slices.Sorted(slices.Values([]byte(word))),
					slices.Sorted(slices.Values([]byte(name))))
			}
			return near[max(0, slices.IndexFunc(near, swapped))]
		}
	}
	return ""
}

// given reports whether a flag was typed, or came from the environment or a file.
func given(cmd *cobra.Command, name string) bool { return cmd.Flags().Changed(name) }

// typed reports whether a flag was on the command line.
func typed(cmd *cobra.Command, name string) bool {
	return given(cmd, name) && cmd.Flags().Lookup(name).Annotations[notTyped] == nil
}

// overruled reports whether a flag was given without being typed, and gives way to a
// rival, with which it cannot go.
func overruled(cmd *cobra.Command, name, rival string) bool {
	return given(cmd, name) && !typed(cmd, name) && typed(cmd, rival)
}
