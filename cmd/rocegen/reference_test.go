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

func testRoot() *cobra.Command {
	root, _ := newRoot()
	return root
}

const tableHead = "| Flag | Meaning |\n|---|---|\n"

func tableRow(f *pflag.Flag) string {
	kind, meaning := pflag.UnquoteUsage(f)
	name := strings.TrimSpace("--" + f.Name + " " + kind)
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	if !slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue) {
		meaning += " (default " + f.DefValue + ")"
	}
	return fmt.Sprintf("| `%s` | %s |\n", strings.ReplaceAll(name, "|", `\|`), strings.ReplaceAll(meaning, "|", `\|`))
}

// flagSections describes those of a command's flags that no earlier command has, and names the
// others. firstIn has, for each row, the command that describes it.
func flagSections(cmd *cobra.Command, name string, firstIn map[string]string) (text string) {
	var earlier []string
	shared := map[string][]string{}
	for _, g := range flagGroups(cmd) {
		var table string
		g.flags.VisitAll(func(f *pflag.Flag) {
			row := tableRow(f)
			first, ok := firstIn[row]
			if !ok {
				firstIn[row] = name
				table += row
				return
			}
			if shared[first] == nil {
				earlier = append(earlier, first)
			}
			shared[first] = append(shared[first], "`--"+f.Name+"`")
		})
		if table != "" {
			text += fmt.Sprintf("\n**%s flags**\n\n%s%s", g.heading, tableHead, table)
		}
	}
	for _, first := range earlier {
		text += fmt.Sprintf("\nAs for [%s](#%s): %s.\n",
			first, strings.ReplaceAll(first, " ", "-"), strings.Join(shared[first], ", "))
	}
	return text
}

// reference describes each flag once. The command that has the most of them comes first.
func reference() string {
	root := testRoot()
	var text strings.Builder
	fmt.Fprintf(&text, "# Commands\n\n<!-- `make generate` writes this page from the code. -->\n\n%s\n\n"+
		"Counts and rates take `k`, `M` and `G`; sizes also `Ki`, `Mi` and `Gi`; and `0x` is hexadecimal. "+
		"Results go to standard output and\n"+
		"messages to standard error. Every command takes:\n\n%s",
		strings.ReplaceAll(root.Long, "ROCEGEN_<FLAG>", "`ROCEGEN_<FLAG>`"), tableHead)
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) { text.WriteString(tableRow(f)) })
	all := configurable(root)
	send := slices.IndexFunc(all, func(cmd *cobra.Command) bool { return cmd.Name() == "send" })
	firstIn := map[string]string{}
	for _, cmd := range slices.Concat(all[send:send+1], all[:send], all[send+1:]) {
		name := commandName(cmd)
		fmt.Fprintf(&text, "\n## %s\n\n`%s`: %s.\n\n```text\n%s\n```\n",
			name, strings.TrimSuffix(cmd.UseLine(), " [flags]"), cmd.Short,
			strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n")[1:])
		if cmd.Long != "" {
			text.WriteString("\n" + cmd.Long + "\n")
		}
		text.WriteString(flagSections(cmd, name, firstIn))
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
	for _, cmd := range configurable(testRoot()) {
		if cmd.Example == "" || slices.ContainsFunc(flagGroups(cmd), func(g flagGroup) bool {
			return g.heading == "Other"
		}) {
			t.Errorf("%s lacks examples, or has a flag in no group", cmd.CommandPath())
		}
	}
}

// Scripts depend on these names.
func TestPromisedFlagsExist(t *testing.T) {
	page := reference()
	const (
		datapath  = "queue backend zerocopy vlan pcp dscp ecn mtu pcap trace json "
		link      = datapath + "iface i src-ip src-mac dst-mac "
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
		"demo": datapath + transport + reports + pace + "batch hash",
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
		cmd, _, err := testRoot().Find([]string{name})
		if err != nil {
			t.Fatal(err)
		}
		for flag := range strings.FieldsSeq(flags) {
			found := cmd.Flags().Lookup(flag)
			if len(flag) == 1 {
				found = cmd.Flags().ShorthandLookup(flag)
			}
			if found == nil || !found.Hidden && !strings.Contains(page, "--"+found.Name) {
				t.Errorf("%s has no flag %s in the reference", name, flag)
			}
		}
	}
}
