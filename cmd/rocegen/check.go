package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/check"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

func init() { commands = append(commands, newCheckCommand) }

type checkCommand struct {
	settings
	choice    check.Options
	junit     string
	reset     string
	listRules bool
}

func newCheckCommand() *cobra.Command {
	c := new(checkCommand)
	cmd := &cobra.Command{
		Use:   "check COLLECTOR",
		Short: "Try the rules of a RoCE responder on a collector, and give a verdict on each",
		Long: "The check sends right and wrong frames, and compares the answers with those that the rules ask for.\n" +
			"It works on a private copy of a store of `collect --store`. Of any other region it overwrites three\n" +
			"path MTUs and 8 bytes, and puts back what it can READ. It ends the queue pairs that it is given.\n" +
			"The exit status is 1 if a rule fails, or if fewer than a third could be tried.",
		Example: "  rocegen check 192.0.2.2\n" +
			"  rocegen check 192.0.2.2 --only 'gap_*,wrong_icrc' --pcap evidence.pcap --junit check.xml\n" +
			"  rocegen check 192.0.2.2 --remote qpn=17,psn=0,addr=0,len=64Ki,rkey=1 --without read,atomic,send\n" +
			"  rocegen check --rules",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	group(cmd, "Rules", func(f *pflag.FlagSet) {
		f.BoolVar(&c.listRules, "rules", false, "list the rules, and send nothing")
		addFlag(f, "only", names(&c.choice.Only), "try only the rules with these names, in which * stands for any text")
		addFlag(f, "skip", names(&c.choice.Skip), "leave out the rules with these names, and those that build on them")
		f.StringVar(&c.reset, "reset", "",
			"have sh run `COMMAND` whenever a rule has ended or hung the queue pair; it returns when the peer is ready")
		addFlag(f, "duration,D", option.Duration(&c.choice.Duration, time.Millisecond), "the time limit (default 10m)")
		addFlag(f, "without", names(&c.choice.Without),
			"never send these, as a peer that lacks one may end its queue pair: "+
				strings.Join(check.OptionalNames, ", "))
	})
	c.register(cmd, option.InCheck)
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.StringVar(&c.junit, "junit", "", "also write the verdicts to `FILE` as JUnit XML")
	})
	return cmd
}

// names is a list with commas, whose values add up.
func names(to *[]string) option.Value {
	return option.List("NAMES", to, func(name string) (string, error) { return strings.ToLower(name), nil })
}

func (c *checkCommand) run(ctx context.Context, args []string) error {
	rules, err := check.Rules(c.choice)
	switch {
	case err != nil:
		return err
	case c.listRules:
		return c.printRules(rules)
	}
	result := &check.Report{Checks: []check.Result{}, Quirks: []check.Quirk{}}
	var text func(w io.Writer)
	report, err := c.check(ctx, args)
	if interrupted(err) {
		err = fmt.Errorf("interrupted before all rules were tried: %w", err)
	}
	if report != nil && report.Connections > 0 {
		result = report
		text = func(w io.Writer) { printVerdicts(w, report) }
	}
	if !isUsage(err) {
		err = errors.Join(err, c.writeJUnit(result, err))
	}
	return finish(&c.out, result, text, err)
}

func (c *checkCommand) check(ctx context.Context, args []string) (*check.Report, error) {
	host, err := c.prepareSender(args)
	if err == nil && c.junit != "" {
		err = usage.Mark(files.CheckWritable(c.junit))
	}
	if err != nil {
		return nil, err
	}
	if c.reset != "" {
		c.choice.Reset = c.runReset
	}
	c.choice.Progress = func(name string) { stderr.show("trying " + name) }
	report, err := check.Run(ctx, host, c.Options, c.choice)
	stderr.show("")
	return report, errors.Join(err, c.closeRecordings(ctx))
}

// runReset gives the command standard error for its output, as standard output has the verdicts.
func (c *checkCommand) runReset(ctx context.Context) error {
	stderr.show("")
	command := exec.CommandContext(ctx, "sh", "-c", c.reset)
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("the command of --reset: %w", err)
	}
	return nil
}

func (c *checkCommand) writeJUnit(report *check.Report, ending error) error {
	if c.junit == "" {
		return nil
	}
	problem := ""
	if ending != nil && !errors.Is(ending, check.ErrFailed) {
		problem = oneLine(ending.Error())
	}
	var text bytes.Buffer
	if err := report.WriteJUnit(&text, problem); err != nil {
		return err
	}
	return files.WriteFile(c.junit, text.Bytes())
}

func (c *checkCommand) printRules(rules []check.Result) error {
	if c.out.json {
		return printJSON(struct {
			Checks []check.Result `json:"checks"`
		}{rules})
	}
	table := tabwriter.NewWriter(c.out.writer(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RULE\tSENDS\tEXPECTS")
	for _, rule := range rules {
		fmt.Fprintf(table, "%s\t%s\t%s\n", rule.Name, rule.Sent, rule.Expected)
	}
	return table.Flush()
}

func printVerdicts(w io.Writer, report *check.Report) {
	const line = "%-5s %-20s %s\n"
	for _, result := range report.Checks {
		switch {
		case result.Observed == check.NotTried:
		case result.Verdict == check.Fail:
			fmt.Fprintf(w, "FAIL  %s\n        %s\n", result.Name, strings.Join(result.Details(), "\n        "))
		case result.Verdict == check.Pass:
			fmt.Fprintf(w, line, result.Verdict, result.Name, result.Sent+": "+result.Observed)
		default:
			fmt.Fprintf(w, line, result.Verdict, result.Name, result.Observed)
		}
	}
	for _, quirk := range report.Quirks {
		fmt.Fprintf(w, line, "habit", quirk.Name, quirk.Observed)
	}
	fmt.Fprintf(w, "%d passed, %d failed and %d skipped, with %d frames on %d queue pairs in %.1f s\n",
		report.Passed, report.Failed, report.Skipped, report.Frames, report.Connections, report.Seconds)
}
