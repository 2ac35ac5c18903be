package datapath

// Claim names a set of RoCEv2 frames among those sent to a Link's addresses.
type Claim uint64

// The kinds of claim, in the upper half.
const (
	claimQP Claim = (iota + 1) << 32
	claimConnection
	claimDatagrams

	claimRequests
	claimRest
)

// ClaimRequests is every CM connect request.
func ClaimRequests() Claim { return claimRequests }

// ClaimRest is all that nothing else claims, malformed frames included.
func ClaimRest() Claim { return claimRest }

// ClaimQP is the frames for a queue pair, and the DREQs that name it.
func ClaimQP(qpn uint32) Claim { return claimQP | Claim(qpn) }

// ClaimConnection is the CM messages for a local communication ID.
func ClaimConnection(id uint32) Claim { return claimConnection | Claim(id) }

// ClaimDatagrams is what is not RoCEv2 and goes to a UDP port. It is for a
// [Diverter], not for a Port.
func ClaimDatagrams(port uint16) Claim { return claimDatagrams | Claim(port) }

// Shared reports whether several ports may hold the claim. A frame then stays
// with the port on whose queue it arrived.
func (c Claim) Shared() bool { return c >= claimRequests }
