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

// jobs are the commands by what they are for.
var jobs = []struct{ heading, commands string }{
	{"Try it with no hardware", "demo lab"},
	{"Send and measure", "send bench connect"},
	{"Test a collector", "check expect"},
	{"Run DTA's pipeline", "report translate collect query"},
	{"Find a fault", "doctor devices resolve dump"},
}

// commonFlags are those that -h shows, for the commands that have too many for a screen.
var commonFlags = map[string]string{
	"send":      "primitive record size keys input verify count duration rate qps port iface queue json",
	"demo":      "primitive size keys input count duration rate qps transport backend inject json",
	"bench":     "trial repeat loss sweep label primitive size rate port queue output report",
	"collect":   "store slots lists size allow max-rate iface queue duration json",
	"translate": "listen allow primitives lists batch iface queue duration json",
	"report":    "primitive size keys input count duration rate retransmit port json",
	"expect":    "primitive size keys input count hash slots compare output json",
	"connect":   "dir port local-qpn wait iface verbose json",
	"check":     "rules only without port peer remote iface junit json",
	"doctor":    "iface port peer attach json",
	"query":     "store image redundancy list input follow csv json",
}

// commandList has a line for each command that keep chooses.
func commandList(parent *cobra.Command, keep func(name string) bool) (list string) {
	for _, sub := range parent.Commands() {
		if sub.IsAvailableCommand() && keep(sub.Name()) {
			list += fmt.Sprintf("  %-11s %s\n", sub.Name(), sub.Short)
		}
	}
	return list
}

// help leads with the examples and groups the commands and flags. For -h it fits a screen.
func help(cmd *cobra.Command, args []string) {
	const width = 110
	common := strings.Fields(commonFlags[commandName(cmd)])
	short := len(common) > 0 && slices.Contains(args, "-h") && !slices.Contains(args, "--help")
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
	if cmd.Long != "" && !short {
		text.WriteString("\n" + cmd.Long + "\n")
	}
	var listed []string
	for _, job := range jobs {
		names := strings.Fields(job.commands)
		section(job.heading, commandList(cmd, func(name string) bool { return slices.Contains(names, name) }))
		listed = append(listed, names...)
	}
	others := commandList(cmd, func(name string) bool { return !slices.Contains(listed, name) })
	if cmd.HasParent() {
		section("Commands", others)
	} else {
		section("Other commands", others)
	}
	if short {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.SortFlags = false
		for _, name := range append(common, configFlag) {
			flags.AddFlag(cmd.Flag(name))
		}
		section("Common flags", flags.FlagUsagesWrapped(width))
		fmt.Fprintf(&text, "\n`%s --help` has all the flags.\n", cmd.CommandPath())
	} else {
		for _, g := range flagGroups(cmd) {
			section(g.heading+" flags", g.flags.FlagUsagesWrapped(width))
		}
	}
	fmt.Fprint(cmd.OutOrStdout(), text.String())
}
