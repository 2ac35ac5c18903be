package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// warnings returns a warning for all that the user gave and a run will not act on.
func warnings(cmd *cobra.Command, args []string) []string {
	if cmd.DisableFlagParsing { // the shell asks for completions
		return nil
	}
	return slices.Concat(replacedValues(cmd, args), unknownVariables(cmd.Root()), ignoredFlags(cmd))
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
		if repeated && earlier != value && (!isOwn || !own.Adds) {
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

// ignoredFlags returns a warning for each flag that was given and cannot have its effect.
func ignoredFlags(cmd *cobra.Command) (warnings []string) {
	eachGiven(cmd, func(f *pflag.Flag) {
		if v, ok := f.Value.(*flagValue); ok && v.warning != nil && v.warning() != "" {
			warnings = append(warnings, v.warning())
		}
	})
	return warnings
}
