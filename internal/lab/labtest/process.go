package labtest

import (
	"bytes"
	"encoding/json"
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

// Result is how a process ended.
type Result struct {
	t              testing.TB
	args           []string
	Stdout, Stderr string
	Status         int
	Took           time.Duration
}

func (r *Result) fail(what string) {
	r.t.Helper()
	r.t.Fatalf("%v: %s; exit status %d\nstdout: %.2000s\nstderr: %.4000s", r.args, what, r.Status, r.Stdout, r.Stderr)
}

// OK requires exit status 0, and the texts on standard error.
func (r *Result) OK(texts ...string) *Result {
	r.t.Helper()
	return r.Fails(0, texts...)
}

// Fails requires an exit status, and the texts on standard error.
func (r *Result) Fails(status int, texts ...string) *Result {
	r.t.Helper()
	if r.Status != status {
		r.fail("not the exit status wanted")
	}
	for _, text := range texts {
		if !strings.Contains(r.Stderr, text) {
			r.fail("standard error lacks " + text)
		}
	}
	return r
}

// Summary has the public JSON fields of send and collect that tests look at. It
// is spelt out here so that renaming one in the product fails a test.
type Summary struct {
	Backend     string            `json:"backend"`
	Mode        string            `json:"mode"`
	Reports     uint64            `json:"reports"`
	Sent        uint64            `json:"frames_sent"`
	Acked       uint64            `json:"frames_acked"`
	Lost        uint64            `json:"frames_lost"`
	Unconfirmed uint64            `json:"frames_unconfirmed"`
	Retransmits uint64            `json:"retransmits"`
	NAKs        uint64            `json:"naks"`
	RNRNAKs     uint64            `json:"rnr_naks"`
	CNPs        uint64            `json:"cnps"`
	QPs         int               `json:"qps"`
	Seconds     float64           `json:"seconds"`
	FrameRate   float64           `json:"frames_per_second"`
	ReportRate  float64           `json:"reports_per_second"`
	WireGbps    float64           `json:"wire_gbps"`
	Verified    *bool             `json:"verified"`
	Connections uint64            `json:"connections"`
	Executed    uint64            `json:"frames_executed"`
	Dropped     map[string]uint64 `json:"dropped"`
	Injected    map[string]uint64 `json:"injected"`
	Error       string            `json:"error"`
}

// Summary reads standard output as one summary.
func (r *Result) Summary() Summary {
	r.t.Helper()
	s := Decode[Summary](r)
	if s.Sent != s.Acked+s.Lost+s.Unconfirmed {
		r.fail("the frames do not add up")
	}
	return s
}

// Delivered requires success, and that so many frames were sent and acknowledged.
func (r *Result) Delivered(frames uint64) Summary {
	r.t.Helper()
	s := r.OK().Summary()
	if s.Sent != frames || s.Acked != frames {
		r.fail("not the number of frames wanted")
	}
	return s
}

// Decode reads standard output as one JSON value.
func Decode[T any](r *Result) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &value); err != nil {
		r.fail(err.Error())
	}
	return value
}
