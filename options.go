package rocegen

import (
	"cmp"
	"math"
	"time"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/cm/profile"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/roce"
)

// Primitive is a kind of DTA report.
type Primitive string

// The primitives.
const (
	KeyWrite     Primitive = "keywrite"
	Append       Primitive = "append"
	KeyIncrement Primitive = "keyincrement"
	Postcard     Primitive = "postcard"
	// Plain is bare RDMA, on a region of any length: see Sender.Write and
	// Options.Operation.
	Plain Primitive = "write"
)

// Hash is a scheme for placing the copies of a key.
type Hash string

// The schemes.
const (
	// HashDTA is the Tofino's, bit for bit.
	HashDTA Hash = "dta"
	// HashIndependent places copies independently, so that they add redundancy.
	HashIndependent Hash = "independent"
)

// Transport is what a Sender does about loss.
type Transport string

// The transports.
const (
	// Reliable resends what is lost.
	Reliable Transport = "reliable"
	// Tofino never resends, and counts what is lost.
	Tofino Transport = "tofino"
	// Blind expects no answer.
	Blind Transport = "blind"
)

// Operation is the RDMA operation of a Plain Load.
type Operation string

// The operations.
const (
	OpWrite          Operation = "write"
	OpWriteImmediate Operation = "write-imm"
	OpSend           Operation = "send"
	OpRead           Operation = "read"
	OpFetchAdd       Operation = "fetch-add"
	// OpCompareSwap puts a report's number plus 1 in its slot, if that holds 0.
	OpCompareSwap Operation = "compare-swap"
)

// Congestion is what a Sender does when the network marks its frames.
type Congestion string

// The kinds of congestion control.
const (
	DCQCN         Congestion = "dcqcn"
	CongestionOff Congestion = "off"
)

// Empty is the Options.Size of Plain messages of no bytes.
const Empty = sender.Empty

// Options describes a Sender. Every field may be left zero.
type Options struct {
	Link Link
	// Primitive is KeyWrite by default, and a capture then gives the reports of all.
	Primitive Primitive
	// Port is the RDMA-CM port, by default that of the primitive.
	Port uint16
	// Size is the length of Key-Write data, a multiple of 4 up to 60. By default it and
	// Hash are what the collector tells, or else 4 and HashDTA. For a Plain Load it is
	// the length of each operation, 8 by default.
	Size int
	// EntrySize is the length of an Append entry, a multiple of 4 up to 32. By default it
	// is what the collector tells, or else 4.
	EntrySize int
	Hash      Hash
	// Redundancy is the number of copies: 2 by default, and 1 for Postcard.
	Redundancy int
	// Lists and Batch are for Append: 1 list and 4 values a WRITE by default.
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
	// Transport is Reliable by default, and always Blind on the Null backend.
	Transport Transport
	// QueuePairs is one for each queue by default.
	QueuePairs int
	// Settle is the wait before the first WRITE. By default it is 2.2 seconds,
	// after which DTA's collector has cleared its memory, and nothing for
	// rocegen's own collector. A negative Settle is no wait.
	Settle time.Duration

	// Operation is OpWrite by default.
	Operation Operation
	// Verify keeps what is written, so that Send and Sender.Verify can READ it back
	// and compare. That takes as much memory as the part of the region that is written
	// to, and more where several queue pairs write the same slots.
	Verify bool

	// Overwrite lets a run destroy what a collector has stored. Without it, Plain operations
	// and benchmarks get a private copy of a store that rocegen's collector keeps in a file, and
	// a Sender of reports refuses plain WRITEs and atomics on such a store.
	Overwrite bool

	// Window is the most frames in flight on each queue pair. By default it follows
	// the round trip.
	Window int
	// Outstanding is the most READs and atomics in flight, by default what the
	// collector grants.
	Outstanding int
	// Congestion is DCQCN for Reliable by default, and else off.
	Congestion Congestion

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
	// SourcePort is the UDP source port of the first queue pair; the others count up.
	SourcePort uint16
	// Resume is a directory that Connect, or DTA's script, has filled. Its connection takes the place of
	// the handshake and stays open. After Connect the collector need not be named.
	Resume string
	// Remote takes the place of the handshake too. The keys are dealt out among its queue pairs.
	Remote []Remote
	// Wait is how long to keep trying a collector that is not up.
	Wait time.Duration
	// RegionLength takes the place of the length that the collector tells.
	RegionLength uint64
	// LocalQPN is our queue pair's number, random by default.
	LocalQPN roce.QPN
	// Profile is a file of REQ parameters, as `rocegen dump` learns them from a capture.
	Profile string

	senderHook //nolint:unused // package hook reaches it
}

type senderHook = hook.Carrier[hook.Sender] //nolint:unused // it is embedded

// configure fills in the defaults and checks all that needs no collector. The
// connector of a saved connection is left to the caller, who locks its directory.
func (o *Options) configure() (sender.Config, error) {
	var c checker
	config := sender.Config{Options: o.transport(&c), Stream: o.stream(&c)}
	config.Stream.Connector = o.connector(&c)
	if c.err == nil {
		c.err = config.Stream.Check(&config.Options)
	}
	if c.err == nil && o.Profile != "" {
		config.Profile, c.err = profile.Read(o.Profile)
	}
	return config, c.err
}

func (o *Options) transport(c *checker) sender.Options {
	t := sender.Options{
		Link:        linkOptions(o.Link, c),
		Transport:   choose[rc.Transport](c, "Options.Transport", rc.TransportNames, o.Transport),
		Window:      within(c, "Options.Window", o.Window, rc.MaxWindow),
		Outstanding: within(c, "Options.Outstanding", o.Outstanding, math.MaxUint8),
		Wait:        within(c, "Options.Wait", o.Wait, longest),
		SourcePort:  o.SourcePort,
		OnEvent:     hook.Of(o).OnEvent,
	}
	t.Link.Sources = hook.Of(o).Sources
	if o.Service == ServiceUC && cmp.Or(o.Transport, Blind) != Blind {
		c.fault("Options.Service uc has no ACKs, so it is always blind: it cannot resend, and tells no loss")
	}
	if o.Link.Backend == Null || o.Service == ServiceUC {
		t.Transport = rc.Blind
	}
	choose[uint8](c, "Options.Congestion", []string{string(DCQCN), string(CongestionOff)}, o.Congestion)
	t.DCQCN = o.Congestion == DCQCN || o.Congestion == "" && t.Transport.Resends()
	if t.DCQCN && o.Link.ECN == nil {
		capable := uint8(node.ECNCapable)
		t.Link.ECN = &capable // or a switch drops where it could mark
	}
	return t
}

func (o *Options) stream(c *checker) sender.StreamOptions {
	extras := hook.Of(o)
	s := sender.StreamOptions{
		Shape: sender.Shape{
			Primitive:  choose[dta.Primitive](c, "Options.Primitive", dta.PrimitiveNames, o.Primitive),
			Operation:  choose[dta.Operation](c, "Options.Operation", dta.OperationNames, o.Operation),
			Size:       o.Size,
			EntrySize:  o.EntrySize,
			Redundancy: o.Redundancy,
			Batch:      o.Batch,
			MaxValue:   o.MaxValue,
			Hash:       o.Hash.scheme(c, "Options.Hash"),
			Caching: dta.Caching{
				Rows:    within(c, "Options.CacheRows", o.CacheRows, dta.MaxCacheRows),
				Timeout: within(c, "Options.PathTimeout", o.PathTimeout, longest),
			},
		},
		Port:         o.Port,
		Lists:        o.Lists,
		QPs:          o.QueuePairs,
		RegionLen:    within(c, "Options.RegionLength", o.RegionLength, math.MaxInt64),
		LocalQPN:     within(c, "Options.LocalQPN", o.LocalQPN, roce.Mask24-1),
		Verify:       o.Verify,
		Overwrite:    o.Overwrite,
		Shard:        extras.Shard,
		Head:         o.Head,
		Apart:        len(extras.Sources) > 1,
		Bare:         extras.Bare,
		AnyPrimitive: o.Primitive == "",
		OneStore:     o.oneStore(),
	}
	if o.LocalQPN == cm.QP {
		c.fault("Options.LocalQPN %d is that of the connection manager", cm.QP)
	}
	if o.Settle != 0 {
		settle := within(c, "Options.Settle", max(0, o.Settle), longest)
		s.Settle = &settle
	}
	return s
}
