package labtest

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/lab"
)

// Longest bounds every process that a test starts.
var Longest = 3 * time.Minute

// Process is a program that runs until it ends, or the test does.
type Process struct {
	Cmd            *exec.Cmd
	t              testing.TB
	stdout, stderr buffer
	started        time.Time
	took           time.Duration
	done           chan struct{}
}

type buffer struct {
	mutex sync.Mutex
	bytes bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.bytes.Write(p)
}

func (b *buffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.bytes.String()
}

// Launch starts a command in a namespace, or with nil in the test's own, where it
// must send nothing. It keeps the output that the command has not redirected.
func Launch(t testing.TB, n *lab.Namespace, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, t: t, started: time.Now(), done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = time.Second
	if n == nil {
		Check(t, cmd.Start())
	} else {
		Check(t, n.Start(cmd))
	}
	kill := func() { _ = cmd.Process.Kill() } // it may have ended already
	limit := time.AfterFunc(Longest, kill)
	go func() {
		_ = cmd.Wait() // the status is read from ProcessState
		limit.Stop()
		p.took = time.Since(p.started)
		close(p.done)
	}()
	t.Cleanup(func() {
		kill()
		<-p.done
		if _, report, found := strings.Cut(p.stderr.String(), "WARNING: DATA RACE"); found {
			t.Errorf("%v has a data race:%.8000s", cmd.Args, report)
		}
	})
	return p
}

// Start starts rocegen. Each argument may hold several words.
func Start(t testing.TB, n *lab.Namespace, args ...string) *Process {
	t.Helper()
	return Launch(t, n, exec.Command(Binary(t), strings.Fields(strings.Join(args, " "))...))
}

// Run runs rocegen to its end.
func Run(t testing.TB, n *lab.Namespace, args ...string) *Result {
	t.Helper()
	return Start(t, n, args...).Wait()
}

// Collect starts `rocegen collect --json` on the lab's interface and waits until it is ready.
func Collect(t testing.TB, n *lab.Namespace, args ...string) *Process {
	t.Helper()
	return Start(t, n, "collect --json -i", lab.Interface, strings.Join(args, " ")).Ready()
}

// Shell runs a script that must succeed, and returns its standard output.
func Shell(t testing.TB, n *lab.Namespace, script string) string {
	t.Helper()
	return Launch(t, n, exec.Command("sh", "-ec", script)).Wait().OK().Stdout
}

// Ready waits for the line that starts with "ready".
func (p *Process) Ready() *Process {
	p.t.Helper()
	return p.Await("\nready")
}

// Await waits until standard error holds the text.
func (p *Process) Await(text string) *Process {
	p.t.Helper()
	Eventually(p.t, "standard error holds "+text, func() bool {
		ended := !p.Running()
		found := strings.Contains("\n"+p.stderr.String(), text)
		if ended && !found {
			p.t.Fatalf("%v ended without %q:\n%s", p.Cmd.Args, text, p.stderr.String())
		}
		return found
	})
	return p
}

// AwaitLong is Await for what may take as long as the process lives, such as a guest's boot.
func (p *Process) AwaitLong(text string) *Process {
	p.t.Helper()
	for p.Running() && !strings.Contains(p.stderr.String(), text) {
		time.Sleep(50 * time.Millisecond)
	}
	return p.Await(text)
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) *Process {
	p.t.Helper()
	Check(p.t, p.Cmd.Process.Signal(signal))
	return p
}

// Stop interrupts the process and waits for it.
func (p *Process) Stop() *Result {
	p.t.Helper()
	return p.Signal(syscall.SIGINT).Wait()
}

// Wait waits for the process to end. A Go panic fails the test.
func (p *Process) Wait() *Result {
	p.t.Helper()
	<-p.done
	r := &Result{p.t, p.Cmd.Args[1:], p.stdout.String(), p.stderr.String(), p.Cmd.ProcessState.ExitCode(), p.took}
	if strings.Contains(r.Stderr, "\ngoroutine ") {
		r.fail("a panic")
	}
	return r
}
