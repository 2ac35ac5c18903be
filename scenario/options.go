package scenario

import (
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/roce"
)

// Empty is the Options.Size of Plain messages of no bytes.
const Empty = -1

// Options describes a sender: whom it connects to, and how its reports are written.
type Options struct {
	Link Link

	// Primitive is KeyWrite by default, and a capture then gives the reports of all.
	Primitive Primitive
	// Operation is for Plain and Record, and OpWrite by default.
	Operation Operation
	// Size is the length of Key-Write data, a multiple of 4 up to 60. By default it and
	// Hash are what the collector tells, or else 4 and HashDTA. For Plain it is
	// the length of each operation, 8 by default.
	Size int
	// EntrySize is the length of an Append entry, a multiple of 4 up to 32. By default it
	// is what the collector tells, or else 4.
	EntrySize int
	Hash      Hash
	// Redundancy is the number of copies: 2 by default, and 1 for Postcard.
	Redundancy int
	// Lists and Batch are for Append: 1 list and 4 values a WRITE by default. Batch is also the records
	// in a message, 1 by default.
	Lists, Batch int
	// Head, if set, is the slot at which each list starts if the collector tells no head, in place of 0.
	Head *uint64
	// MaxValue raises the highest value that a postcard may have above 2^18. A query tells a flow's
	// path from another's by that bound, so the higher it is, the more often a query is wrong.
	MaxValue uint32
	// CacheRows is the size of the cache in which each queue pair gathers postcards into
	// paths: 32,768 rows by default, as in DTA's switch.
	CacheRows int
	// PathTimeout is how long after its first postcard a path that still lacks hops is written
	// out. For a Sender, and for Send from a pipe or with a Speed, it is 500 ms by default, and
	// later hops add to the path. Else there is none by default, and they overwrite it.
	PathTimeout time.Duration

	// Record has the fields of the user's own records, as in "seq:le64=seq,flow:be32=key,sum:le32=crc32",
	// and makes Record the Primitive. Ring, as in "offset=128,slots=1024,tail=le64@0,head=le64@64", or
	// else Table says where they go. Immediate is the value of their immediate data, "seq" by default.
	// All four are written as their flags are.
	Record, Ring, Table, Immediate string
	// Fill, if set, may change each batch of records once the fields are set, and before the checksums are.
	// Workers call it side by side, and wait for it.
	Fill func(Records)

	// Verify keeps what is written, so that it can be READ back and compared. That takes as much
	// memory as the part of the region that is written to, and more where several queue pairs write
	// the same slots.
	Verify bool
	// Memory, if set, takes the place of those READs for a collector in this process. It returns
	// the region on an RDMA-CM port, as Collector.Memory does.
	Memory func(port uint16) []byte
	// Overwrite lets a run destroy what a collector has stored. Without it, Plain operations
	// and benchmarks get a private copy of a store that rocegen's collector keeps in a file, and
	// a sender of reports refuses plain WRITEs and atomics on such a store.
	Overwrite bool

	// Transport is Reliable by default, and always Blind on the Null backend.
	Transport Transport
	// QueuePairs is of all shards together, and by default one for each queue.
	QueuePairs int
	// Window is the most frames in flight on each queue pair. By default it follows
	// the round trip.
	Window int
	// AckTimeout is the least wait for an ACK before a frame is resent, and AckEvery the most frames
	// between two that ask for one. Both are for a peer that is far slower than a NIC.
	AckTimeout time.Duration
	AckEvery   int
	// Outstanding is the most READs and atomics in flight, by default what the
	// collector grants.
	Outstanding int
	// Congestion is DCQCN for Reliable by default, and else off.
	Congestion Congestion
	// Shard makes this one of several senders that divide a load between them.
	Shard Shard

	// Port is the RDMA-CM port, by default that of the primitive.
	Port uint16
	// Settle is the wait before the first WRITE. By default it is 2.2 seconds,
	// after which DTA's collector has cleared its memory, and nothing for
	// rocegen's own collector. A negative Settle is no wait.
	Settle time.Duration
	// Wait is how long to keep trying a collector that is not up.
	Wait time.Duration
	// RegionLength takes the place of the length that the collector tells.
	RegionLength uint64
	// LocalQPN is our queue pair's number, random by default.
	LocalQPN roce.QPN
	// SourcePort is the UDP source port of the first queue pair; the others count up.
	SourcePort uint16
	// Profile is a file of REQ parameters, as `rocegen dump` learns them from a capture.
	Profile string

	// Peer is PeerDTA by default, and PeerCM if there is a Region or a RegionFrom.
	Peer Peer
	// PrivateData is the application's part of the REQ's private data, up to 56 bytes.
	PrivateData []byte
	// Region is that of PeerCM, and of each Remote that has none. SENDs need none.
	Region *Region
	// RegionFrom reads PeerCM's region from the private data of its REP, as in
	// "rep:addr=be64@0,rkey=be32@8,len=be32@12", or with "send:" from its first SEND.
	// The types are be32, be64, le32 and le64. A field that is left out is Region's.
	RegionFrom string
	// Service is ServiceRC by default. ServiceUC needs a Remote, or PeerPerftest without
	// -R, and is always Blind.
	Service Service
	// Resume is a directory that Connect, or DTA's script, has filled. Its connection takes the place of
	// the handshake and stays open. After Connect the collector need not be named.
	Resume string
	// Remote takes the place of the handshake too. The keys are divided among its queue pairs.
	Remote []Remote

	Events Events
}

// Region is memory that a peer has registered.
type Region struct {
	Address, Length uint64
	RKey            roce.RKey
}

// Remote is a queue pair that was set up by other means, with its region. SENDs need none.
type Remote struct {
	QPN roce.QPN
	// PSN is the one that the queue pair expects next, which is checked. FindPSN asks for it instead.
	PSN             roce.PSN
	FindPSN         bool
	Address, Length uint64
	RKey            roce.RKey
	// LocalQPN is the number that it answers to. By default its first answer tells.
	LocalQPN roce.QPN
	// Port, if not 0, keeps it for the store or the list that has this RDMA-CM port.
	Port uint16
}

// Events let a program follow a sender. Each may be nil.
type Events struct {
	// Opening is called when all has been checked, right before the link is opened. Its error ends the run.
	Opening func() error
	// Opened is told what the link is.
	Opened func(datapath.Info)
	// Handshake is told each step of a connection, in words.
	Handshake func(step string)
	// Sending is called when a load or a search is about to start, and ended when it is over.
	// Until then, any goroutine may call summary.
	Sending func(summary func() Summary) (ended func())
	// Latency is handed samples of the time from when a frame was due until its ACK. Workers call it
	// side by side, and wait for it. No sample is from a resent frame.
	Latency func(sample time.Duration)
}
