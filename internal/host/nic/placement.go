package nic

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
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
