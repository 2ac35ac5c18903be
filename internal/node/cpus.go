package node

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
)

// placement describes the workers that need CPUs.
type placement struct {
	// Interface is the NIC that they serve, or nil.
	Interface *nic.Interface
	// Queues has the NIC queue of each worker, and is not empty.
	Queues []int
	// CPUs is the user's choice, if any.
	CPUs []int
	// Collector says that they are a collector's, and not a sender's.
	Collector bool
	// BusyPoll says that they drive their queues themselves, so interrupts do not matter.
	BusyPoll bool
	// Notice is told if workers have to share a CPU.
	Notice func(text string)
}

// placeOnCPUs returns the CPUs of each worker; a worker with none is not to be pinned.
// Without a choice by the user, each gets one near the NIC: a sender's from the first
// upwards and a collector's from the last downwards, so that the two stay apart on
// one host. They keep off the CPUs that take their queues' interrupts, where the kernel
// does its share of the work on each frame.
func placeOnCPUs(w placement) ([][]int, error) {
	allowed := AllowedCPUs()
	if allowed == nil {
		return make([][]int, len(w.Queues)), nil
	}
	var near []int
	var interrupts map[int]int
	if w.Interface != nil && w.Interface.Bus != "" {
		near, _ = units.ParseList(w.Interface.DeviceFile("local_cpulist")) // without the file, no CPU is near
		if !w.BusyPoll {
			interrupts = w.Interface.InterruptCPUs()
		}
	}
	return w.place(allowed, near, interrupts)
}

// startCPUs is read before any worker is pinned. A mask belongs to a thread, and a worker may run
// on any thread, the first too.
var startCPUs = func() (set unix.CPUSet) {
	_ = unix.SchedGetaffinity(0, &set) // it stays empty
	return set
}()

// AllowedCPUs returns the CPUs on which the process could run when it started, or nil if that is unknown.
func AllowedCPUs() (allowed []int) {
	for cpu := range units.MostListed {
		if startCPUs.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	return allowed
}

// CheckWorkers refuses more queues than make sense where no NIC limits them. Each takes
// several MiB of buffers.
func CheckWorkers(queues []int) error {
	if most := max(64, len(AllowedCPUs())); len(queues) > most {
		return usage.Errorf("%v names %d queues, each with a worker and buffers of its own; "+
			"without a NIC, this host takes at most %d", option.Queues, len(queues), most)
	}
	return nil
}

func (w *placement) place(allowed, near []int, interrupts map[int]int) ([][]int, error) {
	for _, cpu := range w.CPUs {
		if !slices.Contains(allowed, cpu) {
			return nil, usage.Errorf("%v names CPU %d, on which this process may not run; "+
				"`taskset -cp $$` lists those that it may", option.CPUs, cpu)
		}
	}
	cpus := w.CPUs
	if len(cpus) == 0 {
		cpus = w.avoid(w.choose(allowed, near), interrupts)
	}
	if len(cpus) < len(w.Queues) {
		w.Notice(fmt.Sprintf("%d queues share %d CPUs, which caps the rate; use fewer queues or more %v",
			len(w.Queues), len(cpus), option.CPUs))
	}
	placed := make([][]int, len(w.Queues))
	for i := range placed {
		placed[i] = []int{cpus[i%len(cpus)]}
	}
	return placed, nil
}

// avoid reorders the CPUs so that the workers take those first that serve none of their
// interrupts. If those are too few, a worker at least keeps off its own queue's.
func (w *placement) avoid(cpus []int, interrupts map[int]int) []int {
	serves := func(queue, cpu int) bool {
		interrupted, known := interrupts[queue]
		return known && interrupted == cpu
	}
	var quiet, loud []int
	for _, cpu := range cpus {
		if slices.ContainsFunc(w.Queues, func(queue int) bool { return serves(queue, cpu) }) {
			loud = append(loud, cpu)
		} else {
			quiet = append(quiet, cpu)
		}
	}
	cpus = slices.Concat(quiet, loud)
	for i, queue := range w.Queues[:min(len(w.Queues), len(cpus))] {
		if serves(queue, cpus[i]) {
			next := (i + 1) % len(cpus)
			cpus[i], cpus[next] = cpus[next], cpus[i]
		}
	}
	return cpus
}

// choose returns the allowed CPUs of the NIC's node, or all the allowed ones if those
// are too few, in the order in which the workers take them.
func (w *placement) choose(allowed, near []int) []int {
	cpus := slices.DeleteFunc(slices.Clone(near), func(cpu int) bool { return !slices.Contains(allowed, cpu) })
	if len(cpus) < len(w.Queues) {
		for _, cpu := range allowed {
			if !slices.Contains(cpus, cpu) {
				cpus = append(cpus, cpu)
			}
		}
	}
	if w.Collector {
		slices.Reverse(cpus)
		return cpus
	}
	// Queue q goes to CPU q, so that two processes on different queues stay apart.
	first := w.Queues[0] % len(cpus)
	return slices.Concat(cpus[first:], cpus[:first])
}
