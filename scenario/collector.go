package scenario

import (
	"net/netip"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/roce"
)

// CollectorOptions describes a collector. A dimension that is left zero is that
// of the stores in Dir, or else the default.
type CollectorOptions struct {
	Link Link
	// Dir holds the stores, which `rocegen query` can read. Without it they are in
	// memory.
	Dir string
	// Slots is a power of two, 2^20 by default.
	Slots uint64
	// Lists is the number of Append lists, 4 by default.
	Lists int
	// Size is the length of Key-Write data, a multiple of 4 up to 60, and EntrySize that
	// of an Append entry, a multiple of 4 up to 32. Both are 4 by default.
	Size, EntrySize int
	// Hash is HashIndependent by default.
	Hash Hash
	// IgnoreICRC accepts DTA's original script and a real Tofino, and makes HashDTA
	// the default.
	IgnoreICRC bool
	// Allow, unless empty, has exactly the sources that may connect; 0.0.0.0/0 and ::/0 are all.
	// By default the host's firewall judges each connect request, as a datagram for UDP port 4791.
	// It cannot for a Link.Address that the host does not own, or while another stack holds that
	// port, and then the interface's own subnets may connect. The peers of Fixed are always admitted.
	Allow []netip.Prefix

	// MaxConnections is where, on each queue, a new connection pushes out the one
	// that has been idle longest: 4,096 by default.
	MaxConnections int
	// MaxRate, if not 0, drops the frames above so many a second, to stand in for a
	// slower collector.
	MaxRate float64
	// ReceiveRate, if not 0, posts only so many receives a second for SENDs and
	// immediate data; the others get RNR NAKs. Below 0 it posts none.
	ReceiveRate float64
	// RNRTimer is the wait that those ask for, rounded up to one that a NAK can tell: 1.28 ms by default.
	RNRTimer time.Duration
	// FirstPSN, if set, is the first PSN of every sender, in place of a random one.
	FirstPSN *roce.PSN
	// CNPDSCP, if set, is the code point of CNPs, which is else that of their connection.
	CNPDSCP *uint8

	// Record, Ring and Table are those of Options. With them the collector serves a region on port 7471,
	// consumes the records of a ring, and checks their constants, counters and checksums.
	Record, Ring, Table string
	// ConsumeRate, if not 0, consumes only so many records a second.
	ConsumeRate float64

	// Fixed are queue pairs that need no handshake.
	Fixed []FixedPair
	// Buffers are served beside the stores.
	Buffers []Buffer
	// Peer is PeerDTA by default. PeerPerftest also serves the clients of perftest, from
	// memory that is no store, and opens their TCP port 18515.
	Peer Peer

	// Prefault, if not 0, is the port of a store whose pages are all mapped at the start, so that
	// frames meet no page faults.
	Prefault uint16
}

// FixedPair is a queue pair of a collector that takes frames with no handshake, as a
// switch or an FPGA sends them.
type FixedPair struct {
	QPN roce.QPN
	// PSN is the first that it expects.
	PSN roce.PSN
	// Peer is the only address that it takes frames from. Answers go to PeerQPN, which UC does not need.
	Peer    netip.Addr
	PeerQPN roce.QPN
	// Port is that of its store, 1337 by default. The peer knows that by Address and RKey.
	Port    uint16
	Address uint64
	RKey    roce.RKey
	// Service is ServiceRC by default.
	Service Service
}

// Buffer is a program's own memory, which a collector serves on an RDMA-CM port in place of
// any store there. Its functions may be nil. They run on the collector's workers, side by side
// if there are several, before the frame is acknowledged, and must not call the Collector.
type Buffer struct {
	Port uint16
	// Memory may be read from a function, after Collector.Sync, and after Close.
	Memory []byte
	// Address and RKey are what senders know Memory by. Address is a multiple of 8.
	Address uint64
	RKey    roce.RKey
	// Greeting is sent to each sender as a SEND, and PrivateData goes into the REP. If both
	// are nil, the buffer greets as a DTA collector does.
	Greeting, PrivateData []byte
	// Accept is shown the 56 bytes of each REQ's private data, and says whether to connect.
	Accept func(privateData []byte) bool
	// OnWrite is told of each frame of a WRITE, once its data is in Memory. The slice is
	// valid during the call.
	OnWrite func(offset int, data []byte)
	// OnImmediate is handed the immediate data of WRITEs and SENDs.
	OnImmediate func(value uint32)
	// OnSend is handed each SEND, cut to 4,096 bytes.
	OnSend func(message []byte)
}

// CollectorSummary is all that is known of a collector's work. Its JSON is that
// of `rocegen collect`.
type CollectorSummary struct {
	Backend string        `json:"backend"`
	Mode    datapath.Mode `json:"mode,omitempty"`
	// Connections counts all that were ever established. Of those, Open still are,
	// Left were ended by the sender, and Evicted made room for others.
	Connections    uint64 `json:"connections"`
	Open           uint64 `json:"connections_open"`
	Left           uint64 `json:"connections_closed_by_peer"`
	Rejected       uint64 `json:"connections_rejected"`
	Evicted        uint64 `json:"connections_evicted"`
	FramesExecuted uint64 `json:"frames_executed"`
	BytesExecuted  uint64 `json:"bytes_executed"`
	Sends          uint64 `json:"sends"`
	Immediates     uint64 `json:"immediates"`
	NAKs           uint64 `json:"naks"`
	CNPs           uint64 `json:"cnps"`
	// FramesMissed counts the PSNs that UC queue pairs never got, and MessagesBroken the
	// messages that they got only in part.
	FramesMissed   uint64 `json:"uc_frames_missed"`
	MessagesBroken uint64 `json:"uc_messages_broken"`
	// Dropped counts the frames that arrived and were not executed, by reason.
	Dropped map[string]uint64 `json:"dropped"`
	// Injected counts the faults of Link.Inject.
	Injected map[string]uint64 `json:"injected,omitempty"`
	Seconds  float64           `json:"seconds"`
	// ViaOtherQueues counts frames that came in through NIC queues with no worker, in
	// copy mode. If there were any, Steering is the shell command that prevents that.
	ViaOtherQueues uint64 `json:"frames_via_other_queues"`
	Steering       string `json:"steering_command,omitempty"`
	// DroppedInNIC counts frames that the NIC had no room for, the host's own included.
	DroppedInNIC uint64 `json:"frames_dropped_in_nic"`
	// RecordCounts is nil unless the collector has a ring.
	*RecordCounts
}

// RecordCounts is what a collector has made of the records of its rings.
type RecordCounts struct {
	// ReportsConsumed includes the RecordsBad, which failed a check. RecordsOverrun were overwritten first.
	ReportsConsumed uint64 `json:"reports_consumed"`
	RecordsBad      uint64 `json:"records_bad"`
	RecordsOverrun  uint64 `json:"records_overrun"`
}

// Serving tells where a collector serves, and whom.
type Serving struct {
	Interface string
	Addresses []netip.Addr
	// MTU is the largest path MTU that it accepts.
	MTU int
	// Admitted says in words who may connect.
	Admitted string
}
