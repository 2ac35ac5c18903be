package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

func documentedCommands(cmd *cobra.Command) (all []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() && sub.Name() != "completion" {
			all = append(append(all, sub), documentedCommands(sub)...)
		}
	}
	return all
}

func flagTable(flags *pflag.FlagSet) string {
	table := "| Flag | Meaning |\n|---|---|\n"
	flags.VisitAll(func(f *pflag.Flag) {
		kind, meaning := pflag.UnquoteUsage(f)
		name := strings.TrimSpace("--" + f.Name + " " + kind)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if !slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue) {
			meaning += " (default " + f.DefValue + ")"
		}
		table += fmt.Sprintf("| `%s` | %s |\n",
			strings.ReplaceAll(name, "|", `\|`), strings.ReplaceAll(meaning, "|", `\|`))
	})
	return table
}

// reference writes a group of flags once, and links to it where it comes again.
func reference() string {
	root := newRoot()
	var text strings.Builder
	fmt.Fprintf(&text, "# Commands\n\n<!-- `make generate` writes this page from the code. -->\n\n%s\n\n"+
		"Counts and rates take `k`, `M` and `G`; sizes also `Ki`, `Mi` and `Gi`; and `0x` is hexadecimal. "+
		"Results go to standard output and\n"+
		"messages to standard error. Every command takes:\n\n%s",
		strings.ReplaceAll(root.Long, "ROCEGEN_<FLAG>", "`ROCEGEN_<FLAG>`"), flagTable(root.PersistentFlags()))
	firstIn := map[string]string{}
	for _, cmd := range documentedCommands(root) {
		name := strings.TrimPrefix(cmd.CommandPath(), "rocegen ")
		fmt.Fprintf(&text, "\n## %s\n\n`%s`: %s.\n\n```text\n%s\n```\n",
			name, strings.TrimSuffix(cmd.UseLine(), " [flags]"), cmd.Short,
			strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n")[1:])
		if cmd.Long != "" {
			text.WriteString("\n" + cmd.Long + "\n")
		}
		for _, g := range flagGroups(cmd) {
			table := flagTable(g.flags)
			if earlier, ok := firstIn[table]; ok && strings.Count(table, "\n") > 4 {
				fmt.Fprintf(&text, "\n**%s flags** are those of [%s](#%s).\n",
					g.heading, earlier, strings.ReplaceAll(earlier, " ", "-"))
				continue
			}
			firstIn[table] = name
			fmt.Fprintf(&text, "\n**%s flags**\n\n%s", g.heading, table)
		}
	}
	return text.String()
}

func TestReferenceIsUpToDate(t *testing.T) {
	const path = "../../docs/commands.md"
	if *update {
		if err := os.WriteFile(path, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if text, err := os.ReadFile(path); err != nil || string(text) != reference() {
		t.Errorf("%s is out of date (%v); run `make generate`", path, err)
	}
}

func TestEveryCommandHasExamplesAndGroupsItsFlags(t *testing.T) {
	for _, cmd := range documentedCommands(newRoot()) {
		if cmd.Example == "" || slices.ContainsFunc(flagGroups(cmd), func(g flagGroup) bool {
			return g.heading == "Other"
		}) {
			t.Errorf("%s lacks examples, or has a flag in no group", cmd.CommandPath())
		}
	}
}

// Scripts depend on these names.
func TestPromisedFlagsExist(t *testing.T) {
	const (
		link      = "iface i queue backend zerocopy src-ip src-mac dst-mac vlan pcp dscp ecn mtu pcap trace json "
		connect   = link + "collector settle wait region-len "
		transport = "transport qps q window t cc "
		reports   = "primitive size s redundancy lists keys keyspace seed "
		pace      = "count n duration D rate pattern "
		observe   = "metrics interval "
	)
	for name, flags := range map[string]string{
		"connect": connect + "port p dir local-qpn profile",
		"send": connect + transport + reports + pace + observe +
			"port p batch input hash resume remote verify inject cpus busy-poll profile peer shard start-at",
		"demo": link + transport + reports + pace + "batch hash",
		"bench": connect + reports + observe +
			"port batch hash qps trial report loss sweep min-rate peer shard start-at",
		"report":    reports + pace + "input json",
		"translate": connect + transport + observe + "listen primitives lists batch hash",
		"collect":   link + observe + "store slots lists size hash ignore-icrc max-rate inject",
		"query":     "store json csv input redundancy max-value list follow image head",
		"dump":      "iface i json v x summary profile",
		"devices":   "json",
		"resolve":   "src-ip json",
		"doctor":    "iface json",
	} {
		cmd, _, err := newRoot().Find([]string{name})
		if err != nil {
			t.Fatal(err)
		}
		for flag := range strings.FieldsSeq(flags) {
			found := cmd.Flags().Lookup(flag)
			if len(flag) == 1 {
				found = cmd.Flags().ShorthandLookup(flag)
			}
			if found == nil || !found.Hidden && !strings.Contains(reference(), "--"+found.Name) {
				t.Errorf("%s has no flag %s in the reference", name, flag)
			}
		}
	}
}
