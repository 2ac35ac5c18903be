package nic

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/safchain/ethtool"
)

// Interrupts is where procfs lists interrupts.
var Interrupts = "/proc/irq"

// receiveHandler matches the names that drivers give the handler of a receive queue's
// interrupt, and captures the queue.
var receiveHandler = regexp.MustCompile(`(?:-TxRx-|-rx-|-input\.|^mlx5_comp)(\d+)(?:@.*)?$`)

// InterruptCPUs returns, by queue, the CPU that takes the queue's receive interrupt.
// It leaves out a queue whose interrupt is unknown or has several CPUs.
func (i *Interface) InterruptCPUs() map[int]int {
	cpus := map[int]int{}
	interrupts, _ := os.ReadDir(i.devicePath("msi_irqs"))
	for _, interrupt := range interrupts {
		dir := filepath.Join(Interrupts, interrupt.Name())
		affinity, _ := os.ReadFile(filepath.Join(dir, "effective_affinity_list"))
		cpu, err := strconv.Atoi(strings.TrimSpace(string(affinity)))
		if err != nil {
			continue
		}
		handlers, _ := os.ReadDir(dir)
		for _, handler := range handlers {
			if match := receiveHandler.FindStringSubmatch(handler.Name()); match != nil {
				queue, _ := strconv.Atoi(match[1])
				cpus[queue] = cpu
			}
		}
	}
	return cpus
}

// Node returns the NIC's NUMA node, if it has one.
func (i *Interface) Node() (node int, known bool) {
	node, err := strconv.Atoi(i.DeviceFile("numa_node"))
	return node, err == nil && node >= 0
}

// HashedQueues returns the queues over which RSS spreads frames, or all if the driver does
// not tell.
func (i *Interface) HashedQueues() (queues []int) {
	var table ethtool.Indir
	if tool, err := ethtool.NewEthtool(); err == nil {
		defer tool.Close()
		table, _ = tool.GetIndir(i.Name)
	}
	entries := table.RingIndex[:min(int(table.Size), len(table.RingIndex))]
	for queue := range i.Queues {
		if len(entries) == 0 || slices.Contains(entries, uint32(queue)) {
			queues = append(queues, queue)
		}
	}
	return queues
}

// SteerTo returns the shell command after which frames arrive only on the given
// queues, and are spread over them all.
func (i *Interface) SteerTo(queues []int) string {
	end := slices.Max(queues) + 1
	if i.Driver == "veth" { // it has no RSS: a frame keeps the queue that its sender chose
		return fmt.Sprintf("ethtool -L %s rx %d tx %[2]d", i.Name, end)
	}
	command := fmt.Sprintf("ethtool -X %s equal %d", i.Name, end)
	if len(queues) < end {
		weights := slices.Repeat([]string{"0"}, end)
		for _, queue := range queues {
			weights[queue] = "1"
		}
		command = fmt.Sprintf("ethtool -X %s weight %s", i.Name, strings.Join(weights, " "))
	}
	if len(queues) > 1 && i.Habits().HashesAddressesOnly {
		for _, flow := range []string{"udp4", "udp6"} {
			command += fmt.Sprintf(" && ethtool -N %s rx-flow-hash %s sdfn", i.Name, flow)
		}
	}
	return command
}
