package capturetest

import "slices"

// Tunnelled returns an untagged Ethernet frame of IPv4 in every tunnel that package capture takes off.
// A key is the tunnel's name, and after a space what sets this form apart.
func Tunnelled(frame []byte) map[string][]byte {
	const gre, udp, routing = 47, 17, 43
	ip := frame[14:]
	ipv4 := func(protocol byte, parts ...[]byte) []byte {
		payload := slices.Concat(parts...)
		header := be.AppendUint16([]byte{8, 0, 0x45, 0}, uint16(20+len(payload)))
		header = append(header, 0, 0, 0, 0, 64, protocol, 0, 0, 192, 0, 2, 10, 192, 0, 2, 11)
		return slices.Concat(frame[:12], header, payload)
	}
	segment := append([]byte{0x20, 0x01, 0x0d, 0xb8}, make([]byte, 12)...)
	ipv6 := func(protocol byte, parts ...[]byte) []byte {
		payload := slices.Concat(parts...)
		header := be.AppendUint16([]byte{0x86, 0xdd, 0x60, 0, 0, 0}, uint16(len(payload)))
		return slices.Concat(frame[:12], header, []byte{protocol, 64}, segment, segment, payload)
	}
	datagram := func(port uint16, header string, payload []byte) []byte {
		b := be.AppendUint16(be.AppendUint16([]byte{0xc0, 0}, port), uint16(8+len(header)+len(payload)))
		return slices.Concat(b, []byte{0, 0}, []byte(header), payload)
	}
	vxlan := datagram(4789, "\x08\x00\x00\x00\x00\x00\x05\x00", frame)
	const label = "\x00\x0c\x81\x40"
	option := "\xff\xff\x01\x11" + string(make([]byte, 68))
	erspan3 := []byte{0x10, 0, 0x22, 0xeb, 0, 0, 0, 1, 0x20, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0}
	return map[string][]byte{
		"gre":              ipv4(gre, []byte{0, 0, 8, 0}, ip),
		"gre keyed bridge": ipv6(gre, []byte{0x20, 0, 0x65, 0x58, 0, 0, 0, 9}, frame),
		"erspan1":          ipv4(gre, []byte{0, 0, 0x88, 0xbe}, frame),
		"erspan2":          ipv4(gre, []byte{0x10, 0, 0x88, 0xbe, 0, 0, 0, 1, 0x10, 0, 0, 1, 0, 0, 0, 0}, frame),
		"erspan3":          ipv4(gre, erspan3, []byte{0}, frame),
		"erspan3 platform": ipv4(gre, erspan3, []byte{1, 0x0c, 0, 0, 0, 0, 0, 0, 0}, frame),
		"vxlan":            ipv4(udp, vxlan),
		"vxlan over IPv6":  ipv6(udp, vxlan),
		"srv6":             ipv6(routing, []byte{4, 2, 4, 0, 0, 0, 0, 0}, segment, ip),
		"srv6 bridge":      ipv6(routing, []byte{143, 2, 4, 0, 0, 0, 0, 0}, segment, frame),
		"ip bridge":        ipv4(97, []byte{0x30, 0}, frame),
		"ip,mpls":          ipv4(137, []byte(label), ip),
		"gre,mpls":         ipv4(gre, []byte("\x00\x00\x88\x47"+label), ip),
		"udp,mpls":         ipv4(udp, datagram(6635, label, ip)),
		"vxlan-gpe":        ipv4(udp, datagram(4790, "\x0c\x00\x00\x01\x00\x00\x05\x00", ip)),
		"geneve":           ipv6(udp, datagram(6081, "\x12\x00\x65\x58\x00\x00\x05\x00"+option, frame)),
		"tzsp":             ipv4(udp, datagram(37008, "\x01\x00\x00\x01\x00\x0a\x01\x07\x01", frame)),
		"ip":               ipv6(4, ip),
	}
}
