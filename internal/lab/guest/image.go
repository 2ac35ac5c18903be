package guest

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// Kernel says which of Debian's kernels a guest runs.
type Kernel string

// The kernels.
const (
	Stable   Kernel = "stable"
	ZeroCopy Kernel = "zerocopy"
)

//go:embed build.sh
var buildScript string

//go:embed qemu.sh
var qemuScript string

// Root returns the top folder of the source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// image returns the folder with the kernel and initramfs, which it builds unless
// the user's cache has them for these very sources.
func image(kernel Kernel) (string, error) {
	source := filepath.Join(Root(), "docs", "examples", "verbs-collector", "collector.c")
	text, err := os.ReadFile(source)
	if err != nil {
		return "", err
	}
	sources := sha256.Sum256(append(text, buildScript...))
	return cached(fmt.Sprintf("guest-%s-%.6x", kernel, sources), "initramfs.cpio", func(dir string) *exec.Cmd {
		return exec.Command("bash", "-c", buildScript, "build.sh", string(kernel), dir, source)
	})
}

// newerQEMU returns the path of a QEMU that emulates an igb NIC: the installed one, or
// else one from Debian's backports.
func newerQEMU() (string, error) {
	const installed = "qemu-system-x86_64"
	devices, _ := exec.Command(installed, "-device", "help").Output() // without it, there are none
	if strings.Contains(string(devices), `"igb"`) {
		return installed, nil
	}
	dir, err := cached(fmt.Sprintf("qemu-%.6x", sha256.Sum256([]byte(qemuScript))), "qemu", func(dir string) *exec.Cmd {
		return exec.Command("bash", "-c", qemuScript, "qemu.sh", dir)
	})
	return filepath.Join(dir, "qemu"), err
}

// cached returns a folder of the user's cache. It runs build unless the folder has the
// file that build writes last.
func cached(name, last string, build func(dir string) *exec.Cmd) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	dir := filepath.Join(cache, "rocegen", name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil { // test binaries run side by side
		return "", err
	}
	if _, err := os.Stat(filepath.Join(dir, last)); err == nil {
		return dir, nil
	}
	if out, err := build(dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the guest from Debian's packages (`make deps` installs the tools): %w\n%s",
			err, out)
	}
	return dir, nil
}

// withPrograms returns an initramfs in dir that also has the programs in /bin.
func withPrograms(base, dir string, programs []string) (string, error) {
	script := `cd "$1"; base=$2; shift 2; mkdir bin; cp "$@" bin; cp "$base" initramfs.cpio
		find bin | busybox cpio -o -H newc >>initramfs.cpio`
	out, err := exec.Command("sh", append([]string{"-ec", script, "sh", dir, base}, programs...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("add programs to the guest: %w: %s", err, strings.TrimSpace(string(out)))
	}
	return filepath.Join(dir, "initramfs.cpio"), nil
}
