package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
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
	command *cobra.Command
}

func newLabCommand() *cobra.Command {
	c := &labCommand{config: lab.Config{Memory: 1 << 30, ReadyWithin: time.Minute}}
	c.command = &cobra.Command{
		Use:   "lab --guest 'COMMAND' [flags] [-- COMMAND...]",
		Short: "Run your own RDMA program on Soft-RoCE in a virtual machine, and a command against it",
		Long: "The guest is Linux with Soft-RoCE at 192.0.2.2. It sees the host's files, and can write the current\n" +
			"directory. When its command is ready, the command after -- runs on the host as 192.0.2.1, and its exit\n" +
			"status is that of the lab. Without one, a shell opens there. The guest's output goes to standard error.",
		Example: "  rocegen lab --guest './collector /dev/shm 1337:65536' -- rocegen send 192.0.2.2 -n 1k --verify\n" +
			"  rocegen lab --guest 'ib_write_bw -R' -- rocegen send 192.0.2.2 --peer perftest --primitive write -n 1k",
		DisableFlagsInUseLine: true,
		RunE:                  func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	c.command.Flags().SetInterspersed(false) // the flags of the host command are its own
	config := &c.config
	group(c.command, "Guest", func(f *pflag.FlagSet) {
		f.StringVar(&config.GuestCommand, "guest", "", "the `COMMAND` that sh runs in the guest (required)")
		f.StringVar(&config.Ready, "ready", "",
			"the guest command is ready when it has printed `TEXT` (default: when it listens on an RDMA-CM port)")
		addFlag(f, "ready-timeout", option.Duration(&config.ReadyWithin, time.Second),
			"how long the guest command may take for that (default 1m)")
		f.StringVar(&c.exec, "exec", "", "from inside a running lab, run one more `COMMAND` in its guest")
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
	switch {
	case c.exec != "" && (typed(c.command, "guest") || len(args) > 0):
		return usage.Errorf("--exec takes one quoted command for a lab that is running, and no other command")
	case c.exec != "":
		return c.runInGuest(ctx)
	case config.GuestCommand == "":
		return usage.Errorf("name the program to run on Soft-RoCE, as in --guest './collector /dev/shm 1337:65536'")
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

func (c *labCommand) runInGuest(ctx context.Context) error {
	outcome, err := lab.Exec(ctx, c.exec)
	if err != nil {
		return err
	}
	_, _ = escaping{stderr}.Write(outcome.Stderr) // it cannot fail
	if _, err := stdout.Write(outcome.Stdout); err != nil || outcome.Status == 0 {
		return stdout.failure()
	}
	return exitStatus(outcome.Status)
}
