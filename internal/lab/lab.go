// Package lab owns private networks: the namespaces and veth pairs of the demo, the tests and
// the benchmarks, and `rocegen lab`, where a guest with Soft-RoCE runs a user's unchanged
// program from the host's files, and a command on the host talks to it.
//
// The namespaces have no names. The kernel removes them, with all that is in
// them, once nothing refers to them, so even a process that is killed leaves
// nothing behind.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rocegen/rocegen/internal/lab/guest"
	"github.com/rocegen/rocegen/internal/usage"
)

// Accel is how the guest's instructions are run.
type Accel string

// The ways. Auto takes KVM where that works.
const (
	Auto      Accel = "auto"
	KVM       Accel = "kvm"
	Emulation Accel = "tcg"
)

// Values returns the ways.
func (Accel) Values() []Accel { return []Accel{Auto, KVM, Emulation} }

// Config describes a lab.
type Config struct {
	Kernel guest.Kernel
	Accel  Accel
	// Memory and HugePages are in bytes. The second comes on top of the first.
	Memory, HugePages uint64
	// GuestCommand is for `sh -c`. It is ready when it has printed Ready, or with ""
	// when it listens on an RDMA-CM port.
	GuestCommand, Ready string
	ReadyWithin         time.Duration
	// CollectFlags is for `rocegen collect`, which runs in place of a guest if there is no GuestCommand. sh reads it.
	CollectFlags string
	// HostCommand is a program and its arguments. It gets our standard streams.
	HostCommand []string
	// Greeting, unless it is "", is told right before that starts.
	Greeting string

	// GuestOutput gets what the guest command prints, and Progress what the lab does.
	GuestOutput io.Writer
	Progress    func(text string)
}

// Prepare checks that a lab can run, and builds its guest unless that is cached. It needs no privilege.
func (c *Config) Prepare(ctx context.Context) error {
	if c.GuestCommand == "" {
		return nil
	}
	if _, err := currentDirectory(); err != nil {
		return err
	}
	if err := guest.Require(guest.QEMU, guest.Busybox, guest.RDMA); err != nil {
		return err
	}
	_, err := c.Kernel.Prepare(ctx, c.Progress)
	return err
}

// currentDirectory returns the one directory that the guest may write, with no links in its path.
func currentDirectory() (string, error) {
	directory, err := os.Readlink("/proc/self/cwd")
	if directory == "/" {
		err = usage.Errorf("the guest can write to the current directory, which is /; " +
			"change to a directory of your project")
	}
	return directory, err
}

// Run runs the lab, and returns the exit status of the host command. Nothing that it
// has started is running when it returns.
func (c *Config) Run(ctx context.Context) (status int, err error) {
	if c.GuestCommand == "" {
		return c.runWithOwnCollector(ctx)
	}
	network, err := newNetwork()
	if err != nil {
		return 0, err
	}
	defer network.close()
	start := time.Now()
	m, err := boot(ctx, c, network.bridge)
	if err != nil {
		return 0, orInterrupted(ctx, err)
	}
	if err = m.start(ctx); err == nil {
		c.Progress(fmt.Sprintf("the guest is ready at %v after %.1f s; this side is %v on %s",
			CollectorIPv4, time.Since(start).Seconds(), SenderIPv4, Interface))
		status, err = c.runHostCommand(ctx, network.host, m)
	}
	stopErr := m.stop()
	if err == nil {
		err = stopErr
	}
	return status, m.withLastOutput(orInterrupted(ctx, err))
}

var errInterrupted = errors.New("interrupted, so the lab was ended")

func orInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil && (err == nil || errors.Is(err, ctx.Err())) {
		return errInterrupted
	}
	return err
}
