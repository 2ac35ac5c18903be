package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rocegen/rocegen/internal/lab"
)

// testpmdRows compare with DPDK's testpmd on its AF_XDP driver. It has veth pairs of
// its own, since it changes the interface and attaches a program.
func (r *rig) testpmdRows() []comparison {
	dropping := sync.OnceValues(func() (*lab.Pair, error) {
		pair, err := lab.NewPair(lab.Wire{Queues: 2})
		if err != nil {
			return nil, err
		}
		return pair, r.keep(pair.Collector, r.constant, "drop", lab.Interface)
	})
	sending := func() (float64, error) {
		pair, err := dropping()
		if err != nil {
			return 0, err
		}
		return testpmd(pair.Sender, 0, "txonly", "Tx-pps", func() {})
	}
	receiving := func() (float64, error) {
		pair, err := lab.NewPair(lab.Wire{})
		if err != nil {
			return 0, err
		}
		defer pair.Close()
		sent := make(chan error, 1)
		rate, err := testpmd(pair.Collector, 1, "rxonly", "Rx-pps", func() {
			go func() {
				_, err := r.runSend(pair.Sender, blind+" -D 1500ms")
				sent <- err
			}()
		})
		if err != nil {
			return 0, err
		}
		return rate, <-sent
	}
	return []comparison{
		{"veth: blind", "DPDK testpmd, txonly", r.send(r.dropping.Sender, blind), side{rate: sending}, 1, 1.15},
		{"veth: tofino into collect", "blind into DPDK testpmd, rxonly",
			r.send(r.collecting.Sender, "192.0.2.2 -D 500ms --transport tofino"), side{rate: receiving}, 0, 0},
	}
}

// testpmd forwards on one CPU, and returns a rate from its own statistics, over half
// a second. That begins a while after ready is called.
func testpmd(n *lab.Namespace, cpu int, mode, counter string, ready func()) (rate float64, err error) {
	const window = 500 * time.Millisecond
	cmd := exec.Command("stdbuf", strings.Fields(fmt.Sprintf( // testpmd buffers what it writes to a pipe
		"-oL dpdk-testpmd --lcores 0@%d,1@%d --no-pci --no-huge --no-shconf --no-telemetry -m 512 "+
			"--vdev net_af_xdp0,iface=%s -- "+
			"--interactive --auto-start --forward-mode=%s --txpkts=82 --tx-ip=%v,%v --total-num-mbufs=16384",
		1-cpu, cpu, lab.Interface, mode, lab.SenderIPv4, lab.CollectorIPv4))...)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := cmp.Or(inErr, outErr); err != nil {
		return 0, err
	}
	if err := n.Start(cmd); err != nil {
		return 0, err
	}
	defer time.AfterFunc(20*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
	var log strings.Builder
	lines := bufio.NewScanner(out)
	figure := regexp.MustCompile(counter + `:\s+(\d+)`)
	sinceLast := func() (rate float64) {
		fmt.Fprintln(in, "show port stats 0")
		for lines.Scan() {
			fmt.Fprintln(&log, lines.Text())
			if m := figure.FindStringSubmatch(lines.Text()); m != nil {
				rate, _ = strconv.ParseFloat(m[1], 64) // they are digits
				break
			}
		}
		return rate
	}
	sinceLast() // it answers once it forwards
	ready()
	for range 2 {
		time.Sleep(window)
		rate = sinceLast()
	}
	err = in.Close()
	for lines.Scan() {
	}
	if err = errors.Join(err, cmd.Wait()); err != nil || rate == 0 {
		return 0, errors.Join(err, fmt.Errorf("dpdk-testpmd measured nothing:\n%s", &log))
	}
	return rate, nil
}
