package guest

import (
	"debug/elf"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Need is a program of the host's that a guest needs.
type Need struct {
	program string
	static  bool
	// packages has the package's name for each of the installers.
	packages [len(installers)]string
}

var installers = [...]struct{ program, command string }{
	{"apt-get", "apt-get install --no-install-recommends"},
	{"dnf", "dnf install"},
	{"pacman", "pacman -S"},
}

// The programs.
var (
	QEMU = Need{"qemu-system-x86_64", false,
		[...]string{"qemu-system-x86", "qemu-system-x86-core", "qemu-system-x86"}}
	Busybox = Need{"busybox", true, [...]string{"busybox-static", "busybox", "busybox"}}
	RDMA    = Need{"rdma", false, [...]string{"iproute2", "iproute", "iproute2"}}
)

// Path returns where the program is, or "".
func (n Need) Path() string {
	for _, name := range []string{n.program, "/usr/sbin/" + n.program, "/sbin/" + n.program} {
		if path, err := exec.LookPath(name); err == nil && (!n.static || isStatic(path)) {
			return path
		}
	}
	return ""
}

func isStatic(path string) bool {
	binary, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer binary.Close()
	return binary.Section(".interp") == nil
}

// Require returns an error that names all the programs that are missing, with the
// command that installs them.
func Require(needs ...Need) error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("the guest runs the host's own programs, and exists only for amd64, not for %s",
			runtime.GOARCH)
	}
	installer := hostInstaller()
	var programs, packages []string
	for _, need := range needs {
		if need.Path() != "" {
			continue
		}
		name := need.program
		if need.static {
			name = "a statically linked " + name
		}
		programs = append(programs, name)
		packages = append(packages, need.packages[installer])
	}
	if programs == nil {
		return nil
	}
	return fmt.Errorf("the guest needs %s; run `sudo %s %s`",
		strings.Join(programs, " and "), installers[installer].command, strings.Join(packages, " "))
}

// hostInstaller returns the index of the host's package manager, or else that of Debian's.
func hostInstaller() int {
	for i, installer := range installers {
		if _, err := exec.LookPath(installer.program); err == nil {
			return i
		}
	}
	return 0
}

// ProviderAdvice says how to install libibverbs' driver for Soft-RoCE, or is "" if the host has it.
func ProviderAdvice() string {
	for _, pattern := range []string{"/usr/lib*/libibverbs/librxe*", "/usr/*/*/libibverbs/librxe*"} {
		if found, _ := filepath.Glob(pattern); found != nil { // the pattern is valid
			return ""
		}
	}
	i := hostInstaller()
	return fmt.Sprintf("libibverbs will find no device without its driver for Soft-RoCE; run `sudo %s %s`",
		installers[i].command, [...]string{"ibverbs-providers", "libibverbs", "rdma-core"}[i])
}
