// Package guest owns QEMU guests that run Debian's kernel with Soft-RoCE: an RDMA
// stack that is not ours, on a host that needs no RDMA support. They run under
// software emulation, so they show what works and say nothing about speed.
package guest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/lab"
)

// Config describes a guest.
type Config struct {
	Kernel Kernel
	// Namespace has the tap device that becomes the guest's eth0.
	Namespace *lab.Namespace
	Tap       string
	// Host is the last byte of the guest's MAC address.
	Host uint8
	// IGB makes eth0 an emulated Intel 82576 in place of a virtio NIC. The guest then has
	// two CPUs, and so two queues, and one huge page of 1 GiB, which is its default size.
	// It takes the kernel ZeroCopy.
	IGB bool
	// Programs are static binaries to put in the guest's /bin.
	Programs []string
}

// Guest is a running guest with a shell on its console. It has busybox, iproute2's
// rdma and ip (as real-ip), ethtool, perftest's ib_write_bw and the example collector.
type Guest struct {
	qemu    *exec.Cmd
	console io.Writer
	lines   chan string
}

// patience is long, as a busy host slows an emulated guest a great deal.
const patience = 3 * time.Minute

// Boot starts a guest and waits for its shell. Its eth0 is down.
func Boot(c Config) (*Guest, error) {
	dir, err := image(c.Kernel)
	if err != nil {
		return nil, err
	}
	initramfs := filepath.Join(dir, "initramfs.cpio")
	if len(c.Programs) > 0 {
		scratch, err := os.MkdirTemp("", "rocegen-guest-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(scratch)
		if initramfs, err = withPrograms(initramfs, scratch, c.Programs); err != nil {
			return nil, err
		}
	}
	g := &Guest{
		lines: make(chan string, 1024),
		qemu:  qemuCommand(c, filepath.Join(dir, "vmlinuz"), initramfs),
	}
	if c.IGB {
		if g.qemu, err = igbCommand(c, filepath.Join(dir, "vmlinuz"), initramfs); err != nil {
			return nil, err
		}
	}
	if g.console, err = g.qemu.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := g.qemu.StdoutPipe()
	g.qemu.Stderr = g.qemu.Stdout
	if err == nil {
		err = c.Namespace.Start(g.qemu)
	}
	if err != nil {
		return nil, fmt.Errorf("start QEMU (`make deps` installs it): %w", err)
	}
	go func() {
		defer close(g.lines)
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			g.lines <- scanner.Text()
		}
	}()
	if out, err := g.result(); err != nil {
		g.Close()
		return nil, fmt.Errorf("boot the guest: %w\n%s", err, out)
	}
	return g, nil
}

const kernelArguments = "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off cryptomgr.notests no_timer_check"

func qemuCommand(c Config, vmlinuz, initramfs string) *exec.Cmd {
	device := fmt.Sprintf("virtio-net-pci,netdev=n,romfile=,mac=02:00:00:00:00:%02x", c.Host)
	if c.Kernel == ZeroCopy {
		device += ",disable-legacy=on,iommu_platform=on" // the driver maps buffers for DMA only then
	}
	return exec.Command("qemu-system-x86_64",
		// Before 8.1, QEMU leaves out the memory barriers of a guest that can have only
		// one CPU, and virtio may then lose a notification for good.
		"-accel", "tcg,thread=multi", "-smp", "1,maxcpus=2",
		"-m", "512", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", vmlinuz, "-initrd", initramfs,
		"-append", kernelArguments,
		"-netdev", "tap,id=n,script=no,downscript=no,ifname="+c.Tap, "-device", device)
}

func igbCommand(c Config, vmlinuz, initramfs string) (*exec.Cmd, error) {
	qemu, err := newerQEMU()
	if err != nil {
		return nil, err
	}
	return exec.Command(qemu, "-M", "q35", "-accel", "tcg,thread=multi", "-cpu", "qemu64,+pdpe1gb", "-smp", "2",
		"-m", "4096", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", vmlinuz, "-initrd", initramfs,
		"-append", kernelArguments+" default_hugepagesz=1G hugepagesz=1G hugepages=1",
		"-netdev", "tap,id=n,script=no,downscript=no,ifname="+c.Tap,
		"-device", fmt.Sprintf("igb,netdev=n,romfile=,mac=02:00:00:00:00:%02x", c.Host)), nil
}

// Run runs one line of shell in the guest and returns what it printed. A status
// other than 0 is an error.
func (g *Guest) Run(command string) (string, error) {
	if _, err := fmt.Fprintln(g.console, command); err != nil {
		return "", err
	}
	out, err := g.result()
	if err != nil {
		err = fmt.Errorf("in the guest, %q: %w\n%s", command, err, out)
	}
	return out, err
}

// result collects the console's lines up to the one that starts with @@ and gives the exit status.
func (g *Guest) result() (string, error) {
	var out strings.Builder
	giveUp := time.After(patience)
	for {
		select {
		case line, open := <-g.lines:
			status, isStatus := strings.CutPrefix(strings.TrimSpace(line), "@@")
			switch {
			case !open:
				return out.String(), errors.New("QEMU has ended")
			case !isStatus:
				out.WriteString(line + "\n")
			case status == "0":
				return strings.TrimSpace(out.String()), nil
			default:
				return strings.TrimSpace(out.String()), errors.New("exit status " + status)
			}
		case <-giveUp:
			return out.String(), fmt.Errorf("no answer in %v", patience)
		}
	}
}

// Close ends the guest.
func (g *Guest) Close() {
	_ = g.qemu.Process.Kill()
	_ = g.qemu.Wait() // it reports the kill
}
