// Package own tests the commands with which users test a collector of their own: lab, check and expect.
package own

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab/guest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// labIn returns the command line of a lab in a directory. Its processes all carry the
// directory's name in their environment, by which leftovers finds them.
func labIn(t *testing.T, dir string, args ...string) *exec.Cmd {
	labtest.NeedRoot(t)
	labtest.NeedProgram(t, "qemu-system-x86_64")
	cmd := exec.Command(labtest.Binary(t), append([]string{"lab"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "LAB_OF="+dir, "PATH="+filepath.Dir(cmd.Path)+":"+os.Getenv("PATH"))
	return cmd
}

func expectNoLeftovers(t *testing.T, dir string) {
	t.Helper()
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		if environment, _ := os.ReadFile(path); strings.Contains(string(environment), "LAB_OF="+dir+"\x00") {
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "cmdline"))
			t.Errorf("still running: %q", command)
		}
	}
}

// The labs of this test run at the same time, each with the same addresses.
func TestLab(t *testing.T) {
	t.Run("the host's perftest, the guest's bounds and the exit status", func(t *testing.T) {
		t.Parallel()
		labtest.NeedProgram(t, "ib_write_bw")
		outside := t.TempDir()
		dir := filepath.Join(t.TempDir(), "it's, a directory")
		labtest.Check(t, os.Mkdir(dir, 0o755))
		labtest.Check(t, os.WriteFile(filepath.Join(outside, "seen"), []byte("in view\n"), 0o644))
		script := fmt.Sprintf(`set -e
			rocegen lab --exec 'cat %[1]s/seen; echo "$LAB_OF"; echo kept >kept; echo lost >%[1]s/lost
				! touch /usr/rocegen-lab 2>/dev/null && ls /sys/class/net && ip route &&
				grep HugePages_Total /proc/meminfo | tr -d " "; exit 9' || echo status $?
			rocegen send 192.0.2.2 --peer perftest --primitive write -n 100 >&2
			rocegen lab --restart
			rocegen send 192.0.2.2 --peer perftest --primitive write -n 50 >&2
			rocegen lab --restart
			rocegen lab --restart
			sleep 1000 &
			exit 7`, outside)
		r := labtest.Launch(t, nil, labIn(t, dir, "--hugepages", "8Mi", "--guest", "ib_write_bw -R", "--",
			"sh", "-c", script)).Wait().Fails(7, "100 acknowledged", "50 acknowledged", "RDMA_Write BW Test")
		want := "in view\n" + dir + "\neth0\nlo\n192.0.2.0/24 dev eth0 proto kernel scope link src 192.0.2.2 \n" +
			"HugePages_Total:4\nstatus 9\n"
		if r.Stdout != want {
			t.Errorf("standard output is %q, not %q", r.Stdout, want)
		}
		if kept, _ := os.ReadFile(filepath.Join(dir, "kept")); string(kept) != "kept\n" {
			t.Errorf("the guest's file holds %q", kept)
		}
		if _, err := os.Stat(filepath.Join(outside, "lost")); err == nil {
			t.Error("the guest wrote outside its directory")
		}
		expectNoLeftovers(t, dir)
	})
	t.Run("a crash, on a kernel of the user's", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		crash := `printf 'up\033[2J'; until [ -e go ]; do sleep 0.1; done; echo; echo last words; kill -SEGV $$`
		cmd := labIn(t, dir, "--guest-kernel", "linux/vmlinuz", "--ready", "up", "--guest", crash,
			"sh", "-c", "touch go; sleep 1000")
		cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+t.TempDir())
		image, err := guest.Stable.Prepare(t.Context(), func(string) {})
		labtest.Check(t, err)
		labtest.Shell(t, nil, fmt.Sprintf(`mkdir %s/linux; cd %[1]s/linux; cp %s/vmlinuz .
			busybox cpio -id <%[2]s/initramfs.cpio; echo kernel/virtio_pci.ko >modules.builtin
			xz -0 --check=crc32 modules/rdma_rxe.ko; gzip -1 modules/9p.ko`, dir, image))
		labtest.Launch(t, nil, cmd).Wait().Fails(1, "died of SIGSEGV", `last output: up\x1b[2J | last words`)
		expectNoLeftovers(t, dir)
	})
	t.Run("never ready", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		labtest.Launch(t, nil, labIn(t, dir, "--ready-timeout", "3s", "--guest", "echo thinking; cat", "touch", "ran")).
			Wait().Fails(1, "has not listened on an RDMA-CM port in 3s", "last output: thinking")
		if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
			t.Error("the host command ran")
		}
		expectNoLeftovers(t, dir)
	})
	t.Run("Ctrl-C", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		const windsUp = `trap 'echo saved >saved; exit' TERM; echo up; sleep 1000 & wait`
		labtest.Launch(t, nil, labIn(t, dir, "--ready", "up", "--guest", windsUp,
			"sh", "-c", `trap "" TERM HUP; echo running >&2; sleep 1000`)).
			AwaitLong("running").Signal(syscall.SIGINT).Wait().Fails(1, "interrupted", "last output: up")
		if saved, _ := os.ReadFile(filepath.Join(dir, "saved")); string(saved) != "saved\n" {
			t.Errorf("the guest command saved %q", saved)
		}
		expectNoLeftovers(t, dir)
	})
}

func TestLabSaysWhatIsMissing(t *testing.T) {
	dir := t.TempDir()
	run := func(setting string, args ...string) *labtest.Result {
		cmd := labIn(t, dir, append(args, "--guest", "true", "/bin/true")...)
		cmd.Env = append(cmd.Env, setting)
		return labtest.Launch(t, nil, cmd).Wait()
	}
	run("PATH=/nowhere").Fails(1, "apt-get install --no-install-recommends qemu-system-x86")

	// A system that is not Debian has QEMU and busybox, and no apt-get.
	for _, need := range []guest.Need{guest.QEMU, guest.Busybox, guest.RDMA} {
		labtest.Check(t, os.Symlink(need.Path(), filepath.Join(dir, filepath.Base(need.Path()))))
	}
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	run("PATH="+dir).Fails(1, "--guest-kernel")
	run("A=", "--guest-kernel", "absent").Fails(2, "absent")
	run("A=", "--guest-kernel", "busybox").Fails(2, "rdma_rxe (CONFIG_RDMA_RXE)")

	labtest.Run(t, nil, "lab --exec true").Fails(2, "only in a running lab")
	labtest.Launch(t, nil, labIn(t, "/", "--guest", "true", "true")).Wait().Fails(2, "current directory")
	labtest.Launch(t, nil, labIn(t, dir, "--guest", "true", "no-such-program")).Wait().Fails(2, "no-such-program")
}

func TestLabOnAFullDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cmd := labIn(t, dir, "--guest", "true", "true")
	cmd.Args = append([]string{"unshare", "-m", "sh", "-c",
		`mount -t tmpfs -o size=1M small "$0"; XDG_CACHE_HOME=$0 "$@"; status=$?
		find "$0" -size +0 -type f; exit $status`,
		dir}, cmd.Args...)
	cmd.Path, _ = exec.LookPath("unshare")
	if r := labtest.Launch(t, nil, cmd).Wait().Fails(1, "no space left", "XDG_CACHE_HOME"); r.Stdout != "" {
		t.Errorf("left in the cache: %s", r.Stdout)
	}
	expectNoLeftovers(t, dir)
}
