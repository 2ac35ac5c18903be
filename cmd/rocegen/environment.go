package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// fromEnvironment is the annotation of a flag that ROCEGEN_<FLAG> has set.
const fromEnvironment = "from the environment"

// typedOnly is the annotation of a flag that reads no variable.
const typedOnly = "typed only"

// ignoreEnvironment keeps flags from reading ROCEGEN_<FLAG>. It is for those that a
// released command gains, where the variable may be set for another command's sake.
func ignoreEnvironment(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cmd.Flags().Lookup(name).Annotations[typedOnly] = []string{} // group has made the map
	}
}

func environmentName(flag string) string {
	return "ROCEGEN_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// applyEnvironment sets the flags that were not typed from ROCEGEN_<FLAG>.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		value := os.Getenv(environmentName(f.Name))
		if value == "" || f.Changed || f.Annotations[typedOnly] != nil || err != nil {
			return
		}
		err = errors.Join(flags.Set(f.Name, value), flags.SetAnnotation(f.Name, fromEnvironment, []string{value}))
		if err != nil {
			err = fmt.Errorf("in %s: %w", environmentName(f.Name), err)
		}
	})
	return err
}

// given reports whether a flag was typed or came from the environment.
func given(cmd *cobra.Command, name string) bool { return cmd.Flags().Changed(name) }

// typed reports whether a flag was on the command line.
func typed(cmd *cobra.Command, name string) bool {
	return given(cmd, name) && cmd.Flags().Lookup(name).Annotations[fromEnvironment] == nil
}

// overruled reports whether a flag came from the environment and gives way to a
// rival, with which it cannot go.
func overruled(cmd *cobra.Command, name, rival string) bool {
	return given(cmd, name) && !typed(cmd, name) && typed(cmd, rival)
}
