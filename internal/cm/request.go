package cm

import (
	"math/bits"
	"net/netip"

	"github.com/rocegen/rocegen/roce"
)

// Offsets in the body of a REQ.
const (
	reqServiceID     = 8
	reqGUID          = 16
	reqQPN           = 32
	reqResources     = 35
	reqDepth         = 39
	reqRemoteTimeout = 43 // and transport, flow control
	reqPSN           = 44
	reqLocalTimeout  = 47 // and retry count
	reqPKey          = 48
	reqMTU           = 50 // and RNR retry count
	reqCMRetries     = 51
	reqLocalLID      = 52
	reqRemoteLID     = 54
	reqLocalGID      = 56
	reqRemoteGID     = 72
	reqFlowLabel     = 88 // and packet rate
	reqTrafficClass  = 92
	reqHopLimit      = 93
	reqServiceLevel  = 94 // and subnet local
	reqAckTimeout    = 95

	// RDMA-CM's header at the start of the private data.
	reqIPVersion = 141
	reqSrcPort   = 142
	reqSrcIP     = 144
	reqDstIP     = 160
	reqPrivate   = 176

	permissiveLID = 0xffff
)

// ServiceID names what a REQ asks for.
type ServiceID uint64

const tcpPortSpace ServiceID = 0x0106 << 16

// Service returns the ID of an RDMA-CM port for reliable connections.
func Service(port uint16) ServiceID { return tcpPortSpace | ServiceID(port) }

// Port returns the RDMA-CM port, and whether s is such a port at all.
func (s ServiceID) Port() (uint16, bool) { return uint16(s), s&^0xffff == tcpPortSpace }

// Profile holds the fields of a REQ that are a matter of taste, and so differ
// from one make of NIC to the next.
type Profile struct {
	ResponderResources uint8   `json:"responder_resources"` // READs and atomics that we serve at once
	InitiatorDepth     uint8   `json:"initiator_depth"`     // those that we would like to have in flight
	RemoteTimeout      Timeout `json:"remote_cm_timeout"`   // how soon the peer should answer a CM message
	LocalTimeout       Timeout `json:"local_cm_timeout"`    // how soon we do; the peer resends on it
	MaxCMRetries       uint8   `json:"max_cm_retries"`
	AckTimeout         Timeout `json:"ack_timeout"` // the peer resends its SENDs on it
	RetryCount         uint8   `json:"retry_count"`
	RNRRetryCount      uint8   `json:"rnr_retry_count"`
	FlowControl        bool    `json:"flow_control"`
	PacketRate         uint8   `json:"packet_rate"`
	ServiceLevel       uint8   `json:"service_level"`
	SubnetLocal        bool    `json:"subnet_local"`
}

// DefaultProfile asks for time-outs that are short enough to wait out: a lost
// REP or RTU is mended only by the peer's timer, and this sets it to 268 ms.
func DefaultProfile() Profile {
	return Profile{
		InitiatorDepth: 128, RemoteTimeout: 16, LocalTimeout: 16, MaxCMRetries: 15,
		AckTimeout: 16, RetryCount: 7, RNRRetryCount: 7, FlowControl: true,
	}
}

// RequestPrivateLen is how much of a REQ's private data RDMA-CM leaves to the application.
const RequestPrivateLen = 56

// Request is the body of a REQ.
type Request struct {
	Profile
	Service   ServiceID
	GUID      uint64
	QPN       roce.QPN
	PSN       roce.PSN // what the receiver of the REQ sends first
	Transport uint8    // 0 is RC
	PKey      uint16
	MTU       roce.MTU // not Valid if the code on the wire is none

	LocalGID, RemoteGID netip.Addr // IPv4 stands mapped on the wire
	FlowLabel           uint32
	TrafficClass        uint8
	HopLimit            uint8

	Src     netip.AddrPort // invalid unless RDMA-CM's header is there
	Dst     netip.Addr
	Private [RequestPrivateLen]byte
}

// GUID derives a channel adapter's GUID from its MAC address, as RoCE NICs do.
func GUID(mac roce.MAC) uint64 {
	return be.Uint64([]byte{mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
}

func (r *Request) encode(b []byte) {
	be.PutUint64(b[reqServiceID:], uint64(r.Service))
	be.PutUint64(b[reqGUID:], r.GUID)
	put24(b[reqQPN:], uint32(r.QPN))
	b[reqResources] = r.ResponderResources
	b[reqDepth] = r.InitiatorDepth
	b[reqRemoteTimeout] = uint8(r.RemoteTimeout)<<3 | r.Transport&3<<1 | flag(r.FlowControl)
	put24(b[reqPSN:], uint32(r.PSN))
	b[reqLocalTimeout] = uint8(r.LocalTimeout)<<3 | r.RetryCount&7
	be.PutUint16(b[reqPKey:], r.PKey)
	b[reqMTU] = uint8(bits.Len(uint(r.MTU/roce.MinMTU)))<<4 | r.RNRRetryCount&7
	b[reqCMRetries] = r.MaxCMRetries << 4
	be.PutUint16(b[reqLocalLID:], permissiveLID)
	be.PutUint16(b[reqRemoteLID:], permissiveLID)
	copy(b[reqLocalGID:], as16(r.LocalGID))
	copy(b[reqRemoteGID:], as16(r.RemoteGID))
	be.PutUint32(b[reqFlowLabel:], r.FlowLabel<<12|uint32(r.PacketRate&0x3f))
	b[reqTrafficClass] = r.TrafficClass
	b[reqHopLimit] = r.HopLimit
	b[reqServiceLevel] = r.ServiceLevel<<4 | flag(r.SubnetLocal)<<3
	b[reqAckTimeout] = uint8(r.AckTimeout) << 3
	copy(b[reqPrivate:], r.Private[:])

	if !r.Src.IsValid() {
		return
	}
	version := uint8(6)
	skip := 0
	if r.Dst.Is4() {
		version = 4
		skip = 12 // right-aligned, without the mapping prefix
	}
	b[reqIPVersion] = version << 4
	be.PutUint16(b[reqSrcPort:], r.Src.Port())
	copy(b[reqSrcIP+skip:], as16(r.Src.Addr())[skip:])
	copy(b[reqDstIP+skip:], as16(r.Dst)[skip:])
}

func as16(addr netip.Addr) []byte {
	b := addr.As16()
	return b[:]
}

func (r *Request) decode(b []byte) {
	*r = Request{
		Profile: Profile{
			ResponderResources: b[reqResources],
			InitiatorDepth:     b[reqDepth],
			RemoteTimeout:      Timeout(b[reqRemoteTimeout] >> 3),
			FlowControl:        b[reqRemoteTimeout]&1 != 0,
			LocalTimeout:       Timeout(b[reqLocalTimeout] >> 3),
			RetryCount:         b[reqLocalTimeout] & 7,
			RNRRetryCount:      b[reqMTU] & 7,
			MaxCMRetries:       b[reqCMRetries] >> 4,
			PacketRate:         b[reqFlowLabel+3] & 0x3f,
			ServiceLevel:       b[reqServiceLevel] >> 4,
			SubnetLocal:        b[reqServiceLevel]&8 != 0,
			AckTimeout:         Timeout(b[reqAckTimeout] >> 3),
		},
		Service:      ServiceID(be.Uint64(b[reqServiceID:])),
		GUID:         be.Uint64(b[reqGUID:]),
		QPN:          roce.QPN(get24(b[reqQPN:])),
		PSN:          roce.PSN(get24(b[reqPSN:])),
		Transport:    b[reqRemoteTimeout] >> 1 & 3,
		PKey:         be.Uint16(b[reqPKey:]),
		LocalGID:     netip.AddrFrom16([16]byte(b[reqLocalGID:])).Unmap(),
		RemoteGID:    netip.AddrFrom16([16]byte(b[reqRemoteGID:])).Unmap(),
		FlowLabel:    be.Uint32(b[reqFlowLabel:]) >> 12,
		TrafficClass: b[reqTrafficClass],
		HopLimit:     b[reqHopLimit],
		Private:      [RequestPrivateLen]byte(b[reqPrivate:]),
	}
	if code := b[reqMTU] >> 4; code > 0 {
		r.MTU = roce.MinMTU << (code - 1)
	}
	port := be.Uint16(b[reqSrcPort:])
	switch b[reqIPVersion] >> 4 {
	case 4:
		r.Src = netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[reqSrcIP+12:])), port)
		r.Dst = netip.AddrFrom4([4]byte(b[reqDstIP+12:]))
	case 6:
		r.Src = netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[reqSrcIP:])), port)
		r.Dst = netip.AddrFrom16([16]byte(b[reqDstIP:]))
	}
}
