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

// peer is what runs at the collector's address: a guest, or rocegen's own collector.
type peer interface {
	exec(ctx context.Context, command string) (Outcome, error)
	// restart ends the peer's command, starts it anew, and waits until it is ready.
	restart(ctx context.Context) error
	// troubles returns channels that are closed when the command has failed and when a guest has
	// stopped. failure then says what has happened.
	troubles() (failed, stopped <-chan struct{})
	failure(ctx context.Context) error
}

// runHostCommand runs the host command in the namespace until it ends, or the peer fails.
func (c *Config) runHostCommand(ctx context.Context, in *Namespace, m peer) (status int, err error) {
	if c.Greeting != "" {
		c.Progress(c.Greeting)
	}
	stopServing, err := serveExec(in, m)
	if err != nil {
		return 0, err
	}
	defer stopServing()
	cmd := exec.Command(c.HostCommand[0], c.HostCommand[1:]...)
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
	failed, stopped := m.troubles()
	select {
	case <-ended:
	case <-ctx.Done():
	case <-failed:
	case <-stopped:
	}
	err = m.failure(ctx)
	endAll(in, cmd.Process)
	<-ended
	return statusOf(cmd.ProcessState), err
}

// statusOf returns the exit status that a shell would tell.
func statusOf(state *os.ProcessState) int {
	if how, ok := state.Sys().(syscall.WaitStatus); ok && how.Signaled() {
		const bySignal = 128
		return bySignal + int(how.Signal())
	}
	return state.ExitCode()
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
	if command != nil {
		_ = command.Kill() // in case it has left the namespace
	}
}
