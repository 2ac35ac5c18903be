// Rocegen generates RoCEv2 traffic over AF_XDP, and collects and decodes it.
//
// This package owns flags, wiring and output, in one file for each command. It
// has no protocol logic.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/usage"
)

// The exit statuses other than success.
const (
	exitFailed = 1
	exitUsage  = 2
)

// commands is filled by the file of each command.
var commands []func() *cobra.Command

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	defer stderr.flush()
	ctx := catchSignals()
	stdout.interrupted = ctx.Done()
	root, config := newRoot()
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, positional []string) error {
		if err := applyEnvironment(cmd.Flags()); err != nil {
			return err
		}
		started = true
		if err := config.apply(cmd); err != nil {
			return err
		}
		if config.print {
			return cmp.Or(printConfig(stdout, cmd, positional), stdout.failure(), error(exitStatus(0)))
		}
		if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
			started = false
			return err
		}
		for _, warning := range warnings(cmd, args) {
			stderr.notice(warning)
		}
		return checkClashes(cmd.Flags(), config.paths)
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		err = stdout.failure()
		started = true
	} else if cmd.Name() == "connect" && !config.print && (!started || isUsage(err)) {
		setAsideEarlierConnection(cmd, args)
	}
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case !started:
		fmt.Fprintf(escaping{stderr}, "rocegen: %s; see `%s --help`\n",
			strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())
		return exitUsage
	}
	stderr.notice(err.Error())
	if isUsage(err) {
		return exitUsage
	}
	return exitFailed
}

// exitStatus ends the process with a status and no further message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func newRoot() (*cobra.Command, *configuration) {
	option.SpellAsFlags()
	root := &cobra.Command{
		Use:   "rocegen",
		Short: "Generate RoCEv2 telemetry traffic over AF_XDP",
		Long: "rocegen connects to an RDMA collector with RDMA-CM and streams RDMA WRITE telemetry to it from any\n" +
			"Linux host, as the Tofino translator of Direct Telemetry Access (DTA) does.\n\n" +
			"A flag wins over its variable ROCEGEN_<FLAG>, and that over a file of --config. The exit status is\n" +
			"0 for success, 1 for a failed run and 2 for wrong usage or unreadable input. A warning tells of a flag\n" +
			"that cannot have its effect, a value that a later one replaces, and a variable that no command knows.",
		Example: "  rocegen demo\n  rocegen send 192.0.2.2 --count 1M",

		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
	}
	root.SetHelpFunc(help)
	root.SetOut(stdout)
	root.Version, _ = result.Release()
	addFlag(root.PersistentFlags(), "kernel", option.Value{Kind: "NAME", Set: simd.Choose},
		"instructions that build frames: portable, avx2, vpclmul, avx512 or crc32 (default: the fastest that the CPU has)")
	for _, command := range commands {
		root.AddCommand(command())
	}
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, sub := range root.Commands() { // cobra's own two take any argument for a success
		switch sub.Name() {
		case "help":
			sub.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			sub.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	config := new(configuration)
	config.register(root)
	return root, config
}

func isUsage(err error) bool { return errors.Is(err, usage.Err) }
