package lab

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/lab/guest"
)

var (
	//go:embed setup.sh
	setupScript string
	//go:embed supervise.sh
	superviseScript string
)

// machine is the guest, with the user's command in it.
type machine struct {
	config    *Config
	directory string
	guest     *guest.Guest
	terminal  *terminal
	started   bool // the guest command
}

// boot starts the guest, with KVM if that is wanted and works.
func boot(ctx context.Context, c *Config, bridge *Namespace) (m *machine, err error) {
	m = &machine{config: c}
	if m.directory, err = currentDirectory(); err != nil {
		return nil, err
	}
	if c.Accel == KVM || c.Accel != Emulation && guest.HasKVM() {
		const patience = 15 * time.Second // nested in another guest, KVM may start and never get anywhere
		c.Progress("booting the guest with KVM")
		bounded, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err = m.boot(bounded, bridge, true); err == nil || ctx.Err() != nil {
			return m, err
		}
		if bounded.Err() != nil {
			err = fmt.Errorf("the guest did not boot in %v", patience)
		}
		if c.Accel == KVM {
			return nil, fmt.Errorf("KVM does not work here, so drop --accel kvm: %w", err)
		}
		c.Progress(fmt.Sprintf("KVM does not work here (%v); --accel tcg spares the attempt", err))
	}
	c.Progress("booting the guest in software emulation")
	return m, m.boot(ctx, bridge, false)
}

func (m *machine) boot(ctx context.Context, bridge *Namespace, kvm bool) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours := os.NewFile(uintptr(ends[0]), "terminal")
	qemus := os.NewFile(uintptr(ends[1]), "terminal")
	defer qemus.Close()
	c := m.config
	m.terminal = watch(ours, c.GuestOutput, c.Ready)
	m.guest, err = guest.Boot(ctx, guest.Config{
		Kernel: c.Kernel, Namespace: bridge, Tap: tapName, Host: 2, KVM: kvm,
		Memory: c.Memory, HugePages: m.hugePages(), Directory: m.directory, Terminal: qemus,
	})
	return err
}

func (m *machine) hugePages() uint64 {
	return (m.config.HugePages + guest.HugePageLen - 1) / guest.HugePageLen
}

// quoted returns the words for a shell, which takes each as it is.
func quoted(words ...string) string {
	var all []string
	for _, word := range words {
		all = append(all, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
	}
	return strings.Join(all, " ")
}

var kernelPanic = regexp.MustCompile(`Kernel panic.*`)

// run runs one line of the lab's own in the guest.
func (m *machine) run(ctx context.Context, line string) (string, error) {
	out, err := m.guest.Try(ctx, line)
	if errors.Is(err, guest.ErrEnded) {
		err = errors.New("the guest has stopped")
		out = cmp.Or(kernelPanic.FindString(out), out)
	}
	if err != nil && out != "" {
		err = fmt.Errorf("%w: %s", err, lastLines(out))
	}
	return out, err
}

// put writes a file in the guest. The console takes only short lines of plain text.
func (m *machine) put(ctx context.Context, path, content string) error {
	const piece = 2400 // bytes, which a line holds in base 64
	for part := range slices.Chunk([]byte(content), piece) {
		line := fmt.Sprintf("echo %s | base64 -d >>%s", base64.StdEncoding.EncodeToString(part), path)
		if _, err := m.run(ctx, line); err != nil {
			return err
		}
	}
	return nil
}

// asOnTheHost returns a script that runs a command as `sh -c` would here: with the
// host's files, in the current directory and with our environment.
func (m *machine) asOnTheHost(command string) string {
	environment := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "-") || !strings.Contains(setting, "=")
	})
	return fmt.Sprintf("ulimit -l unlimited; exec env -i %s /bin/chroot /host /bin/sh -c %s", quoted(environment...),
		quoted(`cd "$0" && exec /bin/sh -c "$1"`, m.directory, command))
}

// start sets the guest up, starts its command, and waits until that is ready.
func (m *machine) start(ctx context.Context) error {
	addresses := Host(2)
	arguments := quoted(m.directory, guest.RDMA.Path(), addresses[0].String(), addresses[1].String(),
		fmt.Sprint(m.hugePages()))
	for _, file := range [][2]string{
		{"/tmp/setup", "set -- " + arguments + "\n" + setupScript},
		{"/tmp/supervise", superviseScript},
		{"/tmp/command", m.asOnTheHost(m.config.GuestCommand)},
	} {
		if err := m.put(ctx, file[0], file[1]); err != nil {
			return fmt.Errorf("set the guest up: %w", err)
		}
	}
	if _, err := m.run(ctx, "sh /tmp/setup"); err != nil {
		return fmt.Errorf("set the guest up: %w", err)
	}
	return m.startCommand(ctx)
}

func (m *machine) startCommand(ctx context.Context) error {
	_, err := m.run(ctx, fmt.Sprintf(": >/tmp/group; { sh /tmp/supervise %s >/dev/null 2>&1 & "+
		"until [ -s /tmp/group ]; do usleep 10000; done; }", quoted(m.terminal.mark)))
	if err != nil {
		return fmt.Errorf("start the guest command: %w", err)
	}
	m.started = true
	return m.awaitReady(ctx)
}

// endCommand gives the guest command 5 s to end. stty waits for its output to drain.
const endCommand = `group=$(cat /tmp/group); kill -TERM -$group; ` +
	`for i in $(seq 50); do kill -0 -$group || break; usleep 100000; done; ` +
	`kill -KILL -$group; sync; stty -F /dev/ttyS1 raw`

func (m *machine) restart(ctx context.Context) error {
	m.terminal.expectExit()
	if _, err := m.run(context.WithoutCancel(ctx), endCommand); err != nil {
		return err
	}
	select {
	case <-m.terminal.exited:
	case <-ctx.Done():
		return ctx.Err()
	}
	m.terminal.renew()
	return m.startCommand(ctx)
}

func (m *machine) troubles() (failed, stopped <-chan struct{}) {
	return m.terminal.failed, m.guest.Ended()
}

func (m *machine) awaitReady(ctx context.Context) error {
	c := m.config
	sign := fmt.Sprintf("printed %q", c.Ready)
	if c.Ready == "" {
		sign = "listened on an RDMA-CM port"
	}
	giveUp := time.After(c.ReadyWithin)
	for {
		select {
		case <-m.terminal.ready:
			return nil
		case <-m.terminal.exited:
			if m.terminal.isReady() {
				return nil
			}
			return withAdvice(fmt.Errorf("the guest command %s before it %s", ending(m.terminal.status), sign))
		case <-ctx.Done():
			return ctx.Err()
		case <-giveUp:
			return withAdvice(fmt.Errorf("the guest command has not %s in %v; --ready names the text to wait for, "+
				"and --ready-timeout how long", sign, c.ReadyWithin))
		case <-time.After(200 * time.Millisecond):
		}
		if listens, err := m.listens(ctx); listens || err != nil {
			return err
		}
	}
}

// listens reports whether an RDMA-CM port is open, if that is the sign of being ready.
// In any case it tells of a guest that has stopped.
func (m *machine) listens(ctx context.Context) (bool, error) {
	query := "true"
	if m.config.Ready == "" {
		query = "chroot /host " + quoted(guest.RDMA.Path()) + " resource show cm_id"
	}
	out, err := m.run(context.WithoutCancel(ctx), query) // it is short, and stop needs the console
	return strings.Contains(out, "LISTEN"), err
}

func withAdvice(err error) error {
	if advice := guest.ProviderAdvice(); advice != "" {
		return fmt.Errorf("%w; %s", err, advice)
	}
	return err
}

// ending says how a command ended, from a shell's exit status.
func ending(status int) string {
	const bySignal = 128
	signal := syscall.Signal(status - bySignal)
	switch {
	case signal == syscall.SIGKILL:
		return "was killed, as happens when --memory runs out,"
	case status > bySignal && unix.SignalName(signal) != "":
		return fmt.Sprintf("died of %s (%v)", unix.SignalName(signal), signal)
	}
	return fmt.Sprint("ended with status ", status)
}

// failure returns why the lab cannot go on, if the guest command has failed or the guest has stopped.
func (m *machine) failure(ctx context.Context) error {
	select {
	case <-m.terminal.failed:
		return fmt.Errorf("the guest command %s while the lab ran", ending(m.terminal.status))
	case <-m.guest.Ended():
		_, err := m.run(ctx, "true")
		return err
	default:
		return nil
	}
}

// stop asks the guest command to end, has the guest write out its files, and ends the
// guest. Its error tells of a failure that came before.
func (m *machine) stop() error {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var err error
	if m.started {
		// A command that is about to end gets a moment to do so by itself.
		_, _ = m.run(ctx, "usleep 200000") // failure tells of a guest that has stopped
		err = m.failure(ctx)
		_, _ = m.run(ctx, endCommand)
	}
	m.guest.Close()
	<-m.terminal.closed
	return err
}

// withLastOutput adds the guest command's last lines to an error.
func (m *machine) withLastOutput(err error) error {
	if err == nil || !m.started {
		return err
	}
	if last := lastLines(string(m.terminal.tail)); last != "" {
		return fmt.Errorf("%w; the guest's last output: %s", err, last)
	}
	return fmt.Errorf("%w; the guest printed nothing", err)
}

func lastLines(text string) string {
	const most = 3
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-most):], " | ")
}
