package nic

import (
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// XDPSupport is what a driver tells the kernel that it can do.
type XDPSupport struct {
	// Native says that the driver itself runs programs that redirect.
	Native   bool
	ZeroCopy bool
}

// XDPSupport asks the netdev family of generic netlink, which came with Linux 6.3.
func (i *Interface) XDPSupport() (support XDPSupport, known bool) {
	const (
		commandGet        = 1
		familyVersion     = 1
		attributeIndex    = 1
		attributeFeatures = 3
		redirect          = 1 << 1
		zeroCopy          = 1 << 3
	)
	family, err := netlink.GenlFamilyGet("netdev")
	if err != nil {
		return support, false
	}
	request := nl.NewNetlinkRequest(int(family.ID), 0)
	index := nl.NewRtAttr(attributeIndex, nl.Uint32Attr(uint32(i.Index)))
	request.AddRawData(append([]byte{commandGet, familyVersion, 0, 0}, index.Serialize()...))
	answers, err := request.Execute(unix.NETLINK_GENERIC, 0)
	if err != nil || len(answers) == 0 || len(answers[0]) < nl.SizeofGenlmsg {
		return support, false
	}
	attributes, _ := nl.ParseRouteAttr(answers[0][nl.SizeofGenlmsg:])
	for _, a := range attributes {
		if a.Attr.Type == attributeFeatures && len(a.Value) == 8 {
			features := nl.NativeEndian().Uint64(a.Value)
			return XDPSupport{Native: features&redirect != 0, ZeroCopy: features&zeroCopy != 0}, true
		}
	}
	return support, false
}
