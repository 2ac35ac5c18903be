package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// ExtendPath lets the host command find this very rocegen, if the PATH has none.
func ExtendPath() error {
	self, err := os.Executable()
	if _, lookErr := exec.LookPath("rocegen"); lookErr == nil || err != nil {
		return err
	}
	return os.Setenv("PATH", os.Getenv("PATH")+":"+filepath.Dir(self))
}

// runHostCommand runs a command in the namespace until it ends, or the guest fails.
func runHostCommand(ctx context.Context, words []string, in *Namespace, m *machine) (status int, err error) {
	stopServing, err := serveExec(in, m)
	if err != nil {
		return 0, err
	}
	defer stopServing()
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := in.Start(cmd); err != nil {
		return 0, fmt.Errorf("start the host command: %w", err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the status is read below
		close(ended)
	}()
	select {
	case <-ended:
	case <-ctx.Done():
	case <-m.terminal.failed:
	case <-m.guest.Ended():
	}
	err = m.failure(ctx)
	endAll(in, cmd.Process)
	<-ended
	if how, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && how.Signaled() {
		const bySignal = 128
		return bySignal + int(how.Signal()), err
	}
	return cmd.ProcessState.ExitCode(), err
}

// endAll ends the host command and what it has left behind, which is all that runs in
// the lab's own namespace. They get a moment to disconnect.
func endAll(in *Namespace, command *os.Process) {
	const patience, pause = 3 * time.Second, 20 * time.Millisecond
	signal := func(s syscall.Signal) (found bool) {
		processes := in.Processes()
		for _, pid := range processes {
			_ = syscall.Kill(pid, s) // it may have ended already
		}
		return len(processes) > 0
	}
	signal(syscall.SIGTERM)
	signal(syscall.SIGHUP) // an interactive shell ignores the first
	for giveUp := time.Now().Add(patience); signal(0) && time.Now().Before(giveUp); {
		time.Sleep(pause)
	}
	signal(syscall.SIGKILL)
	_ = command.Kill() // in case it has left the namespace
}
