package own

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// Ubuntu lets only root read /boot/vmlinuz-*. Here a user namespace takes that right from the test.
func TestLabSaysThatOnlyRootCanReadAKernel(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	kernel := filepath.Join(dir, "vmlinuz")
	labtest.Check(t, os.WriteFile(kernel, nil, 0o600))
	cmd := labIn(t, dir, "--guest-kernel", kernel, "--guest", "true", "true")
	labtest.Check(t, os.Chown(kernel, 1, 1))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{Size: 1}}, GidMappings: []syscall.SysProcIDMap{{Size: 1}},
	}
	labtest.Launch(t, nil, cmd).Wait().Fails(2, "only root can read", "drop --guest-kernel", "sudo install -m 644")
}
