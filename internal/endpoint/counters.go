package endpoint

import (
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// Drop is why a well-formed frame reached no protocol machine.
type Drop uint8

// The reasons.
const (
	BadICRC Drop = iota
	WrongPartition
	WrongTransport
	UnknownQP
	WrongSource // the queue pair or connection belongs to another address
	NotConnected
	BadCM
	Flood
	OverRate
	NotAllowed // a REQ from a source that is not admitted

	noDrop
)

var dropNames = [noDrop]string{
	"bad_icrc", "wrong_partition", "wrong_transport", "unknown_queue_pair", "wrong_source",
	"not_connected", "bad_cm_message", "cm_flood", "over_max_rate", "not_allowed",
}

// Counters count what an endpoint has seen and done.
type Counters struct {
	Port      datapath.Counters
	Malformed [roce.NumVerdicts]uint64
	Drops     [noDrop]uint64
	Outcomes  [rc.NumOutcomes]uint64

	Losses rc.Losses

	Bytes    uint64 // of payload executed
	CNPsSent uint64

	Connections uint64 // accepted and established
	Open        uint64 // of those, how many still are
	Left        uint64 // and how many the peer ended with a DREQ
	Rejected    uint64
	Evicted     uint64
}

// Counters returns a copy of the counters.
func (e *Endpoint) Counters() Counters {
	if !e.stopped { // the port may be closed afterwards
		e.counters.Port = e.port.Counters()
	}
	e.counters.Open = uint64(e.established)
	return e.counters
}

// Add adds d to c.
func (c *Counters) Add(d *Counters) {
	add := func(to, from []uint64) {
		for i, n := range from {
			to[i] += n
		}
	}
	c.Port.Add(d.Port)
	add(c.Malformed[:], d.Malformed[:])
	add(c.Drops[:], d.Drops[:])
	add(c.Outcomes[:], d.Outcomes[:])
	c.Losses.Frames += d.Losses.Frames
	c.Losses.Messages += d.Losses.Messages
	c.Bytes += d.Bytes
	c.CNPsSent += d.CNPsSent
	c.Connections += d.Connections
	c.Open += d.Open
	c.Left += d.Left
	c.Rejected += d.Rejected
	c.Evicted += d.Evicted
}

// NAKsSent returns how many requests were answered with a NAK.
func (c *Counters) NAKsSent() (n uint64) {
	for outcome, count := range c.Outcomes {
		if rc.Outcome(outcome).NAKed() {
			n += count
		}
	}
	return n
}

// Dropped returns the frames that arrived and were not executed, by reason. It
// leaves out the reasons that count none.
func (c *Counters) Dropped() map[string]uint64 {
	dropped := map[string]uint64{}
	put := func(reason string, n uint64) {
		if n > 0 {
			dropped[reason] = n
		}
	}
	put("receive_ring_full", c.Port.RxDropped)
	for verdict, n := range c.Malformed {
		put(roce.Verdict(verdict).String(), n)
	}
	for drop, n := range c.Drops {
		put(dropNames[drop], n)
	}
	for outcome, n := range c.Outcomes {
		if rc.Outcome(outcome) != rc.Executed {
			put(rc.Outcome(outcome).String(), n)
		}
	}
	return dropped
}
