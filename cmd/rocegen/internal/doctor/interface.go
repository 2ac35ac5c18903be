package doctor

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/scenario"
)

// examineInterface returns whether the interface has carrier. The faults of one
// that a run might not use at all are only warnings.
func (e *examination) examineInterface(f *node.Forecast, chosen bool) bool {
	for _, c := range []struct {
		name  string
		check func(*node.Forecast) Check
	}{
		{"driver", driver}, {"xdp hook", e.xdpHook}, {"mode", e.mode}, {"queues", e.queues},
		{"interrupts", e.interrupts}, {"carrier", carrier}, {"pause", e.pause},
	} {
		if !chosen && !f.Survey.Up && c.name != "carrier" {
			continue
		}
		result := c.check(f)
		if !chosen && result.Status == Fail {
			result.Status = Warn
		}
		e.note(c.name, result)
	}
	return f.Survey.Carrier
}

// asRoot returns a shell command that runs each part of a chain of commands as root.
func asRoot(commands string) string {
	if before, after, piped := strings.Cut(commands, " | "); piped {
		return before + " | sudo " + after
	}
	return "sudo " + strings.ReplaceAll(commands, " && ", " && sudo ")
}

func driver(f *node.Forecast) Check {
	s := f.Survey
	name := s.Name + " (" + s.Driver + ")"
	engine := s.RoCEEngine()
	switch {
	case !s.Ethernet:
		return verdict(Fail, "%s is not an Ethernet interface; name another with --iface", name).fix("rocegen devices")
	case engine != nil && engine.Certain:
		return verdict(Fail, "%v", engine).fix("%s", asRoot(engine.Off))
	case engine != nil && engine.Off != "":
		return verdict(Warn, "%v", engine).fix("%s", asRoot(engine.Off))
	case engine != nil:
		return verdict(Warn, "%v", engine).fix("rdma link show")
	case s.Reported && !s.Basic && f.Plan.NoAttach != nil:
		return verdict(OK, "%s has XDP, and offers none in its present set-up", name)
	case f.Plan.NoReceive != nil:
		return verdict(OK, "%s is served by the packet backend", name)
	case !s.Reported:
		return verdict(OK, "%s; a kernel before 6.3 does not report XDP support, which --attach finds out", name)
	case s.ZeroCopy:
		return verdict(OK, "%s has native XDP with zero-copy", name)
	case s.Native:
		return verdict(OK, "%s has native XDP, in copy mode only", name)
	}
	return verdict(Warn, "%s has no native XDP, so frames take the slower generic path; another interface may have it",
		name).fix("rocegen devices")
}

func (e *examination) xdpHook(f *node.Forecast) Check {
	i := f.Survey
	switch {
	case i.Program == 0:
		return verdict(OK, "that of %s is free", i.Name)
	case e.options.Backend == scenario.Packet:
		return verdict(OK, "that of %s is held by %s, and the packet backend needs none",
			i.Name, xdp.Occupant(i.Index))
	}
	return verdict(Fail, "that of %s is held by %s, so a run falls back to the slower packet backend; "+
		"stop its owner, or if it has none, detach it", i.Name, xdp.Occupant(i.Index)).
		fix("sudo ip link set %s xdp off", i.Name)
}

// expect returns the mode that a run would get if it may fall back, and what keeps it
// from a better one.
func (e *examination) expect(f *node.Forecast) (datapath.Mode, *xdp.Hindrance) {
	switch {
	case e.options.Backend == scenario.Packet:
		return datapath.ModePacket, nil
	case privileges().Status != OK:
		return datapath.ModePacket, &xdp.Hindrance{Cause: "this process lacks the privileges for XDP"}
	case f.Survey.Program != 0:
		return datapath.ModePacket, &xdp.Hindrance{Cause: "the XDP hook is held"}
	}
	return f.Mode()
}

func (e *examination) mode(f *node.Forecast) Check {
	s := f.Survey
	mode, why := e.expect(f)
	required := e.options.ZeroCopy == scenario.ZeroCopyRequire
	var c Check
	switch {
	case mode == datapath.ModeZeroCopy && !s.Reported:
		return verdict(OK, "a run on %s would get zerocopy mode if its driver has that, and else copy mode", s.Name)
	case why == nil:
		return verdict(OK, "a run on %s would get %s mode", s.Name, mode)
	case required || mode == datapath.ModePacket && e.options.Backend != scenario.Auto:
		c = verdict(Fail, "a run on %s would not start: %s", s.Name, why.Cause)
	case mode == datapath.ModeCopy && f.Plan.CopyOnly:
		return verdict(OK, "a run on %s would get copy mode, as %s has no zero-copy", s.Name, s.Driver)
	default:
		c = verdict(Warn, "a run on %s would get the slower %s mode: %s", s.Name, mode, why.Cause)
	}
	if why.Cure == "" {
		return c.fix("rocegen devices")
	}
	return c.fix("%s", asRoot(why.Cure))
}

func (e *examination) queues(f *node.Forecast) Check {
	s := f.Survey
	mode, _ := e.expect(f)
	if mode == datapath.ModePacket {
		return verdict(OK, "the packet backend hears every queue of %s alike", s.Name)
	}
	others := slices.DeleteFunc(s.HashedQueues(), func(queue int) bool { return slices.Contains(f.Queues, queue) })
	if len(others) == 0 {
		return verdict(OK, "each queue that %s spreads frames over has a worker", s.Name)
	}
	detail := fmt.Sprintf("%d of the %d queues of %s get frames and have no worker, so one goroutine copies those",
		len(others), s.Queues, s.Name)
	if mode == datapath.ModeCopy { // the workers' own frames are copied too
		return verdict(OK, "%s", detail)
	}
	return verdict(Warn, "%s", detail).fix("%s", asRoot(s.SteerTo(f.Queues)))
}

func (e *examination) interrupts(f *node.Forecast) Check {
	if e.options.BusyPoll {
		return verdict(OK, "with busy polling, the workers on %s drive their queues themselves", f.Survey.Name)
	}
	return judgeInterrupts(f, f.Survey.InterruptCPUs())
}

func judgeInterrupts(f *node.Forecast, interrupts map[int]int) Check {
	if len(interrupts) == 0 {
		return verdict(OK, "%s has no interrupt that is known to keep one queue on one CPU", f.Survey.Name)
	}
	for i, queue := range f.Queues {
		if cpu, known := interrupts[queue]; known && slices.Contains(f.CPUs[i], cpu) {
			return verdict(Warn, "the worker of queue %d of %s would share CPU %d with that queue's interrupt",
				queue, f.Survey.Name, cpu).fix("rocegen send --cpus OTHERS, or --busy-poll")
		}
	}
	return verdict(OK, "no worker on %s would share a CPU with its queue's interrupt", f.Survey.Name)
}

func carrier(f *node.Forecast) Check {
	i := f.Survey
	switch {
	case !i.Up:
		return verdict(Fail, "%s is down", i.Name).fix("sudo ip link set %s up", i.Name)
	case !i.Carrier:
		return verdict(Fail, "%s has no carrier; check the cable, and that the port at its other end is up",
			i.Name).fix("sudo ethtool --negotiate %s", i.Name)
	}
	return verdict(OK, "%s is up", i.Name)
}

func (e *examination) pause(f *node.Forecast) Check {
	i := f.Survey
	if pfc := i.PFC(); len(pfc.Lossless) > 0 {
		return judgePFC(i.Name, pfc, e.options.DSCP, e.options.PCP)
	}
	var settings ethtool.Pause
	tool, err := ethtool.NewEthtool()
	if err == nil {
		defer tool.Close()
		settings, err = tool.GetPause(i.Name)
	}
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		return verdict(OK, "%s has no pause settings", i.Name)
	case err != nil:
		return verdict(Skip, "those of %s cannot be read: %v", i.Name, err)
	case settings.RxPause == 0:
		return verdict(Warn, "%s ignores pause frames and reports no priority flow control, "+
			"so a busy collector or switch drops what it cannot take", i.Name).
			fix("sudo ethtool -A %s rx on tx on", i.Name)
	}
	return verdict(OK, "%s heeds pause frames", i.Name)
}

func judgePFC(name string, pfc nic.PFC, dscp, pcp uint8) Check {
	priority := pfc.Priority(dscp, pcp)
	if slices.Contains(pfc.Lossless, priority) {
		return verdict(OK, "the run's frames have priority %d, which priority flow control makes lossless on %s",
			priority, name)
	}
	lossy := verdict(Warn, "the run's frames have priority %d, and priority flow control on %s covers only %v",
		priority, name, pfc.Lossless)
	if len(pfc.ByDSCP) == 0 {
		return lossy.fix("rocegen send --pcp %d", pfc.Lossless[0])
	}
	for _, point := range slices.Sorted(maps.Keys(pfc.ByDSCP)) {
		if slices.Contains(pfc.Lossless, pfc.ByDSCP[point]) {
			return lossy.fix("rocegen send --dscp %d", point)
		}
	}
	return lossy.fix("sudo dcb app add dev %s dscp-prio %d:%d", name, dscp, pfc.Lossless[0])
}

// attached judges an attempt to open the link as a run would.
func attached(name string, info datapath.Info, err error) Check {
	if info.Mode == "" {
		return verdict(Fail, "%v", err).fix("rocegen send --backend packet")
	}
	return verdict(OK, "the %s backend opened on %s, in %s mode", info.Backend, name, info.Mode)
}
