package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const groupAnnotation = "group"

// group calls define, and adds the flags that it makes to cmd under a heading of the help.
func group(cmd *cobra.Command, heading string, define func(f *pflag.FlagSet)) {
	flags := pflag.NewFlagSet(heading, pflag.ContinueOnError)
	flags.SortFlags = false
	cmd.Flags().SortFlags = false
	define(flags)
	flags.VisitAll(func(f *pflag.Flag) {
		_ = flags.SetAnnotation(f.Name, groupAnnotation, []string{heading}) // the flag exists
		cmd.Flags().AddFlag(f)
		if choice, ok := f.Value.(*flagValue); ok && choice.Choices != nil {
			_ = cmd.RegisterFlagCompletionFunc(f.Name,
				cobra.FixedCompletions(choice.Choices, cobra.ShellCompDirectiveNoFileComp))
		}
	})
}

// flagGroup is the flags under one heading.
type flagGroup struct {
	heading string
	flags   *pflag.FlagSet
}

func flagGroups(cmd *cobra.Command) (groups []flagGroup) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		heading := "Other"
		if named := f.Annotations[groupAnnotation]; named != nil {
			heading = named[0]
		}
		if f.Hidden || f.Name == "help" || f.Name == "version" {
			return
		}
		i := slices.IndexFunc(groups, func(g flagGroup) bool { return g.heading == heading })
		if i < 0 {
			i = len(groups)
			groups = append(groups, flagGroup{heading, pflag.NewFlagSet(heading, pflag.ContinueOnError)})
			groups[i].flags.SortFlags = false
		}
		groups[i].flags.AddFlag(f)
	})
	return groups
}

// help leads with the examples and groups the flags.
func help(cmd *cobra.Command, _ []string) {
	const width = 110
	var text strings.Builder
	section := func(heading, body string) {
		if body != "" {
			fmt.Fprintf(&text, "\n%s:\n%s\n", heading, strings.TrimRight(body, "\n"))
		}
	}
	text.WriteString(cmd.Short + "\n")
	section("Examples", cmd.Example)
	if cmd.Runnable() {
		section("Usage", "  "+cmd.UseLine())
	}
	if cmd.Long != "" {
		text.WriteString("\n" + cmd.Long + "\n")
	}
	var list strings.Builder
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Fprintf(&list, "  %-11s %s\n", sub.Name(), sub.Short)
		}
	}
	section("Commands", list.String())
	for _, g := range flagGroups(cmd) {
		section(g.heading+" flags", g.flags.FlagUsagesWrapped(width))
	}
	fmt.Fprint(cmd.OutOrStdout(), text.String())
}
