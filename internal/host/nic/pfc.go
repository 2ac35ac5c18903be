package nic

import (
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// PFC is an interface's priority flow control.
type PFC struct {
	// Lossless lists the priorities that heed pause frames.
	Lossless []uint8
	// ByDSCP gives the priority of each code point. If it is empty, the NIC goes by the
	// VLAN tag.
	ByDSCP map[uint8]uint8
}

// The numbers of linux/dcbnl.h.
const (
	dcbGetIEEE      = 21
	dcbName         = 1
	dcbIEEE         = 13
	dcbPFC          = 2
	dcbApplications = 3
	dcbSelectorDSCP = 5
	dcbHeaderLen    = 4
)

// PFC asks the driver. One that has no data center bridging has no lossless priority.
func (i *Interface) PFC() PFC {
	request := nl.NewNetlinkRequest(unix.RTM_GETDCB, 0)
	name := nl.NewRtAttr(dcbName, nl.ZeroTerminated(i.Name))
	request.AddRawData(append([]byte{unix.AF_UNSPEC, dcbGetIEEE, 0, 0}, name.Serialize()...))
	answers, err := request.Execute(unix.NETLINK_ROUTE, 0)
	if err != nil || len(answers) == 0 || len(answers[0]) < dcbHeaderLen {
		return PFC{}
	}
	return parsePFC(attribute(answers[0][dcbHeaderLen:], dcbIEEE))
}

func parsePFC(ieee []byte) PFC {
	p := PFC{ByDSCP: map[uint8]uint8{}}
	if settings := attribute(ieee, dcbPFC); len(settings) > 1 { // struct ieee_pfc
		for priority := range uint8(8) {
			if settings[1]&(1<<priority) != 0 {
				p.Lossless = append(p.Lossless, priority)
			}
		}
	}
	for _, a := range attributes(attribute(ieee, dcbApplications)) {
		if len(a.Value) == 4 && a.Value[0] == dcbSelectorDSCP { // struct dcb_app
			p.ByDSCP[uint8(nl.NativeEndian().Uint16(a.Value[2:]))] = a.Value[1]
		}
	}
	return p
}

// Priority returns the priority of frames with these header fields.
func (p PFC) Priority(dscp, pcp uint8) uint8 {
	if len(p.ByDSCP) > 0 {
		return p.ByDSCP[dscp]
	}
	return pcp
}
