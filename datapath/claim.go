package datapath

import "github.com/rocegen/rocegen/internal/link/claim"

// Claim names a set of RoCEv2 frames (UDP port 4791) among those that are sent to a
// Link's addresses. Claims can be compared, and can be the keys of a map. The zero
// Claim names no frames.
//
// Where claims overlap, a frame goes to the first that is held of [ClaimRequests],
// [ClaimConnection], [ClaimQP] and [ClaimRest].
type Claim claim.Key

// ClaimQP is the frames for a queue pair, and the disconnect requests that name it.
// One port of a link can hold it.
func ClaimQP(qpn uint32) Claim { return Claim(claim.New(claim.QP, qpn)) }

// ClaimConnection is the connection manager's messages for a local communication
// ID. One port of a link can hold it.
func ClaimConnection(id uint32) Claim { return Claim(claim.New(claim.Connection, id)) }

// ClaimRequests is every connect request. Several ports can hold it; each frame goes
// to one of them, by preference the one on whose queue it arrived.
func ClaimRequests() Claim { return Claim(claim.New(claim.Requests, 0)) }

// ClaimRest is all that nothing else claims, malformed frames included. Several
// ports can hold it, as they can [ClaimRequests].
func ClaimRest() Claim { return Claim(claim.New(claim.Rest, 0)) }

// String describes the claim for people, as in "queue pair 17".
func (c Claim) String() string { return claim.Key(c).String() }
