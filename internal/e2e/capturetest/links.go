package capturetest

import (
	"bytes"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"
)

// Zstd compresses a file.
func Zstd(file []byte) []byte {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)) // the option is valid
	return w.EncodeAll(file, nil)
}

// Tagged returns an untagged Ethernet frame of IP behind each tag and label that package capture takes off.
func Tagged(f []byte) map[string][]byte {
	macs, typed, ip := f[:12], f[12:], f[14:]
	behind := func(header string, parts ...[]byte) []byte {
		return slices.Concat(macs, []byte(header), slices.Concat(parts...))
	}
	const label, lastLabel = "\x00\x06\x40\x40", "\x00\x0c\x81\x40"
	session := be.AppendUint16([]byte{0x11, 0, 0, 7}, uint16(2+len(ip)))
	return map[string][]byte{
		"mpls":                   behind("\x88\x47"+label+lastLabel, ip),
		"mpls in a VLAN":         behind("\x81\x00\x00\x05\x88\x48"+lastLabel, ip),
		"mpls pseudowire":        behind("\x88\x47\x00\x0c\x91\x40\x00\x00\x00\x00", f),
		"pppoe":                  behind("\x88\x64", session, []byte{0, pppProtocol(f)}, ip),
		"pbb":                    behind("\x88\xe7\x00\x00\x00\x09", f),
		"nsh":                    behind("\x89\x4f\x0f\xc2\x02\x03\x00\x00\x01\xff", f),
		"VN-Tag":                 behind("\x89\x26\x00\x01\x00\x02", typed),
		"E-Tag":                  behind("\x89\x3f\x00\x00\x00\x01\x00\x00", typed),
		"security group":         behind("\x89\x09\x01\x01\x00\x01\x00\x05", typed),
		"a timestamp of 64 bits": behind("\xd2\x8b\x00\x01\x00\x10\x70\x00\x00\x00\x00\x00\x00\x01", typed),
		"a timestamp of 48 bits": behind("\xd2\x8b\x00\x01\x00\x20\x70\x00\x00\x00\x00\x01", typed),
		"SNAP": behind("",
			be.AppendUint16(nil, uint16(8+len(ip))), []byte("\xaa\xaa\x03\x00\x00\x00"), typed),
	}
}

func isIPv6(f []byte) bool { return f[12] == 0x86 }

func pppProtocol(f []byte) byte {
	if isIPv6(f) {
		return 0x57
	}
	return 0x21
}

// Links returns captures of the same untagged Ethernet frames of IP, in the link types that carry only IP.
func Links(frames [][]byte) map[string][]byte {
	rewritten := func(header func(f []byte) []byte) (all [][]byte) {
		for _, f := range frames {
			all = append(all, slices.Concat(header(f), f[14:]))
		}
		return all
	}
	as := func(link int, header func(f []byte) []byte) []byte {
		return pcap(le, time.Microsecond, link, 1<<18, rewritten(header))
	}
	family := func(f []byte, ipv6 byte) byte {
		if isIPv6(f) {
			return ipv6
		}
		return 2
	}
	hdlc := func(f []byte) []byte { return []byte{0x0f, 0, f[12], f[13]} }
	ppp := func(f []byte) []byte { return []byte{0xff, 3, 0, pppProtocol(f)} }
	return map[string][]byte{
		"loopback of macOS":   as(0, func(f []byte) []byte { return []byte{family(f, 30), 0, 0, 0} }),
		"loopback of OpenBSD": as(108, func(f []byte) []byte { return []byte{0, 0, 0, family(f, 24)} }),
		"PPP":                 as(9, ppp),
		"PPP compressed":      as(9, func(f []byte) []byte { return []byte{pppProtocol(f)} }),
		"PPP in HDLC":         as(50, ppp),
		"PPPoE": as(51, func(f []byte) []byte {
			return append(be.AppendUint16([]byte{0x11, 0, 0, 7}, uint16(len(f)-12)), 0, pppProtocol(f))
		}),
		"Cisco HDLC": as(104, hdlc),
		"NFLOG": as(239, func(f []byte) []byte {
			prefix := []byte{family(f, 10), 0, 0, 5, 6, 0, 10, 0, 'x', 0, 0, 0}
			return append(le.AppendUint16(prefix, uint16(len(f)-10)), 9, 0)
		}),
		"native ERF of Ethernet": nativeERF(2, 2, frames),
		"native ERF of HDLC":     nativeERF(1, 0, rewritten(hdlc)),
		"native ERF of PPP":      nativeERF(1, 0, rewritten(ppp)),
		"native ERF in zstd":     Zstd(nativeERF(2, 2, frames)),
	}
}

func nativeERF(kind byte, padding int, frames [][]byte) []byte {
	var b bytes.Buffer
	for i, f := range frames {
		at := timeOf(i)
		header := append(words(le, nil, at.Nanosecond()<<32/1e9, int(at.Unix())), kind, 4)
		header = be.AppendUint16(append(be.AppendUint16(header, uint16(16+padding+len(f))), 0, 0), uint16(len(f)))
		b.Write(slices.Concat(header, make([]byte, padding), f))
	}
	return b.Bytes()
}
