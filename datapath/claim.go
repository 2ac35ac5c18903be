package datapath

import "fmt"

// Claim names a set of RoCEv2 frames (UDP port 4791) among those that are sent to a
// Link's addresses. Claims can be compared, and can be the keys of a map. The zero
// Claim names no frames.
//
// Where claims overlap, a frame goes to the first that is held of [ClaimRequests],
// [ClaimConnection], [ClaimQP] and [ClaimRest].
type Claim struct{ key uint64 }

// The kinds of claim, which are the upper half of a key.
const (
	claimQP = (iota + 1) << 32
	claimConnection
	claimRequests
	claimRest
)

// ClaimQP is the frames for a queue pair, and the disconnect requests that name it.
// One port of a link can hold it.
func ClaimQP(qpn uint32) Claim { return Claim{claimQP | uint64(qpn)} }

// ClaimConnection is the connection manager's messages for a local communication
// ID. One port of a link can hold it.
func ClaimConnection(id uint32) Claim { return Claim{claimConnection | uint64(id)} }

// ClaimRequests is every connect request. Several ports can hold it; each frame goes
// to one of them, by preference the one on whose queue it arrived.
func ClaimRequests() Claim { return Claim{claimRequests} }

// ClaimRest is all that nothing else claims, malformed frames included. Several
// ports can hold it, as they can [ClaimRequests].
func ClaimRest() Claim { return Claim{claimRest} }

// String describes the claim for people, as in "queue pair 17".
func (c Claim) String() string {
	number := uint32(c.key)
	switch c.key - uint64(number) {
	case claimQP:
		return fmt.Sprintf("queue pair %d", number)
	case claimConnection:
		return fmt.Sprintf("connection %#x", number)
	case claimRequests:
		return "connect requests"
	case claimRest:
		return "all other frames"
	}
	return "nothing"
}

// Shared reports whether several ports may hold the claim.
func (c Claim) Shared() bool { return c.key == claimRequests || c.key == claimRest }

// Key returns the claim as a number, for a map in the kernel or a device. The upper half tells the
// kind of claim, and the lower is the queue pair's number or the communication ID.
func (c Claim) Key() uint64 { return c.key }
