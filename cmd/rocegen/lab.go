package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

func init() { commands = append(commands, newLabCommand) }

type labCommand struct {
	config  lab.Config
	exec    string
	restart bool
	command *cobra.Command
}

func newLabCommand() *cobra.Command {
	c := &labCommand{config: lab.Config{Memory: 1 << 30, ReadyWithin: time.Minute}}
	c.command = &cobra.Command{
		Use:   "lab [--guest 'COMMAND'] [flags] [-- COMMAND...]",
		Short: "Run a command against rocegen's collector, or against your own program on Soft-RoCE",
		Long: "The collector is at 192.0.2.2, in a private network. With --guest it is your program, in a virtual\n" +
			"machine that sees the host's files and can write the current directory. When it is ready, the command\n" +
			"after -- runs as 192.0.2.1, and its exit status is that of the lab. Without one, a shell opens there.",
		Example: "  rocegen lab -- rocegen bench 192.0.2.2\n" +
			"  rocegen lab --guest './collector /dev/shm 1337:65536' -- rocegen send 192.0.2.2 -n 1k --verify\n" +
			"  rocegen lab --guest 'ib_write_bw -R' -- rocegen send 192.0.2.2 --peer perftest --primitive write -n 1k",
		DisableFlagsInUseLine: true,
		RunE:                  func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.command.Flags().SetInterspersed(false) // the flags of the host command are its own
	config := &c.config
	group(c.command, "Guest", func(f *pflag.FlagSet) {
		f.StringVar(&config.GuestCommand, "guest", "", "the `COMMAND` that sh runs in the guest")
		f.StringVar(&config.CollectFlags, "collect", "", "with no guest, the `FLAGS` of rocegen's own collector")
		f.StringVar(&config.Ready, "ready", "",
			"the guest command is ready when it has printed `TEXT` (default: when it listens on an RDMA-CM port)")
		addFlag(f, "ready-timeout", option.Duration(&config.ReadyWithin, time.Second),
			"how long the guest command may take for that (default 1m)")
		f.StringVar(&c.exec, "exec", "", "from inside a running lab, run one more `COMMAND` in its guest")
		f.BoolVar(&c.restart, "restart",
			false, "from inside a running lab, start the guest command or the collector anew")
	})
	group(c.command, "Machine", func(f *pflag.FlagSet) {
		const least, most = 192 << 20, 1 << 40
		addFlag(f, "memory", size(&config.Memory, least, most), "the guest's memory (default 1Gi)")
		addFlag(f, "hugepages", size(&config.HugePages, 0, most), "so many bytes of 2 MiB pages, on top of --memory")
		addFlag(f, "accel", option.Choice(&config.Accel),
			"auto takes kvm where that works, and else tcg, which is software emulation (default auto)")
		f.StringVar(&config.Kernel.File, "guest-kernel", "",
			"boot the kernel in `FILE` (default: Debian's, downloaded)")
		f.StringVar(&config.Kernel.Modules, "guest-modules", "",
			"that kernel's modules are in `DIR` (default: /lib/modules/VERSION for a file vmlinuz-VERSION)")
	})
	return c.command
}

// size is a count of bytes.
func size(to *uint64, least, most uint64) option.Value {
	v := option.Count(to, least, most)
	v.Kind = "SIZE"
	return v
}

func (c *labCommand) run(ctx context.Context, args []string) error {
	config := &c.config
	inside := c.exec != "" || c.restart
	guestFlags := []string{"ready", "memory", "hugepages", "accel", "guest-kernel", "guest-modules"}
	forGuest := slices.IndexFunc(guestFlags, func(name string) bool { return typed(c.command, name) })
	switch {
	case inside && (typed(c.command, "guest") || len(args) > 0 || c.exec != "" && c.restart):
		return usage.Errorf("--exec takes one quoted command for a lab that is running, and no other command; " +
			"--restart stands alone too")
	case inside:
		return c.askLab(ctx)
	case config.GuestCommand == "" && given(c.command, "guest"):
		return usage.Errorf("name the program to run on Soft-RoCE, as in --guest './collector /dev/shm 1337:65536'")
	case config.GuestCommand != "" && typed(c.command, "collect"):
		return usage.Errorf("--collect sets up rocegen's own collector, whose place --guest takes; drop one of them")
	case config.GuestCommand == "" && forGuest >= 0:
		return usage.Errorf("--%s goes with --guest", guestFlags[forGuest])
	case config.Kernel.Modules != "" && config.Kernel.File == "":
		return usage.Errorf("--guest-modules goes with --guest-kernel")
	}
	config.GuestOutput = escaping{stderr}
	config.Progress = func(text string) { stderr.notice("lab: " + text) }
	config.HostCommand = args
	if len(args) == 0 {
		config.HostCommand = []string{cmp.Or(os.Getenv("SHELL"), "sh")}
		config.Greeting = "this shell is in the lab, which ends with it"
	}
	if err := lab.ExtendPath(); err != nil {
		return err
	}
	if _, err := exec.LookPath(config.HostCommand[0]); err != nil {
		return usage.Errorf("cannot run the host command: %w", err)
	}
	status, err := c.prepareAndRun(ctx)
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}

func (c *labCommand) prepareAndRun(ctx context.Context) (status int, err error) {
	err = c.config.Prepare(ctx) // a user namespace has no network to download from
	switch {
	case interrupted(err):
		return 0, errors.New("interrupted while the guest was being built; nothing of it was kept")
	case err != nil:
		return 0, err
	case !lab.Privileged():
		return lab.RunInUserNamespace(ctx, "lab")
	}
	return c.config.Run(ctx)
}

func (c *labCommand) askLab(ctx context.Context) error {
	outcome, err := lab.Ask(ctx, lab.Request{Restart: c.restart, Command: []byte(c.exec)})
	if err != nil {
		return err
	}
	_, _ = escaping{stderr}.Write(outcome.Stderr) // it cannot fail
	if _, err := stdout.Write(outcome.Stdout); err != nil || outcome.Status == 0 {
		return stdout.failure()
	}
	return exitStatus(outcome.Status)
}
