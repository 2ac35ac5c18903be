package cm

import "github.com/rocegen/rocegen/roce"

// Offsets in the body of a REP.
const (
	repQPN       = 12
	repPSN       = 20
	repResources = 24
	repDepth     = 25
	repAckDelay  = 26 // and failover, flow control
	repRNRRetry  = 27
	repGUID      = 28
	repPrivate   = 36
)

// ReplyPrivateLen is the length of a REP's private data.
const ReplyPrivateLen = 196

// Reply is the body of a REP.
type Reply struct {
	QPN                roce.QPN
	PSN                roce.PSN // what the receiver of the REP sends first
	ResponderResources uint8    // READs and atomics that the sender of the REP serves at once
	InitiatorDepth     uint8
	TargetAckDelay     Timeout
	FlowControl        bool
	RNRRetryCount      uint8
	GUID               uint64
	Private            [ReplyPrivateLen]byte
}

func (r *Reply) encode(b []byte) {
	put24(b[repQPN:], uint32(r.QPN))
	put24(b[repPSN:], uint32(r.PSN))
	b[repResources] = r.ResponderResources
	b[repDepth] = r.InitiatorDepth
	b[repAckDelay] = uint8(r.TargetAckDelay)<<3 | flag(r.FlowControl)
	b[repRNRRetry] = r.RNRRetryCount << 5
	be.PutUint64(b[repGUID:], r.GUID)
	copy(b[repPrivate:], r.Private[:])
}

func (r *Reply) decode(b []byte) {
	*r = Reply{
		QPN:                roce.QPN(get24(b[repQPN:])),
		PSN:                roce.PSN(get24(b[repPSN:])),
		ResponderResources: b[repResources],
		InitiatorDepth:     b[repDepth],
		TargetAckDelay:     Timeout(b[repAckDelay] >> 3),
		FlowControl:        b[repAckDelay]&1 != 0,
		RNRRetryCount:      b[repRNRRetry] >> 5,
		GUID:               be.Uint64(b[repGUID:]),
		Private:            [ReplyPrivateLen]byte(b[repPrivate:]),
	}
}
