// Rocegen generates RoCEv2 traffic over AF_XDP, and collects and decodes it.
//
// This package owns flags, wiring and output, in one file for each command. It
// has no protocol logic.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/kernel"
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A reader that goes away must not end the process before it has disconnected.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root, started := newRoot(), false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := applyEnvironment(cmd.Flags())
		if err == nil {
			err = errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		}
		started = err == nil
		return err
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case !started:
		fmt.Fprintf(os.Stderr, "rocegen: %s; see `%s --help`\n", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())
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

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "rocegen",
		Short: "Generate RoCEv2 telemetry traffic over AF_XDP",
		Long: "rocegen connects to an RDMA collector with RDMA-CM and streams RDMA WRITE telemetry to it from any\n" +
			"Linux host, as the Tofino translator of Direct Telemetry Access (DTA) does.\n\n" +
			"Every flag can also be set as ROCEGEN_<FLAG>; the flag wins. The exit status is 0 for success,\n" +
			"1 for a failed run and 2 for wrong usage or unreadable input.",
		Example: "  rocegen demo\n  rocegen send 192.0.2.2 --count 1M",

		SilenceErrors: true, SilenceUsage: true, DisableAutoGenTag: true,
	}
	root.SetHelpFunc(help)
	root.PersistentFlags().Var(&flagValue{kind: "NAME", set: kernel.Choose}, "kernel",
		"instructions that build frames: portable, avx2, vpclmul or crc32 (default: the fastest that the CPU has)")
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

func environmentName(flag string) string {
	return "ROCEGEN_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// applyEnvironment sets the flags that were not given from ROCEGEN_<FLAG>.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if value := environment(f.Name); value != "" && !f.Changed && err == nil {
			if err = flags.Set(f.Name, value); err != nil {
				err = fmt.Errorf("in %s: %w", environmentName(f.Name), err)
			}
		}
	})
	return err
}

func environment(flag string) string { return os.Getenv(environmentName(flag)) }

func isUsage(err error) bool { return errors.Is(err, usage.Err) }

// limited returns a context that ends after a --duration, unless that is 0.
func limited(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}
