package station

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/usage"
)

// mostListed bounds the numbers in a list of queues or CPUs.
const mostListed = 1024

// ParseList reads a list such as "0,4-7", as the kernel writes lists of CPUs.
func ParseList(text string) (list []int, err error) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 != nil || err2 != nil || first > last || last >= mostListed || len(list)+last-first >= mostListed {
			return nil, fmt.Errorf("expected numbers from 0 to %d and ranges, as in 0,4-7", mostListed-1)
		}
		for n := first; n <= last; n++ {
			list = append(list, n)
		}
	}
	return list, nil
}

// placeWorkers returns the CPUs of each worker. Without a choice by the user,
// each gets one near the NIC: a sender's from the first upwards and a
// collector's from the last downwards, so that the two stay apart on one host.
func (s *Station) placeWorkers(isCollector bool) ([][]int, error) {
	o := &s.Options
	placed := make([][]int, len(o.Queues))
	var set unix.CPUSet
	if o.Network != nil || unix.SchedGetaffinity(unix.Getpid(), &set) != nil {
		return placed, nil
	}
	cpus := o.CPUs
	for _, cpu := range cpus {
		if !set.IsSet(cpu) {
			return nil, usage.Errorf("Link.CPUs names CPU %d, on which this process may not run; `taskset -cp $$` lists those that it may", cpu)
		}
	}
	if len(cpus) == 0 {
		if cpus = s.nearCPUs(&set); isCollector {
			slices.Reverse(cpus)
		}
		// Queue q goes to CPU q, so that two processes on different queues stay apart.
		if first := o.Queues[0] % len(cpus); !isCollector {
			cpus = slices.Concat(cpus[first:], cpus[:first])
		}
	}
	if len(cpus) < len(placed) {
		o.Notice(fmt.Sprintf("%d queues share %d CPUs, which caps the rate; use fewer queues or more Link.CPUs", len(placed), len(cpus)))
	}
	for i := range placed {
		placed[i] = []int{cpus[i%len(cpus)]}
	}
	return placed, nil
}

// nearCPUs returns the allowed CPUs of the NIC's node, or all the allowed ones if
// those are too few.
func (s *Station) nearCPUs(set *unix.CPUSet) (cpus []int) {
	if s.Path.Wire.Bus != "" {
		cpus, _ = ParseList(s.Path.Wire.DeviceFile("local_cpulist"))
	}
	if cpus = slices.DeleteFunc(cpus, func(cpu int) bool { return !set.IsSet(cpu) }); len(cpus) >= len(s.Options.Queues) {
		return cpus
	}
	for cpu := range mostListed {
		if set.IsSet(cpu) && !slices.Contains(cpus, cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
