package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rocegen/rocegen/internal/lab"
)

const slots = 1 << 18

// measure writes as many distinct random keys as there are slots, for each number
// of copies and each seed. Only later keys can displace a key, so the last
// load × slots of them fare as they would in a store of their own, and one store
// serves all runs.
func measure(binary, hash string, seeds int) (found shares, err error) {
	dir, err := os.MkdirTemp("", "rocegen-redundancy-")
	if err != nil {
		return found, err
	}
	defer os.RemoveAll(dir)
	pair, err := lab.NewPair(lab.Wire{})
	if err != nil {
		return found, err
	}
	defer pair.Close()
	collector := exec.Command(binary, "collect", "-i", lab.Interface,
		"--store", dir, "--slots", fmt.Sprint(slots), "--hash", hash)
	stop, err := collect(pair.Collector, collector)
	if err != nil {
		return found, err
	}
	defer stop()

	input := filepath.Join(dir, "keys.csv")
	for n, copies := range copyCounts {
		for seed := range seeds {
			reports := randomReports(rand.New(rand.NewPCG(uint64(seed), uint64(copies))))
			if err := os.WriteFile(input, []byte(strings.Join(reports, "\n")), 0o666); err != nil {
				return found, err
			}
			both := []string{"--input", input, "--redundancy", fmt.Sprint(copies)}
			send := append([]string{"send", lab.CollectorIPv4.String()}, both...)
			if _, err := output(pair.Sender, binary, send); err != nil {
				return found, err
			}
			answers, err := output(pair.Collector, binary,
				append([]string{"query", "--store", dir, "--csv", "keywrite"}, both...))
			if err != nil {
				return found, err
			}
			if len(answers) != 1+slots {
				return found, fmt.Errorf("query printed %d lines for %d keys", len(answers), slots)
			}
			for i, load := range loads {
				from := slots - int(load*slots)
				found[i][n] += percentRight(reports[from:], answers[1+from:]) / float64(seeds)
			}
		}
	}
	return found, nil
}

// randomReports returns rows of CSV.
func randomReports(random *rand.Rand) (rows []string) {
	seen := make(map[uint32]bool, slots)
	for len(rows) < slots {
		if key := random.Uint32(); !seen[key] {
			seen[key] = true
			rows = append(rows, fmt.Sprintf("%d,%d", key, random.Uint32()))
		}
	}
	return rows
}

// percentRight counts a key only if it has the value that was written.
func percentRight(reports, answers []string) float64 {
	right := 0
	for i, report := range reports {
		if key, value, found := strings.Cut(answers[i], ",true,"); found && key+","+value == report {
			right++
		}
	}
	return 100 * float64(right) / float64(len(reports))
}

// collect starts a collector and waits until it is ready.
func collect(n *lab.Namespace, cmd *exec.Cmd) (stop func(), err error) {
	messages, err := cmd.StderrPipe()
	if err == nil {
		err = n.Start(cmd)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; `make build` makes bin/rocegen", err)
	}
	stop = func() {
		_ = cmd.Process.Signal(os.Interrupt) // it may have ended already
		_, _ = io.Copy(io.Discard, messages)
		_ = cmd.Wait()
	}
	var last string
	for lines := bufio.NewScanner(messages); lines.Scan(); {
		last = lines.Text()
		if strings.HasPrefix(last, "ready") {
			return stop, nil
		}
	}
	stop()
	return nil, errors.New(last)
}

// output runs the binary and returns the lines that it prints.
func output(n *lab.Namespace, binary string, args []string) ([]string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(binary, args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := n.Start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return nil, fmt.Errorf("%v: %w: %s", cmd, err, &stderr)
	}
	return strings.Split(strings.TrimSpace(stdout.String()), "\n"), nil
}
