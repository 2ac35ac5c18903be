package drive

import (
	"os"
	"regexp"
	"runtime"
	"strings"

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/bench/internal/ingest"
	"github.com/rocegen/rocegen/internal/release"
	"github.com/rocegen/rocegen/internal/station"
)

// Each driver has its own names for the pause frames that it has received.
var (
	pauseName    = regexp.MustCompile(`pause|xoff|pfc`)
	receivedName = regexp.MustCompile(`(^|[._])rx([._]|$)`)
	notFrames    = regexp.MustCompile(`duration|transition|storm|xon|_us$`)
	cpuModel     = regexp.MustCompile(`(?m)^model name\s*: (.*)$`)
)

// pauseFrames returns a number that rises when the interface is asked to pause.
// It stays 0 if the driver does not count that.
func pauseFrames(iface string) uint64 {
	statistics, _ := ethtool.Stats(iface)
	return countPauses(statistics)
}

func countPauses(statistics map[string]uint64) (sum uint64) {
	for name, n := range statistics {
		name = strings.ToLower(name)
		if pauseName.MatchString(name) && receivedName.MatchString(name) && !notFrames.MatchString(name) {
			sum += n
		}
	}
	return sum
}

// Setup describes this host and its link. What cannot be found out stays empty.
func Setup(s *station.Station) ingest.Setup {
	wire := s.Path.Wire
	setup := ingest.Setup{
		Go:        runtime.Version(),
		CPU:       runtime.GOARCH,
		CPUs:      runtime.NumCPU(),
		Interface: wire.Name,
		Driver:    wire.Driver,
		LinkGbps:  float64(wire.Speed) / 1e9,
		Backend:   s.Info.Backend,
		Mode:      string(s.Info.Mode),
		Queues:    len(s.Workers),
		MTU:       int(s.Options.MTU),
	}
	setup.Rocegen, _ = release.Identify()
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
