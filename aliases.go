package rocegen

import "github.com/rocegen/rocegen/scenario"

type (
	// Options is [scenario.Options].
	Options = scenario.Options
	// Link is [scenario.Link].
	Link = scenario.Link
	// Network is [scenario.Network].
	Network = scenario.Network
	// Trace is [scenario.Trace].
	Trace = scenario.Trace
	// Region is [scenario.Region].
	Region = scenario.Region
	// Remote is [scenario.Remote].
	Remote = scenario.Remote
	// Shard is [scenario.Shard].
	Shard = scenario.Shard
	// Records is [scenario.Records].
	Records = scenario.Records
	// Events is [scenario.Events].
	Events = scenario.Events
	// Load is [scenario.Load].
	Load = scenario.Load
	// Rate is [scenario.Rate].
	Rate = scenario.Rate
	// Step is [scenario.Step].
	Step = scenario.Step
	// Summary is [scenario.Summary].
	Summary = scenario.Summary
	// CollectorOptions is [scenario.CollectorOptions].
	CollectorOptions = scenario.CollectorOptions
	// FixedPair is [scenario.FixedPair].
	FixedPair = scenario.FixedPair
	// Buffer is [scenario.Buffer].
	Buffer = scenario.Buffer
	// CollectorSummary is [scenario.CollectorSummary].
	CollectorSummary = scenario.CollectorSummary
	// StoreOptions is [scenario.StoreOptions].
	StoreOptions = scenario.StoreOptions
	// Answer is [scenario.Answer].
	Answer = scenario.Answer
)

type (
	// Primitive is [scenario.Primitive].
	Primitive = scenario.Primitive
	// Operation is [scenario.Operation].
	Operation = scenario.Operation
	// Hash is [scenario.Hash].
	Hash = scenario.Hash
	// Keys is [scenario.Keys].
	Keys = scenario.Keys
	// RateUnit is [scenario.RateUnit].
	RateUnit = scenario.RateUnit
	// Pattern is [scenario.Pattern].
	Pattern = scenario.Pattern
	// TimeUnit is [scenario.TimeUnit].
	TimeUnit = scenario.TimeUnit
	// Transport is [scenario.Transport].
	Transport = scenario.Transport
	// Congestion is [scenario.Congestion].
	Congestion = scenario.Congestion
	// Peer is [scenario.Peer].
	Peer = scenario.Peer
	// Service is [scenario.Service].
	Service = scenario.Service
	// Backend is [scenario.Backend].
	Backend = scenario.Backend
	// ZeroCopy is [scenario.ZeroCopy].
	ZeroCopy = scenario.ZeroCopy
)

// The named values of those types, and the Options.Size of empty messages.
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
