package guest

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// The tags under which a guest with a Directory mounts the host's files.
const (
	RootTag   = "root"
	FolderTag = "folder"
)

// HugePageLen is the size of the pages of Config.HugePages.
const HugePageLen = 2 << 20

const kernelArguments = "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off cryptomgr.notests no_timer_check"

// HasKVM reports whether KVM is worth a try: the CPU can run guests, and this user may ask it to.
func HasKVM() bool {
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer device.Close()
	cpus, _ := os.ReadFile("/proc/cpuinfo") // without it there are no flags
	return regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpus)
}

// command returns the QEMU that boots a guest.
func (c *Config) command(ctx context.Context, vmlinuz, initramfs string) (*exec.Cmd, error) {
	program := QEMU.Path()
	memory := cmp.Or(c.Memory, 512<<20) + c.HugePages*HugePageLen
	arguments := kernelArguments
	nic := "virtio-net-pci"
	// Before 8.1, QEMU leaves out the memory barriers of a guest that can have only
	// one CPU, and virtio may then lose a notification for good.
	args := []string{"-accel", "tcg,thread=multi", "-smp", "1,maxcpus=2"}
	switch {
	case c.IGB:
		var err error
		if program, err = newerQEMU(ctx); err != nil {
			return nil, err
		}
		args = []string{"-M", "q35", "-accel", "tcg,thread=multi", "-cpu", "qemu64,+pdpe1gb", "-smp", "2"}
		memory = 4 << 30
		arguments += " default_hugepagesz=1G hugepagesz=1G hugepages=1"
		nic = "igb"
	case c.Kernel == ZeroCopy:
		nic += ",disable-legacy=on,iommu_platform=on" // the driver maps buffers for DMA only then
		// The driver sends the bytes at a stray address as a header (nic.Driver.StrayHeader). This keeps that
		// address past 1 GiB, where the guest has no memory and the NIC reads zeros.
		arguments += " nokaslr"
	case c.KVM:
		args = []string{"-accel", "kvm", "-cpu", "host", "-smp", "2"}
	case c.Directory != "":
		args = append(args, "-cpu", "max") // the host's programs may be built for its CPU
	}
	if c.HugePages > 0 {
		arguments += fmt.Sprint(" hugepages=", c.HugePages)
	}
	args = append(args, "-m", fmt.Sprint(memory>>20), "-nodefaults", "-display", "none", "-no-reboot",
		"-serial", "stdio", "-kernel", vmlinuz, "-initrd", initramfs, "-append", arguments,
		"-netdev", "tap,id=n,script=no,downscript=no,ifname="+c.Tap,
		"-device", fmt.Sprintf("%s,netdev=n,romfile=,mac=02:00:00:00:00:%02x", nic, c.Host))
	if c.Directory != "" {
		args = append(args, share(RootTag, "/", "on")...)
		args = append(args, share(FolderTag, c.Directory, "off")...)
	}
	cmd := exec.Command(program, args...)
	if c.Terminal != nil {
		cmd.ExtraFiles = []*os.File{c.Terminal}
		cmd.Args = append(cmd.Args, "-chardev", "socket,id=terminal,fd=3", "-serial", "chardev:terminal")
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for us, who then end it in good order
	return cmd, nil
}

func share(tag, path, readOnly string) []string {
	return []string{
		"-fsdev", fmt.Sprintf("local,id=%s,security_model=none,multidevs=remap,readonly=%s,path=%s",
			tag, readOnly, strings.ReplaceAll(path, ",", ",,")),
		"-device", fmt.Sprintf("virtio-9p-pci,fsdev=%s,mount_tag=%[1]s", tag),
	}
}

//go:embed igb.sh
var igbScript string

// newerQEMU returns the path of a QEMU that emulates an igb NIC: the installed one, or
// else one from Debian's backports.
func newerQEMU(ctx context.Context) (string, error) {
	devices, _ := Tool(ctx, "/", QEMU.Path(), "-device", "help") // without it, there are none
	if strings.Contains(string(devices), `"igb"`) {
		return QEMU.Path(), nil
	}
	dir, err := Cached(ctx, fmt.Sprintf("igb-%.6x", sha256.Sum256([]byte(igbScript))), func(dir, scratch string) error {
		_, err := Tool(ctx, scratch, "bash", "-c", igbScript, "igb.sh", dir)
		return err
	})
	return filepath.Join(dir, "qemu"), err
}
