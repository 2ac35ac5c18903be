package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rocegen/rocegen/internal/lab"
)

// rig is the programs and the two networks that the measurements use: one whose
// far end drops every frame in XDP, and one with a collector.
type rig struct {
	dir, rocegen, constant, chart string
	dropping, collecting          *lab.Pair
	helpers                       []*exec.Cmd
}

func (r *rig) open() (err error) {
	if r.dir, err = os.MkdirTemp("", "rocegen-speed-"); err != nil {
		return err
	}
	r.constant = filepath.Join(r.dir, "constant_frame")
	if err := os.CopyFS(r.dir, sources); err != nil {
		return err
	}
	source := filepath.Join(r.dir, "baselines", "constant_frame.c")
	if _, err := output(nil, "cc", "-O2", "-o", r.constant, source); err != nil {
		return err
	}
	if r.dropping, err = lab.NewPair(lab.Wire{Queues: 2}); err != nil {
		return err
	}
	if err := r.keep(r.dropping.Collector, r.constant, "drop", lab.Interface); err != nil {
		return err
	}
	return r.openCollector()
}

func (r *rig) openCollector() (err error) {
	if r.collecting, err = lab.NewPair(lab.Wire{}); err != nil {
		return err
	}
	return r.keep(r.collecting.Collector, r.rocegen, "collect", "-i", lab.Interface)
}

// keep starts a helper and waits until it says that it is ready.
func (r *rig) keep(n *lab.Namespace, args ...string) error {
	cmd := exec.Command(args[0], args[1:]...)
	if _, err := cmd.StdinPipe(); err != nil { // the dropper ends when this closes
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := n.Start(cmd); err != nil {
		return err
	}
	r.helpers = append(r.helpers, cmd)
	if line, _ := bufio.NewReader(out).ReadString('\n'); !strings.HasPrefix(line, "ready") {
		return fmt.Errorf("%v: %s", args, line)
	}
	return nil
}

func (r *rig) close() {
	for _, cmd := range r.helpers {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it reports the kill
	}
	_ = os.RemoveAll(r.dir)
}

// output runs a command in a namespace, or with nil where it sends nothing.
func output(n *lab.Namespace, args ...string) (*exec.Cmd, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout = new(bytes.Buffer)
	cmd.Stderr = &stderr
	start := cmd.Start
	if n != nil {
		start = func() error { return n.Start(cmd) }
	}
	err := start()
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return nil, fmt.Errorf("%v: %w: %s", args, err, stderr.Bytes())
	}
	return cmd, nil
}

func stdout(cmd *exec.Cmd) []byte { return cmd.Stdout.(*bytes.Buffer).Bytes() }

// printed is a baseline that prints its rate. It runs where rocegen's worker does.
func printed(n *lab.Namespace, args ...string) side {
	pinned := append([]string{"taskset", "-c", "0"}, args...)
	return side{rate: func() (float64, error) { return printedRate(n, pinned...) }}
}

func printedRate(n *lab.Namespace, args ...string) (float64, error) {
	cmd, err := output(n, args...)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSpace(string(stdout(cmd))), 64)
}

func goBaseline(n *lab.Namespace, name string) side {
	self, _ := os.Executable()
	return printed(n, self, "-baseline", name)
}

// run is what one `rocegen send` or `rocegen demo` did.
type run struct {
	Reports     float64 `json:"reports"`
	Sent        float64 `json:"frames_sent"`
	Lost        float64 `json:"frames_lost"`
	Seconds     float64 `json:"seconds"`
	ReportRate  float64 `json:"reports_per_second"`
	WireGbps    float64 `json:"wire_gbps"`
	residentMiB float64
	cpuShare    float64
}

func (r *rig) runSend(n *lab.Namespace, flags string) (run, error) { return r.run(n, "send "+flags) }

func (r *rig) run(n *lab.Namespace, command string) (result run, err error) {
	cmd, err := output(n, append([]string{r.rocegen}, strings.Fields(command+" --json")...)...)
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(stdout(cmd), &result)
	result.residentMiB = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	result.cpuShare = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds() / result.Seconds
	return result, err
}

// send is rocegen's rate, in frames that are not known to be lost.
func (r *rig) send(n *lab.Namespace, flags string) side {
	rate := func() (float64, error) {
		result, err := r.runSend(n, flags)
		return (result.Sent - result.Lost) / result.Seconds, err
	}
	return side{command: strings.Join(strings.Fields(flags), " "), rate: rate}
}

// trafgen is timed from outside, so the time of a run that sends one frame is
// taken off.
func (r *rig) trafgen() (float64, error) {
	const frames = 300_000
	var took [2]time.Duration
	for i, n := range []int{1, frames} {
		start := time.Now()
		_, err := output(r.dropping.Sender, "trafgen", "--dev", lab.Interface, "--cpus", "1",
			"--no-sock-mem", "--notouch-irq", "--no-cpu-stats",
			"--num", strconv.Itoa(n), "{2,0,0,0,0,2, 2,0,0,0,0,1, 8,0, 0x45, fill(0,67)}")
		if err != nil {
			return 0, err
		}
		took[i] = time.Since(start)
	}
	return frames / (took[1] - took[0]).Seconds(), nil
}
