// Package plan owns the policy of AF_XDP: from a survey of an interface, it says which
// mode works there, with which buffers, and why a better one does not. It does no I/O.
// A run follows its answer, and doctor and devices show it.
package plan

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/link/xsk"
)

// Wish is what a run asks for.
type Wish struct {
	// Ports is the number of queues that get a worker.
	Ports int
	// RxBuffers is the least number of receive buffers of a port, a power of two.
	RxBuffers int
	// LargestFrame is the length of the longest frame to send or receive.
	LargestFrame int
	// SingleBuffer says that the backend cannot chain buffers.
	SingleBuffer bool
}

// Hindrance is why something does not work, and the command that cures it, if one does.
type Hindrance struct{ Cause, Cure string }

func (h *Hindrance) Error() string {
	if h.Cure == "" {
		return h.Cause
	}
	return fmt.Sprintf("%s: run `%s`", h.Cause, h.Cure)
}

// Plan is how AF_XDP would run.
type Plan struct {
	// Deaf, if set, says why AF_XDP must not be tried: it would open and hear nothing.
	Deaf *Hindrance
	// NoAttach, if set, says why the driver is expected to refuse the program.
	NoAttach *Hindrance
	// NoZeroCopy, if set, says why zero-copy mode must not be tried.
	NoZeroCopy *Hindrance
	// CopyOnly says that the driver has no zero-copy mode at all, so no setting helps.
	CopyOnly bool

	// Fragments says that the program has to accept frames that span buffers.
	Fragments bool
	// Copy and ZeroCopy are a port's buffers in each mode.
	Copy, ZeroCopy xsk.Layout
	// SpillBytes is the size of the one ring that takes the frames of all the queues
	// that have no port. If it is 0, each of those gets a socket with the layout Listener.
	SpillBytes int
	Listener   xsk.Layout

	survey *nic.Survey
	ports  int
}

// The program needs helpers of this release to accept fragments and to copy a frame.
var helpersSince = nic.Version{Major: 5, Minor: 18}

// For makes the plan.
func For(s *nic.Survey, w Wish) *Plan {
	hasHelpers := s.Reported || !s.Linux.Before(helpersSince) // a kernel that reports has them backported
	p := &Plan{
		Deaf:      deafness(s),
		NoAttach:  attachRefusal(s, hasHelpers),
		Fragments: hasHelpers && s.MTU > s.Quirks().PlainMTU,
		Copy:      xsk.LayoutFor(w.LargestFrame, w.RxBuffers),
		survey:    s,
		ports:     w.Ports,
	}
	p.planZeroCopy(w)
	if hasHelpers {
		const mostShares, mostBytes = 4, 64 << 20
		p.SpillBytes = min(mostBytes, powerOfTwo(min(w.Ports, mostShares)*w.RxBuffers*p.Copy.Chunk))
	} else {
		p.planListeners()
	}
	return p
}

func powerOfTwo(atLeast int) int { return 1 << bits.Len(uint(max(1, atLeast)-1)) }

func deafness(s *nic.Survey) *Hindrance {
	cause := s.Quirks().Deaf
	if cause == "" && s.Basic && !s.Native {
		cause = "its driver runs XDP programs, but cannot redirect a frame to a socket"
	}
	if cause == "" {
		return nil
	}
	cause = fmt.Sprintf("AF_XDP hears nothing on %s, as %s", s.Name, cause)
	if len(s.Members) > 0 {
		cause += fmt.Sprintf("; for AF_XDP, give Link.Interface the member on which the replies arrive (%s)",
			strings.Join(s.Members, " or "))
	}
	return &Hindrance{Cause: cause}
}

func attachRefusal(s *nic.Survey, hasFragments bool) *Hindrance {
	quirks := s.Quirks()
	refusal := func(when, cure string) *Hindrance {
		return &Hindrance{Cause: fmt.Sprintf("%s takes no XDP program %s", s.Driver, when), Cure: cure}
	}
	switch {
	case s.Reported && !s.Basic: // the kernel's generic path takes any
	case quirks.RefusesMerging && len(s.Merging) > 0:
		return refusal("while "+strings.Join(s.Merging, " or ")+" is on",
			fmt.Sprintf("ethtool -K %s %s off", s.Name, strings.Join(s.Merging, " off ")))
	case quirks.RefusesVFs && s.VFs > 0:
		return refusal("while it has virtual functions", "echo 0 | tee /sys/class/net/"+s.Name+"/device/sriov_numvfs")
	case s.MTU > quirks.PlainMTU && (!quirks.Jumbo || !hasFragments):
		return refusal(fmt.Sprintf("at a link MTU of %d, which is above %d", s.MTU, quirks.PlainMTU),
			lowerMTU(s, quirks.PlainMTU))
	}
	return nil
}

func lowerMTU(s *nic.Survey, mtu int) string {
	return fmt.Sprintf("ip link set %s mtu %d", s.Name, mtu)
}

// planZeroCopy sizes the buffers by the link's MTU and not by our own frames, because in
// zero-copy mode the NIC puts all of the host's packets on that queue into them too.
func (p *Plan) planZeroCopy(w Wish) {
	const linkHeaders = 14 + 2*4 + 4 // with two VLAN tags and the frame check sequence
	s := p.survey
	quirks := s.Quirks()
	largestMTU := func(chunk int) int {
		return min(quirks.PlainMTU, (chunk-xsk.Headroom)/quirks.Granule*quirks.Granule-linkHeaders)
	}
	// A fill ring that cannot fill the NIC's ring leaves the driver asking for wake-ups.
	p.ZeroCopy = xsk.LayoutFor(w.LargestFrame, max(w.RxBuffers, powerOfTwo(2*s.RxRing)))
	if s.MTU > largestMTU(p.ZeroCopy.Chunk) {
		p.ZeroCopy.Chunk = xsk.PageChunk
	}
	most := largestMTU(xsk.PageChunk)
	p.ZeroCopy.Chained = s.MTU > most
	if quirks.SecondQueueSet.Has(s.Linux) && !s.Reported {
		p.ZeroCopy.FirstQueue = s.Queues
	}

	refuse := func(cure, format string, args ...any) {
		p.NoZeroCopy = &Hindrance{Cause: fmt.Sprintf(format, args...), Cure: cure}
	}
	p.CopyOnly = !s.ZeroCopy && (s.Reported || quirks.NoEarlyZeroCopy)
	switch {
	case p.CopyOnly:
		refuse("", "its driver, %s, has none; `rocegen devices` shows which interfaces offer it", s.Driver)
	case quirks.WithholdsCompletions.Has(s.Linux):
		refuse("", "on %v, %s keeps sent buffers back, which would stall a run; %v does not",
			s.Linux, s.Driver, quirks.WithholdsCompletions.Until)
	case !p.ZeroCopy.Chained:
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
	p.Listener = p.Copy
	p.Listener.ReceiveOnly = true
	for p.Listener.RxBuffers > leastBuffers && (p.survey.Queues-p.ports)*p.Listener.Bytes() > budget {
		p.Listener.RxBuffers /= 2
	}
}

// Mode returns the mode that a run is expected to get with the backend auto, and what
// keeps it from a better one. Before Linux 6.3 it can only hope for zero-copy.
func (p *Plan) Mode(choice xsk.ZeroCopy) (datapath.Mode, *Hindrance) {
	switch {
	case p.Deaf != nil:
		return datapath.ModePacket, p.Deaf
	case p.NoAttach != nil:
		return datapath.ModePacket, p.NoAttach
	case choice == xsk.ZeroCopyOff:
		return datapath.ModeCopy, nil
	case p.NoZeroCopy != nil:
		return datapath.ModeCopy, p.NoZeroCopy
	}
	return datapath.ModeZeroCopy, nil
}

// LockedBytes returns how much memory all the sockets lock in a mode.
func (p *Plan) LockedBytes(mode datapath.Mode) int {
	port := p.Copy
	listeners := p.survey.Queues - p.ports
	if mode == datapath.ModeZeroCopy {
		port = p.ZeroCopy
	}
	if port.FirstQueue > 0 {
		listeners = p.survey.Queues
	}
	return p.ports*port.Bytes() + listeners*p.Listener.Bytes()
}

// ExplainAttach returns the likely cause of an attach that the driver has refused.
func (p *Plan) ExplainAttach() string {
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
