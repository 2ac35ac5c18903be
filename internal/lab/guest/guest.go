// Package guest owns QEMU guests that run Linux with Soft-RoCE: an RDMA stack that
// is not ours, on a host that needs no RDMA support. `rocegen lab` and the tests boot
// the same ones. They show what works, and say nothing about speed.
package guest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Namespace starts programs in a network namespace.
type Namespace interface{ Start(*exec.Cmd) error }

// Config describes a guest.
type Config struct {
	Kernel Kernel
	// Namespace has the tap device that becomes the guest's eth0.
	Namespace Namespace
	Tap       string
	// Host is the last byte of the guest's MAC address.
	Host uint8
	// IGB makes eth0 an emulated Intel 82576 in place of a virtio NIC. The guest then has
	// two CPUs, and so two queues, and one huge page of 1 GiB, which is its default size.
	// It takes the kernel ZeroCopy.
	IGB bool
	// Programs are static binaries to put in the guest's /bin, and Archives are files
	// from [Archive] to unpack in its root.
	Programs, Archives []string

	// KVM takes the place of software emulation.
	KVM bool
	// Memory is in bytes, 512 MiB by default. So many HugePages come on top of it.
	Memory, HugePages uint64
	// Directory, if set, is offered to the guest for writing, and all of the host's files for reading.
	Directory string
	// Terminal, if set, is a socket that becomes the guest's /dev/ttyS1.
	Terminal *os.File
}

// Guest is a running guest with busybox's shell on its console.
type Guest struct {
	qemu    *exec.Cmd
	console io.Writer
	// lines has what the console and QEMU print. It holds the last words of a guest that has ended.
	lines chan string
	ended chan struct{}
	mutex sync.Mutex // one command at a time
}

// patience is long, as a busy host slows an emulated guest a great deal.
const patience = 3 * time.Minute

// ErrEnded says that QEMU is no longer running.
var ErrEnded = errors.New("QEMU has ended")

// Boot starts a guest and waits for its shell. Its eth0 is down. ctx bounds only the boot.
func Boot(ctx context.Context, c Config) (*Guest, error) {
	if err := Require(QEMU); err != nil {
		return nil, err
	}
	dir, err := c.Kernel.Prepare(ctx, func(string) {})
	if err != nil {
		return nil, err
	}
	initramfs := filepath.Join(dir, archiveFile)
	if len(c.Programs)+len(c.Archives) > 0 {
		scratch, err := os.MkdirTemp("", "rocegen-guest-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(scratch)
		if initramfs, err = extend(ctx, initramfs, scratch, c.Archives, c.Programs); err != nil {
			return nil, fmt.Errorf("add programs to the guest: %w", err)
		}
	}
	g := &Guest{lines: make(chan string, 1024), ended: make(chan struct{})}
	if g.qemu, err = c.command(ctx, filepath.Join(dir, kernelFile), initramfs); err != nil {
		return nil, err
	}
	if err := g.start(c.Namespace); err != nil {
		return nil, fmt.Errorf("start QEMU: %w", err)
	}
	if out, err := g.result(ctx); err != nil {
		g.Close()
		return nil, fmt.Errorf("boot the guest: %w\n%s", err, out)
	}
	return g, nil
}

func (g *Guest) start(in Namespace) (err error) {
	if g.console, err = g.qemu.StdinPipe(); err != nil {
		return err
	}
	output, err := g.qemu.StdoutPipe()
	if err != nil {
		return err
	}
	g.qemu.Stderr = g.qemu.Stdout
	if err := in.Start(g.qemu); err != nil {
		return err
	}
	go func() {
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			g.lines <- scanner.Text()
		}
		close(g.lines)
		close(g.ended)
	}()
	return nil
}

// Run runs one line of shell in the guest and returns what it printed. A status
// other than 0 is an error.
func (g *Guest) Run(command string) (string, error) {
	out, err := g.Try(context.Background(), command)
	if err != nil {
		err = fmt.Errorf("in the guest, %q: %w\n%s", command, err, out)
	}
	return out, err
}

// Try is Run with a bare error. Once ctx has cut a command short, the guest can only be closed.
func (g *Guest) Try(ctx context.Context, command string) (string, error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	_, _ = fmt.Fprintln(g.console, command) // it fails only if QEMU has ended, which result tells
	return g.result(ctx)
}

// result collects the console's lines up to the one that starts with @@ and gives the exit status.
func (g *Guest) result(ctx context.Context) (string, error) {
	var out strings.Builder
	giveUp := time.After(patience)
	for {
		select {
		case line, open := <-g.lines:
			status, isStatus := strings.CutPrefix(strings.TrimSpace(line), "@@")
			switch {
			case !open:
				return strings.TrimSpace(out.String()), ErrEnded
			case !isStatus:
				out.WriteString(line + "\n")
			case status == "0":
				return strings.TrimSpace(out.String()), nil
			default:
				return strings.TrimSpace(out.String()), errors.New("exit status " + status)
			}
		case <-ctx.Done():
			return out.String(), ctx.Err()
		case <-giveUp:
			return out.String(), fmt.Errorf("no answer in %v", patience)
		}
	}
}

// Ended is closed when QEMU has ended. Try then returns the console's last lines.
func (g *Guest) Ended() <-chan struct{} { return g.ended }

// Close ends the guest.
func (g *Guest) Close() {
	_ = g.qemu.Process.Kill()
	_ = g.qemu.Wait() // it reports the kill
}
