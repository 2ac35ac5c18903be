package xdp

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
)

// needs is what a run asks for.
type needs struct {
	// Ports is the number of queues that get a worker.
	Ports int
	// RxBuffers is the least number of receive buffers of a port, a power of two.
	RxBuffers int
	// LargestFrame is the length of the longest frame to send or receive.
	LargestFrame int
	// SingleBuffer says that the backend cannot chain buffers.
	SingleBuffer bool
	// OnlyZeroCopy says that the run would rather fail than copy.
	OnlyZeroCopy bool
}

// Hindrance is why something does not work, and the command that cures it, if one does.
type Hindrance struct {
	Cause, Cure string
	// Members, if the interface is a bond or the like, are the interfaces to open in its place.
	Members []string
}

func (h *Hindrance) Error() string {
	if h.Cure == "" {
		return h.Cause
	}
	return fmt.Sprintf("%s: run `%s`", h.Cause, h.Cure)
}

// Plan is how AF_XDP would run on an interface: in which mode, with which buffers, and why not in
// a better one. Open follows it.
type Plan struct {
	// NoReceive, if set, says why AF_XDP must not be tried: it would open and hear nothing.
	NoReceive *Hindrance
	// NoAttach, if set, says why the driver is expected to refuse the program.
	NoAttach *Hindrance
	// NoZeroCopy, if set, says why zero-copy mode must not be tried.
	NoZeroCopy *Hindrance
	// CopyOnly says that the driver has no zero-copy mode at all, so no setting helps.
	CopyOnly bool

	// fragments says that the program has to accept frames that span buffers.
	fragments bool
	// copyMode and zeroCopy are a port's buffers in each mode.
	copyMode, zeroCopy umemLayout
	// spillBytes is the size of the one ring that takes the frames of all the queues
	// that have no port. If it is 0, each of those gets a socket with the layout listener.
	spillBytes int
	listener   umemLayout

	survey *nic.Survey
	ports  int
}

// The program needs helpers of this release to accept fragments and to copy a frame.
var helpersSince = nic.Version{Major: 5, Minor: 18}

// newPlan does no I/O, so that tests can try it on models of drivers.
func newPlan(s *nic.Survey, w needs) *Plan {
	hasHelpers := s.Reported || !s.Linux.Before(helpersSince) // a kernel that reports has them backported
	p := &Plan{
		NoReceive: receiveObstacle(s),
		NoAttach:  attachRefusal(s, hasHelpers),
		fragments: hasHelpers && s.MTU > s.Quirks().PlainMTU,
		copyMode:  layoutFor(w.LargestFrame, w.RxBuffers),
		survey:    s,
		ports:     w.Ports,
	}
	p.planZeroCopy(w)
	if hasHelpers {
		const mostShares, mostBytes = 4, 64 << 20
		p.spillBytes = min(mostBytes, powerOfTwo(min(w.Ports, mostShares)*w.RxBuffers*p.copyMode.Chunk))
	} else {
		p.planListeners()
	}
	return p
}

func powerOfTwo(atLeast int) int { return 1 << bits.Len(uint(max(1, atLeast)-1)) }

func receiveObstacle(s *nic.Survey) *Hindrance {
	cause := s.Quirks().NoReceive
	if cause == "" && s.Basic && !s.Native {
		cause = "its driver runs XDP programs, but cannot redirect a frame to a socket"
	}
	if cause == "" {
		return nil
	}
	cause = fmt.Sprintf("AF_XDP hears nothing on %s, as %s", s.Name, cause)
	return &Hindrance{Cause: cause, Members: s.Members}
}

func attachRefusal(s *nic.Survey, hasFragments bool) *Hindrance {
	quirks := s.Quirks()
	refusal := func(when, cure string) *Hindrance {
		return &Hindrance{Cause: fmt.Sprintf("%s takes no XDP program %s", s.Driver, when), Cure: cure}
	}
	// A driver that has the hook is asked even while it reports no XDP features.
	switch {
	case quirks.MostCPUs > 0 && s.CPUs > quirks.MostCPUs:
		return refusal(fmt.Sprintf("on a host that can have more than %d CPUs", quirks.MostCPUs), "")
	case quirks.RefusesMerging && len(s.Merging) > 0:
		return refusal("while "+strings.Join(s.Merging, " or ")+" is on",
			fmt.Sprintf("ethtool -K %s %s off", s.Name, strings.Join(s.Merging, " off ")))
	case quirks.RefusesVFs && s.VFs > 0:
		return refusal("while it has virtual functions", "echo 0 | tee /sys/class/net/"+s.Name+"/device/sriov_numvfs")
	case quirks.HalvesQueues && s.MostQueues > 0 && 2*s.Queues > s.MostQueues:
		return refusal("while it uses more than half of its queues",
			fmt.Sprintf("ethtool -L %s combined %d", s.Name, max(1, s.MostQueues/2)))
	case s.MTU > quirks.PlainMTU && (s.Basic || !s.Reported || quirks.Withdraws != "") &&
		(!hasFragments || !s.TakesJumbo()):
		return refusal(fmt.Sprintf("at a link MTU of %d, which is above %d", s.MTU, quirks.PlainMTU),
			lowerMTU(s, quirks.PlainMTU))
	case s.Reported && !s.Basic && quirks.Withdraws != "":
		return refusal(quirks.Withdraws, "")
	}
	return nil // also if the driver has no hook, as the kernel's generic path takes any program
}

func lowerMTU(s *nic.Survey, mtu int) string {
	return fmt.Sprintf("ip link set %s mtu %d", s.Name, mtu)
}

// planZeroCopy sizes the buffers by the link's MTU and not by our own frames, because in
// zero-copy mode the NIC puts all of the host's packets on that queue into them too.
func (p *Plan) planZeroCopy(w needs) {
	const linkHeaders = 14 + 2*4 + 4 // with two VLAN tags and the frame check sequence
	s := p.survey
	quirks := s.Quirks()
	largestMTU := func(chunk int) int {
		return min(quirks.PlainMTU, (chunk-headroom)/quirks.Granule*quirks.Granule-linkHeaders)
	}
	// A fill ring that cannot fill the NIC's ring leaves the driver asking for wake-ups.
	p.zeroCopy = layoutFor(w.LargestFrame, max(w.RxBuffers, powerOfTwo(2*s.RxRing)))
	if s.MTU > largestMTU(p.zeroCopy.Chunk) {
		p.zeroCopy.Chunk = pageChunk
	}
	most := largestMTU(pageChunk)
	p.zeroCopy.Chained = s.MTU > most
	if quirks.SecondQueueSet.Has(s.Linux) && !s.Reported {
		p.zeroCopy.FirstQueue = s.Queues
	}

	refuse := func(cure, format string, args ...any) {
		p.NoZeroCopy = &Hindrance{Cause: fmt.Sprintf(format, args...), Cure: cure}
	}
	withdrawn := s.Reported && !s.Basic && p.NoAttach != nil
	p.CopyOnly = !withdrawn && !s.ZeroCopy && (s.Reported || quirks.NoEarlyZeroCopy)
	switch {
	case withdrawn:
		p.NoZeroCopy = p.NoAttach
	case p.CopyOnly:
		refuse("", "its driver, %s, has none", s.Driver)
	case quirks.WithholdsCompletions.Has(s.Linux):
		refuse("", "on %v, %s keeps sent buffers back, which would stall a run; %v does not",
			s.Linux, s.Driver, quirks.WithholdsCompletions.Until)
	case quirks.StrayHeader && s.Module && !w.OnlyZeroCopy:
		refuse("", "after some boots, the module %s loses every frame that it sends in zero-copy mode; "+
			"require that mode to try it", s.Driver)
	case !p.zeroCopy.Chained:
	case !s.Chains || w.SingleBuffer:
		refuse(lowerMTU(s, most), "with %s each frame has to fit one buffer, which holds a link MTU of %d and not %d",
			s.Driver, most, s.MTU)
	case quirks.CorruptsChains.Has(s.Linux):
		refuse(lowerMTU(s, most), "before %v, %s may corrupt the host's own packets above a link MTU of %d",
			quirks.CorruptsChains.Until, s.Driver, most)
	}
}

// planListeners shares a bounded amount of locked memory among the queues that have no port.
func (p *Plan) planListeners() {
	const budget, leastBuffers = 64 << 20, 512 // twice a batch, so a ring is never all lent out
	p.listener = p.copyMode
	p.listener.ReceiveOnly = true
	for p.listener.RxBuffers > leastBuffers && (p.survey.Queues-p.ports)*p.listener.Bytes() > budget {
		p.listener.RxBuffers /= 2
	}
}

// Mode returns the mode that Open is expected to get, or ModePacket if it is expected to fail, and what
// keeps it from a better one. Before Linux 6.3 it can only hope for zero-copy.
func (p *Plan) Mode(choice ZeroCopy) (datapath.Mode, *Hindrance) {
	switch {
	case p.NoReceive != nil:
		return datapath.ModePacket, p.NoReceive
	case p.NoAttach != nil:
		return datapath.ModePacket, p.NoAttach
	case choice == ZeroCopyOff:
		return datapath.ModeCopy, nil
	case p.NoZeroCopy != nil:
		return datapath.ModeCopy, p.NoZeroCopy
	}
	return datapath.ModeZeroCopy, nil
}

// LockedBytes returns how much memory all the sockets lock in a mode.
func (p *Plan) LockedBytes(mode datapath.Mode) int {
	port := p.copyMode
	listeners := p.survey.Queues - p.ports
	if mode == datapath.ModeZeroCopy {
		port = p.zeroCopy
	}
	if port.FirstQueue > 0 {
		listeners = p.survey.Queues
	}
	return p.ports*port.Bytes() + listeners*p.listener.Bytes()
}

// explainAttach returns the likely cause of an attach that the driver has refused.
func (p *Plan) explainAttach() string {
	s := p.survey
	quirks := s.Quirks()
	switch {
	case p.NoAttach != nil:
		return p.NoAttach.Error()
	case s.MTU > quirks.PlainMTU:
		return fmt.Sprintf("%s may not take XDP at MTU %d: run `%s`", s.Driver, s.MTU, lowerMTU(s, quirks.PlainMTU))
	case quirks.OtherRefusal != "":
		return strings.ReplaceAll(quirks.OtherRefusal, "IFACE", s.Name)
	}
	return "`dmesg` may have the reason of " + s.Driver
}

// Verify returns the error that loading the XDP program would give, and attaches nothing. The zero Plan
// tries the program without the ring for other queues.
func (p *Plan) Verify() error {
	program, err := loadProgram(programConfig{
		Queues: 1, Ports: 1, Yield: true, PassRequests: true, SpillBytes: p.spillBytes, Fragments: p.fragments,
	})
	if err == nil {
		program.discard()
	}
	return err
}
