package roce

// QPN is a 24-bit queue pair number.
type QPN uint32

// RKey is the key that opens a remote memory region.
type RKey uint32

// QKey is the key that opens a datagram queue pair.
type QKey uint32

// PSN is a 24-bit packet sequence number. It wraps, so compare two with Sub.
type PSN uint32

// MSN is the 24-bit count of messages that a responder has completed.
type MSN uint32

const (
	// Mask24 covers the bits of a QPN, PSN or MSN.
	Mask24 = 1<<24 - 1
	// DefaultPKey is the partition that every RoCE port is a full member of.
	DefaultPKey = 0xffff
	// UDPPort is the destination port of RoCEv2.
	UDPPort = 4791
	// EtherTypeV1 is the EtherType of RoCEv1.
	EtherTypeV1 = 0x8915
)

// Add returns the PSN n frames later, or earlier if n is negative.
func (p PSN) Add(n int) PSN { return PSN(uint32(p)+uint32(n)) & Mask24 }

// Sub returns how many frames p lies after q, from -2^23 to 2^23-1.
func (p PSN) Sub(q PSN) int { return int(int32(uint32(p-q)<<8) >> 8) }

// MTU is a path MTU: the most payload bytes in one frame.
type MTU int

// The smallest and largest path MTU. The others are the powers of two between.
const (
	MinMTU MTU = 256
	MaxMTU MTU = 4096
)

// Valid reports whether m is one of the five path MTUs.
func (m MTU) Valid() bool { return m >= MinMTU && m <= MaxMTU && m&(m-1) == 0 }

// Frames returns how many frames a message of size bytes takes. An MTU below
// MinMTU counts as MinMTU.
func (m MTU) Frames(size int) int { return 1 + max(0, size-1)/int(max(m, MinMTU)) }

// LinkMTU returns the least interface MTU that carries every frame at path MTU m.
func (m MTU) LinkMTU(ipv6 bool) int {
	ip := ipv4Len
	if ipv6 {
		ip = ipv6Len
	}
	return ip + udpLen + bthLen + rethLen + immediateLen + int(m) + icrcLen
}

// LargestMTU returns the largest path MTU that fits an interface MTU, or 0.
func LargestMTU(linkMTU int, ipv6 bool) MTU {
	for m := MaxMTU; m >= MinMTU; m /= 2 {
		if m.LinkMTU(ipv6) <= linkMTU {
			return m
		}
	}
	return 0
}

// WireOverhead is what a frame takes on the wire beyond its own bytes: the
// preamble, the frame check sequence and the gap.
const WireOverhead = 8 + 4 + 12
