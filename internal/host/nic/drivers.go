package nic

import (
	"cmp"
	"math"

	"github.com/vishvananda/netlink"
)

// Driver is what a driver does and the kernel does not report. It was read in the
// source of Linux 6.1, 6.12 and 7.3; docs/performance.md has them for people. A zero
// field means the cautious default.
type Driver struct {
	// NoReceive says why an AF_XDP socket hears nothing, though attach and bind succeed.
	NoReceive string
	// PlainMTU is the largest link MTU at which a frame fits one buffer of the driver.
	PlainMTU int
	// Jumbo says that it takes XDP above PlainMTU, with a program that accepts fragments.
	Jumbo bool
	// LateJumbo says that it did not before Linux 6.3, from when on the kernel tells.
	// JumboWithout names a private flag without which it did.
	LateJumbo    bool
	JumboWithout string
	// HalvesQueues says that it takes XDP only while it uses at most half of its queues.
	HalvesQueues bool
	// MostCPUs, if not 0, is how many the host may be able to have for it to take XDP.
	MostCPUs int
	// Withdraws says when it reports no XDP features, and refuses a program.
	Withdraws string
	// RefusesMerging says that it takes no XDP while the NIC merges received packets,
	// and RefusesVFs while it has virtual functions.
	RefusesMerging, RefusesVFs bool
	// OtherRefusal is a cause of a failed attach that cannot be seen beforehand, with
	// its cure. IFACE stands for the interface.
	OtherRefusal string

	// NoEarlyZeroCopy says that it had no zero-copy mode before Linux 6.3. From then on
	// the kernel tells.
	NoEarlyZeroCopy bool
	// Granule is the unit to which the NIC rounds a zero-copy receive buffer down.
	Granule int
	// CorruptsChains has the kernels that, in zero-copy mode, corrupt a packet of
	// several buffers when they pass it to the host.
	CorruptsChains Span
	// WithholdsCompletions has those that keep the last sent buffers until more follow.
	WithholdsCompletions Span
	// StrayHeader says that, as a module, it gives the NIC the wrong address for the header that all sent
	// zero-copy frames share. Each boot draws that address anew, and all frames are lost unless it holds zeros.
	StrayHeader bool
	// SecondQueueSet has those that number the zero-copy queues after the ordinary ones.
	SecondQueueSet Span
	// NoBusyPoll has those on which a socket's system calls do not drive its queue.
	NoBusyPoll Span

	// HashesAddressesOnly says that RSS ignores UDP ports unless it is told otherwise.
	HashesAddressesOnly bool
	// RoCEModule is the module whose removal turns the NIC's own RoCE off and keeps the interface.
	// RoCESwitch says that the devlink parameter enable_roce does so.
	RoCEModule string
	RoCESwitch bool
	// TakesAllRoCE says that the NIC's own RoCE is known to take all of UDP 4791.
	TakesAllRoCE bool

	// drops picks the frames that the NIC had no room for from the link's statistics,
	// and dropStatistic names more of them in `ethtool -S`.
	drops         func(*netlink.LinkStatistics) uint64
	dropStatistic string
	// lateMissed says that it counted them in rx_dropped, until some update of the kernels before 6.12.
	lateMissed bool
}

const (
	threeKiBMTU = 3046 // what a buffer of 3,072 bytes holds, beside two VLAN tags
	pageMTU     = 3498 // what a page holds, beside the headroom and the kernel's own data
	kernelUnit  = 128  // the kernel itself rounds a buffer down to this
)

var (
	before73 = Span{Until: Version{7, 3}}
	since73  = Span{From: Version{7, 3}, Until: Version{Major: math.MaxInt}}
)

func missed(s *netlink.LinkStatistics) uint64     { return s.RxMissedErrors }
func overflowed(s *netlink.LinkStatistics) uint64 { return s.RxFifoErrors } // includes the missed

// discarded also has the frames for which the host has no protocol.
func discarded(s *netlink.LinkStatistics) uint64 { return s.RxDropped + s.RxMissedErrors }

// dropsOn returns how many frames the NIC had no room for.
func (d *Driver) dropsOn(linux Version, s *netlink.LinkStatistics) uint64 {
	if d.lateMissed && linux.Before(Version{6, 12}) {
		return discarded(s)
	}
	return d.drops(s)
}

var drivers = map[string]Driver{
	"igb": {NoEarlyZeroCopy: true, HashesAddressesOnly: true, drops: overflowed},
	"igc": {PlainMTU: 1500, HashesAddressesOnly: true, drops: overflowed},
	"ixgbe": {
		RefusesMerging: true, RefusesVFs: true, HashesAddressesOnly: true, NoBusyPoll: since73, MostCPUs: 128,
		OtherRefusal:  "it takes none while DCB is on: run `dcb pfc set dev IFACE prio-pfc all:off`",
		dropStatistic: "rx_no_dma_resources",
	},
	"ixgbevf": {NoReceive: "its driver runs XDP programs, but cannot redirect a frame to a socket"},
	"i40e": {
		Jumbo: true, LateJumbo: true, Granule: kernelUnit, CorruptsChains: before73, NoBusyPoll: since73,
		lateMissed: true,
	},
	"ice": {
		Jumbo: true, LateJumbo: true, Granule: kernelUnit, CorruptsChains: before73, RoCESwitch: true, drops: discarded,
		WithholdsCompletions: Span{From: Version{5, 18}, Until: Version{6, 0}},
	},
	"mlx5_core": {
		PlainMTU: pageMTU, Jumbo: true, RefusesMerging: true, Granule: kernelUnit, LateJumbo: true,
		JumboWithout: "rx_striding_rq", Withdraws: "in its present set-up", RoCEModule: "mlx5_ib", TakesAllRoCE: true,
		SecondQueueSet: Span{Until: Version{6, 1}}, lateMissed: true,
	},
	"bnxt_en": {
		PlainMTU: pageMTU, Jumbo: true, NoEarlyZeroCopy: true, RoCEModule: "bnxt_re",
		OtherRefusal: "it needs a spare TX ring for each queue: take fewer with `ethtool -L IFACE combined N`",
	},
	"ena": {
		PlainMTU: pageMTU, NoEarlyZeroCopy: true, HalvesQueues: true, Withdraws: "in its present set-up",
		drops: discarded,
	},
	"gve": {Jumbo: true, NoEarlyZeroCopy: true, Withdraws: "in this machine type's queue format"},
	"virtio_net": {
		PlainMTU: pageMTU, Jumbo: true, LateJumbo: true, NoEarlyZeroCopy: true, Granule: kernelUnit, StrayHeader: true,
	},
	"veth": {PlainMTU: pageMTU, Jumbo: true, NoEarlyZeroCopy: true},
	"hv_netvsc": {
		NoReceive: "its driver hands the program to a virtual function, whose frames reach no socket of its own",
	},
	"bonding": {NoReceive: "a bond runs the program on its members, whose frames reach no socket of its own"},
}

// Quirks returns what is known of the interface's driver.
func (i *Interface) Quirks() Driver {
	d, known := drivers[i.Driver]
	d.Jumbo = d.Jumbo || !known // only an attach can tell
	d.PlainMTU = cmp.Or(d.PlainMTU, threeKiBMTU)
	d.Granule = cmp.Or(d.Granule, 1024)
	if d.drops == nil {
		d.drops = missed
	}
	return d
}

// TakesJumbo reports whether the driver is expected to take XDP above its PlainMTU.
func (s *Survey) TakesJumbo() bool {
	quirks := s.Quirks()
	switch {
	case !quirks.LateJumbo:
		return quirks.Jumbo
	case s.Reported:
		return s.Fragments
	}
	on, has := s.PrivateFlags[quirks.JumboWithout]
	return has && !on
}
