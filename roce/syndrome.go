package roce

import (
	"fmt"
	"time"
)

// Syndrome is the verdict in an AETH: an ACK with a credit count, a
// receiver-not-ready (RNR) NAK with a delay, or a NAK with a code.
type Syndrome uint8

// The syndromes that a responder sends. Add a delay code to RNRNAK.
const (
	ACK                Syndrome = 0x1f // with no credit information
	RNRNAK             Syndrome = 0x20
	NAKSequence        Syndrome = 0x60
	NAKInvalidRequest  Syndrome = 0x61
	NAKRemoteAccess    Syndrome = 0x62
	NAKRemoteOperation Syndrome = 0x63
)

// IsACK reports whether s is positive, whatever its credit count.
func (s Syndrome) IsACK() bool { return s>>5 == 0 }

// IsRNR reports whether s says that the responder had no receive posted.
func (s Syndrome) IsRNR() bool { return s>>5 == 1 }

// RNRDelay returns how long an RNR NAK asks the requester to wait.
func (s Syndrome) RNRDelay() time.Duration {
	const unit = 10 * time.Microsecond
	switch code := s & 0x1f; {
	case code == 0:
		return unit << 16
	case code == 1:
		return unit
	case code%2 == 0:
		return unit << (code / 2)
	default:
		return 3 * unit << (code/2 - 1)
	}
}

func (s Syndrome) String() string {
	switch {
	case s.IsACK():
		return "ACK"
	case s.IsRNR():
		return "RNR NAK (receiver not ready)"
	case s == NAKSequence:
		return "NAK 0x60 (PSN sequence error)"
	case s == NAKInvalidRequest:
		return "NAK 0x61 (invalid request)"
	case s == NAKRemoteAccess:
		return "NAK 0x62 (remote access error)"
	case s == NAKRemoteOperation:
		return "NAK 0x63 (remote operational error)"
	}
	return fmt.Sprintf("NAK 0x%02x (reserved)", uint8(s))
}
