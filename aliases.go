package rocegen

import "github.com/rocegen/rocegen/scenario"

// The descriptions of a run, and of what came of it. Package scenario documents them.
type (
	Options          = scenario.Options
	Link             = scenario.Link
	Network          = scenario.Network
	Trace            = scenario.Trace
	Region           = scenario.Region
	Remote           = scenario.Remote
	Shard            = scenario.Shard
	Records          = scenario.Records
	Events           = scenario.Events
	Load             = scenario.Load
	Rate             = scenario.Rate
	Step             = scenario.Step
	Summary          = scenario.Summary
	CollectorOptions = scenario.CollectorOptions
	FixedPair        = scenario.FixedPair
	Buffer           = scenario.Buffer
	CollectorSummary = scenario.CollectorSummary
	StoreOptions     = scenario.StoreOptions
	Answer           = scenario.Answer
)

// The types with named values.
type (
	Primitive  = scenario.Primitive
	Operation  = scenario.Operation
	Hash       = scenario.Hash
	Keys       = scenario.Keys
	RateUnit   = scenario.RateUnit
	Pattern    = scenario.Pattern
	TimeUnit   = scenario.TimeUnit
	Transport  = scenario.Transport
	Congestion = scenario.Congestion
	Peer       = scenario.Peer
	Service    = scenario.Service
	Backend    = scenario.Backend
	ZeroCopy   = scenario.ZeroCopy
)

// Their values, and the Options.Size of empty messages.
const (
	KeyWrite     = scenario.KeyWrite
	Append       = scenario.Append
	KeyIncrement = scenario.KeyIncrement
	Postcard     = scenario.Postcard
	Plain        = scenario.Plain
	Record       = scenario.Record

	OpWrite          = scenario.OpWrite
	OpWriteImmediate = scenario.OpWriteImmediate
	OpSend           = scenario.OpSend
	OpSendImmediate  = scenario.OpSendImmediate
	OpRead           = scenario.OpRead
	OpFetchAdd       = scenario.OpFetchAdd
	OpCompareSwap    = scenario.OpCompareSwap

	HashDTA         = scenario.HashDTA
	HashIndependent = scenario.HashIndependent

	Sequential = scenario.Sequential
	Uniform    = scenario.Uniform
	Zipf       = scenario.Zipf

	ReportsPerSecond = scenario.ReportsPerSecond
	FramesPerSecond  = scenario.FramesPerSecond
	BitsPerSecond    = scenario.BitsPerSecond
	LinkShare        = scenario.LinkShare

	Seconds      = scenario.Seconds
	Milliseconds = scenario.Milliseconds
	Microseconds = scenario.Microseconds
	Nanoseconds  = scenario.Nanoseconds

	Steady  = scenario.Steady
	Poisson = scenario.Poisson
	Bursts  = scenario.Bursts

	Reliable = scenario.Reliable
	Tofino   = scenario.Tofino
	Blind    = scenario.Blind

	DCQCN         = scenario.DCQCN
	CongestionOff = scenario.CongestionOff

	PeerDTA      = scenario.PeerDTA
	PeerPerftest = scenario.PeerPerftest
	PeerCM       = scenario.PeerCM

	ServiceRC = scenario.ServiceRC
	ServiceUC = scenario.ServiceUC

	XDP    = scenario.XDP
	Asavie = scenario.Asavie
	Packet = scenario.Packet
	Null   = scenario.Null

	ZeroCopyRequire = scenario.ZeroCopyRequire
	ZeroCopyOff     = scenario.ZeroCopyOff

	Empty = scenario.Empty
)
