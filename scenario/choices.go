package scenario

import (
	"fmt"
	"strings"
)

// Choice is a type with a few named values. Its zero value stands for the default.
type Choice[T any] interface {
	~string
	// Values returns the names.
	Values() []T
}

// unmarshal takes a name in any case, or the empty text for the default.
func unmarshal[T Choice[T]](to *T, text []byte) error {
	var names []string
	name := strings.ToLower(strings.TrimSpace(string(text)))
	for _, value := range (*to).Values() {
		if string(value) == name || len(text) == 0 {
			*to = T(name)
			return nil
		}
		names = append(names, string(value))
	}
	return fmt.Errorf("expected one of %s", strings.Join(names, ", "))
}

// Primitive is a kind of DTA report.
type Primitive string

// The primitives.
const (
	KeyWrite     Primitive = "keywrite"
	Append       Primitive = "append"
	KeyIncrement Primitive = "keyincrement"
	Postcard     Primitive = "postcard"
	// Plain is bare RDMA, on a region of any length: see Options.Operation.
	Plain Primitive = "write"
	// Record is records of the user's own: see Options.Record.
	Record Primitive = "record"
)

// Values implements Choice.
func (Primitive) Values() []Primitive {
	return []Primitive{KeyWrite, Append, KeyIncrement, Postcard, Plain, Record}
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Primitive) UnmarshalText(text []byte) error { return unmarshal(p, text) }

// Hash is a scheme for placing the copies of a key.
type Hash string

// The schemes.
const (
	// HashDTA is the Tofino's, bit for bit.
	HashDTA Hash = "dta"
	// HashIndependent places copies independently, so that they add redundancy.
	HashIndependent Hash = "independent"
)

// Values implements Choice.
func (Hash) Values() []Hash { return []Hash{HashDTA, HashIndependent} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) error { return unmarshal(h, text) }

// Operation is the RDMA operation of a Plain load, or of records.
type Operation string

// The operations.
const (
	OpWrite          Operation = "write"
	OpWriteImmediate Operation = "write-imm"
	OpSend           Operation = "send"
	OpRead           Operation = "read"
	OpFetchAdd       Operation = "fetch-add"
	// OpCompareSwap puts a report's number plus 1 in its slot, if that holds 0.
	OpCompareSwap   Operation = "compare-swap"
	OpSendImmediate Operation = "send-imm"
)

// Values implements Choice.
func (Operation) Values() []Operation {
	return []Operation{OpWrite, OpWriteImmediate, OpSend, OpRead, OpFetchAdd, OpCompareSwap, OpSendImmediate}
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *Operation) UnmarshalText(text []byte) error { return unmarshal(o, text) }

// Keys is how a load chooses its keys.
type Keys string

// The distributions of keys.
const (
	Sequential Keys = "sequential"
	Uniform    Keys = "uniform"
	// Zipf makes key k come up in proportion to (k+1)^-1.1.
	Zipf Keys = "zipf"
)

// Values implements Choice.
func (Keys) Values() []Keys { return []Keys{Sequential, Uniform, Zipf} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Keys) UnmarshalText(text []byte) error { return unmarshal(k, text) }

// RateUnit is what a rate counts.
type RateUnit string

// The units.
const (
	ReportsPerSecond RateUnit = "reports"
	FramesPerSecond  RateUnit = "frames"
	// BitsPerSecond counts all that a frame takes on the wire.
	BitsPerSecond RateUnit = "bits"
	// LinkShare is a share of the link's speed, from 0 to 1.
	LinkShare RateUnit = "link"
)

// Values implements Choice.
func (RateUnit) Values() []RateUnit {
	return []RateUnit{ReportsPerSecond, FramesPerSecond, BitsPerSecond, LinkShare}
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *RateUnit) UnmarshalText(text []byte) error { return unmarshal(r, text) }

// Pattern is how a load spreads its reports over time.
type Pattern string

// The patterns. All have the same mean rate.
const (
	Steady  Pattern = "steady"
	Poisson Pattern = "poisson"
	Bursts  Pattern = "burst"
)

// Values implements Choice.
func (Pattern) Values() []Pattern { return []Pattern{Steady, Poisson, Bursts} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) error { return unmarshal(p, text) }

// Transport is what a sender does about loss.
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

// Values implements Choice.
func (Transport) Values() []Transport { return []Transport{Reliable, Tofino, Blind} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Transport) UnmarshalText(text []byte) error { return unmarshal(t, text) }

// Congestion is what a sender does when the network marks its frames.
type Congestion string

// The kinds of congestion control.
const (
	DCQCN         Congestion = "dcqcn"
	CongestionOff Congestion = "off"
)

// Values implements Choice.
func (Congestion) Values() []Congestion { return []Congestion{DCQCN, CongestionOff} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Congestion) UnmarshalText(text []byte) error { return unmarshal(c, text) }

// Peer is the kind of program at the other end.
type Peer string

// The peers.
const (
	// PeerDTA tells its region in one SEND, as rocegen's collector does too.
	PeerDTA Peer = "dta"
	// PeerPerftest is the server of ib_write_bw, or for other operations that of
	// ib_read_bw, ib_send_bw or ib_atomic_bw, with or without -R.
	PeerPerftest Peer = "perftest"
	// PeerCM is any program that accepts an RDMA-CM connection: see Options.Region.
	PeerCM Peer = "cm"
)

// Values implements Choice.
func (Peer) Values() []Peer { return []Peer{PeerDTA, PeerPerftest, PeerCM} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Peer) UnmarshalText(text []byte) error { return unmarshal(p, text) }

// Service is the InfiniBand service type of a queue pair.
type Service string

// The service types.
const (
	// ServiceRC is the reliable connection.
	ServiceRC Service = "rc"
	// ServiceUC is the unreliable one, which has WRITEs and SENDs and no ACKs.
	ServiceUC Service = "uc"
)

// Values implements Choice.
func (Service) Values() []Service { return []Service{ServiceRC, ServiceUC} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Service) UnmarshalText(text []byte) error { return unmarshal(s, text) }

// Backend is a way of reaching an interface.
type Backend string

// The backends.
const (
	// Auto takes the first of XDP and Packet that works.
	Auto   Backend = "auto"
	XDP    Backend = "xdp"
	Asavie Backend = "asavie"
	Packet Backend = "packet"
	// Null builds every frame and discards it. It needs no collector and no privilege.
	Null Backend = "null"
)

// Values implements Choice.
func (Backend) Values() []Backend { return []Backend{Auto, XDP, Asavie, Packet, Null} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Backend) UnmarshalText(text []byte) error { return unmarshal(b, text) }

// ZeroCopy says whether AF_XDP may run in zero-copy mode.
type ZeroCopy string

// The choices.
const (
	// ZeroCopyAuto uses it where the driver grants it.
	ZeroCopyAuto ZeroCopy = "auto"
	// ZeroCopyRequire fails where it is not granted.
	ZeroCopyRequire ZeroCopy = "require"
	ZeroCopyOff     ZeroCopy = "off"
)

// Values implements Choice.
func (ZeroCopy) Values() []ZeroCopy { return []ZeroCopy{ZeroCopyAuto, ZeroCopyRequire, ZeroCopyOff} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (z *ZeroCopy) UnmarshalText(text []byte) error { return unmarshal(z, text) }

// Goal is what a Search seeks.
type Goal string

// The goals.
const (
	// GoalRate is the highest rate without loss. READs and messages above the path MTU cannot
	// be offered open-loop, so for them it is the goodput of the reliable transport.
	GoalRate Goal = "rate"
	// GoalBurst is the longest run of back-to-back frames without loss.
	GoalBurst Goal = "burst"
)

// Values implements Choice.
func (Goal) Values() []Goal { return []Goal{GoalRate, GoalBurst} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *Goal) UnmarshalText(text []byte) error { return unmarshal(g, text) }
