package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
)

// insideVariable marks the process that RunInUserNamespace started.
const insideVariable = "_ROCEGEN_IN_USER_NAMESPACE"

// Privileged reports whether this process may make network namespaces and
// configure them.
func Privileged() bool {
	const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN
	var sets [2]unix.CapUserData
	return unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) == nil &&
		sets[0].Effective&needed == needed
}

// InUserNamespace reports whether RunInUserNamespace started this process.
func InUserNamespace() bool { return os.Getenv(insideVariable) != "" }

// RunInUserNamespace runs this program again, with the same arguments, as the
// root of a new user namespace, and returns its exit status. Errors name the command.
func RunInUserNamespace(ctx context.Context, command string) (status int, err error) {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.SysProcAttr = &syscall.SysProcAttr{
		// A network namespace as well, for its threads to have one to return to.
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	err = errors.New("it grants no capabilities")
	if !InUserNamespace() {
		err = cmd.Start()
	}
	if err != nil {
		return 0, fmt.Errorf("%w: the %s makes network namespaces, and this host does not let you do that in a "+
			"user namespace (%w); run `sudo rocegen %[2]s`, or have user namespaces turned on with "+
			"`sudo sysctl -w user.max_user_namespaces=1024 kernel.unprivileged_userns_clone=1` "+
			"(on Ubuntu also kernel.apparmor_restrict_unprivileged_userns=0)", datapath.ErrPermission, command, err)
	}
	err = cmd.Wait()
	if cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return 0, fmt.Errorf("the %s in its user namespace: %w", command, err)
	}
	return cmd.ProcessState.ExitCode(), nil
}
