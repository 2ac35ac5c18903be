package search

import (
	"os"
	"regexp"
	"runtime"
	"strings"

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/result"
)

// Each driver has its own names for the pause frames that it has received.
var (
	pauseName    = regexp.MustCompile(`pause|xoff|pfc`)
	receivedName = regexp.MustCompile(`(^|[._])rx([._]|$)`)
	notFrames    = regexp.MustCompile(`duration|transition|storm|xon|_us$`)
	priorityName = regexp.MustCompile(`(?:pri|prio|priority|pb|tc|pfc)_?([0-7])(?:[._]|$)`)
	cpuModel     = regexp.MustCompile(`(?m)^model name\s*: (.*)$`)
)

// watchPauses returns a function that tells how often the node's frames have since
// been asked to pause. That stays 0 if the driver does not count it.
func watchPauses(s *node.Node) (since func() uint64) {
	name := s.Path.Wire.Name
	priority := s.Path.Wire.PFC().Priority(s.Options.DSCP, s.Options.PCP)
	before, _ := ethtool.Stats(name)
	return func() uint64 {
		after, _ := ethtool.Stats(name)
		return countPauses(before, after, priority)
	}
}

// countPauses returns the pause frames for one priority between two readings. A port pauses
// by priority or as a whole, so where a priority's counter rose, the others are only totals.
func countPauses(before, after map[string]uint64, priority uint8) uint64 {
	var whole, byPriority, ours uint64
	for name, n := range after {
		rose := rise(before[name], n)
		name = strings.ToLower(name)
		if !pauseName.MatchString(name) || !receivedName.MatchString(name) || notFrames.MatchString(name) {
			continue
		}
		named := priorityName.FindStringSubmatch(name)
		if named == nil {
			whole += rose
			continue
		}
		byPriority += rose
		if named[1][0]-'0' == priority {
			ours += rose
		}
	}
	if byPriority > 0 {
		return ours
	}
	return whole
}

// setupOf describes this host and its link. What cannot be found out stays empty.
func setupOf(s *node.Node) Setup {
	wire := s.Path.Wire
	setup := Setup{
		Go:        runtime.Version(),
		CPU:       runtime.GOARCH,
		CPUs:      runtime.NumCPU(),
		Interface: wire.Name,
		Driver:    wire.Driver,
		LinkGbps:  float64(wire.Speed) / 1e9,
		Backend:   s.Info.Backend,
		Mode:      string(s.Info.Mode),
		Queues:    len(s.Workers),
		MTU:       int(s.MTU),
	}
	setup.Rocegen, _ = result.Release()
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		setup.Host = unix.ByteSliceToString(name.Nodename[:])
		setup.Kernel = unix.ByteSliceToString(name.Release[:])
	}
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	if model := cpuModel.FindSubmatch(cpus); model != nil {
		setup.CPU = string(model[1])
	}
	if vendor := wire.DeviceFile("vendor"); vendor != "" {
		setup.NIC = "PCI " + vendor + ":" + wire.DeviceFile("device") + " at " + wire.Bus
	}
	return setup
}
