package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/datapath/trace"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// flagValue is an option.Value as a flag.
type flagValue struct {
	option.Value
	texts []string    // that count, as they were given
	row   *option.Row // nil for a flag of one command
	// warning, if set, says why the flag has no effect, or returns "".
	warning func() string
}

func (v *flagValue) Type() string   { return v.Kind }
func (v *flagValue) String() string { return strings.Join(v.texts, ",") }

func (v *flagValue) Set(text string) error {
	if !v.Adds {
		v.texts = nil
	}
	v.texts = append(v.texts, text)
	return v.Value.Set(text)
}

// addFlag adds a flag. A name such as "count,n" has a shorthand.
func addFlag(f *pflag.FlagSet, name string, value option.Value, help string) *flagValue {
	name, short, _ := strings.Cut(name, ",")
	v := &flagValue{Value: value}
	if flag := f.VarPF(v, name, short, help); value.Kind == option.KindSwitch {
		flag.NoOptDefVal = "true"
	}
	return v
}

// ignored has a flag of a command's own warn that it does nothing, and why, when holds says so.
func (v *flagValue) ignored(name, why string, holds func() bool) {
	v.warning = func() string {
		if !holds() {
			return ""
		}
		return fmt.Sprintf("--%s does nothing %s", name, why)
	}
}

// settings is a command's rows of the option table, and what every command that has some needs beside them.
type settings struct {
	option.Settings
	command *cobra.Command
	out     output
	// verbose shows the steps of a handshake.
	verbose     bool
	pcap, trace recording
}

// registerRows adds a flag for each row that the command has.
func (s *settings) registerRows(cmd *cobra.Command, c option.Command) {
	s.Command = c
	s.command = cmd
	s.Link().Log = stderr.notice
	for _, row := range option.For(c) {
		group(cmd, string(row.Group), func(f *pflag.FlagSet) {
			v := addFlag(f, row.Flag+","+row.Short, row.Value(&s.Settings), row.Usage(c))
			v.row = row
			v.warning = func() string { return row.Warning(&s.Settings) }
		})
	}
}

// register is registerRows for a command that prints a result. Call it once cmd has its RunE.
func (s *settings) register(cmd *cobra.Command, c option.Command) {
	s.registerRows(cmd, c)
	if option.Settle.Commands&c&^option.InDemo != 0 {
		group(cmd, string(option.GroupDebugging), func(f *pflag.FlagSet) {
			f.BoolVarP(&s.verbose, "verbose", "v", false, "show each step of the handshake")
		})
	}
	s.out.register(cmd)
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args) // its outcome decides on the recordings that got no frame
		return cmp.Or(err, s.pcap.finish(err), s.trace.finish(err))
	}
}

// host returns the collector from the argument or the flag.
func (s *settings) host(args []string) (string, error) {
	if len(args) == 0 {
		return s.Host, s.CheckRegion()
	}
	if typed(s.command, option.Host.Flag) && s.Host != "" && s.Host != args[0] {
		return "", usage.Errorf("the argument %s and %v %s disagree; give one of them", args[0], option.Host, s.Host)
	}
	_ = s.command.Flags().Set(option.Host.Flag, args[0]) // for the result's config; it takes any text
	return args[0], s.CheckRegion()
}

// prepareSender returns the collector, and completes the options. Call closeRecordings when the sender is closed.
func (s *settings) prepareSender(args []string) (string, error) {
	o := &s.Options
	host, err := s.host(args)
	if err == nil && host == "" && o.Link.Backend != scenario.Null && o.Resume == "" {
		err = usage.Errorf("name the collector: give its address or host name as an argument, "+
			"with %v or in ROCEGEN_COLLECTOR", option.Host)
	}
	o.Events.Opening = s.openRecordings
	if s.verbose {
		o.Events.Handshake = stderr.line
	}
	return host, cmp.Or(err, s.attachRecordings())
}

// takeShard takes the shard from the launcher, unless the flag gave one.
func (s *settings) takeShard() error {
	if s.Options.Shard.Count > 0 {
		return nil
	}
	shard, from, err := workload.ShardFromEnvironment(os.Getenv)
	if err != nil {
		return usage.Errorf("%w; give %v", err, option.Shard)
	}
	if s.Options.Shard = shard; shard.Count > 1 {
		stderr.notice(fmt.Sprintf("this is shard %v, as %s says; %v 0/1 sends the whole workload",
			shard, from, option.Shard))
	}
	return nil
}

// attachRecordings has the link record what the flags ask for. Call openRecordings before the link
// is opened, and closeRecordings when it is closed.
func (s *settings) attachRecordings() error {
	if s.Pcap == "-" && s.out.json {
		return usage.Errorf("%v - and --json both want standard output; give %[1]v a file", option.Record)
	}
	s.out.taken = s.Pcap == "-" || s.Trace == "-"
	s.pcap.path, s.trace.path = s.Pcap, s.Trace
	link := s.Link()
	if s.Pcap != "" {
		link.Record = &s.pcap
		s.pcap.preamble = trace.PcapHeaderLen
	}
	if s.Trace != "" {
		link.Trace.Out, link.Trace.JSON, link.Trace.OnTraffic = &s.trace, s.out.json, s.trace.noteFrame
	}
	return nil
}

func (s *settings) openRecordings() error {
	if err := s.pcap.create(); err != nil {
		return err
	}
	return s.trace.create()
}

func (s *settings) closeRecordings(ctx context.Context) error {
	return noticeIfInterrupted(ctx, errors.Join(s.pcap.close(), s.trace.close()))
}
