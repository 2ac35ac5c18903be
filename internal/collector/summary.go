package collector

import (
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/rc"
)

// Summary is what a collector has done so far.
type Summary struct {
	Backend string        `json:"backend"`
	Mode    datapath.Mode `json:"mode,omitempty"`
	// Connections counts all that were ever established.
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
	FramesMissed   uint64 `json:"uc_frames_missed"`
	MessagesBroken uint64 `json:"uc_messages_broken"`
	// Dropped counts the frames that arrived and were not executed, by reason.
	Dropped  map[string]uint64 `json:"dropped"`
	Injected map[string]uint64 `json:"injected,omitempty"`
	Seconds  float64           `json:"seconds"`
	// These three are those of node.Arrivals.
	ViaOtherQueues uint64 `json:"frames_via_other_queues"`
	Steering       string `json:"steering_command,omitempty"`
	DroppedInNIC   uint64 `json:"frames_dropped_in_nic"`
}

// Summary may be called from any goroutine, also after Close.
func (c *Collector) Summary() Summary {
	n, injected := c.Node.Counters()
	arrivals := c.Node.Arrivals()
	return Summary{
		Backend: c.Node.Info.Backend, Mode: c.Node.Info.Mode,
		Connections: n.Connections, Open: n.Open, Left: n.Left, Rejected: n.Rejected - min(n.Rejected, c.notes.Load()),
		Evicted:        n.Evicted,
		FramesExecuted: n.Outcomes[rc.Executed], BytesExecuted: n.Bytes,
		Sends: c.receiver.sends.Load(), Immediates: c.receiver.immediates.Load(),
		FramesMissed: n.Losses.Frames, MessagesBroken: n.Losses.Messages,
		NAKs: n.NAKsSent(), CNPs: n.CNPsSent, Dropped: n.Dropped(), Injected: injected,
		ViaOtherQueues: arrivals.ViaOtherQueues, Steering: arrivals.Steering, DroppedInNIC: arrivals.DroppedInNIC,
		Seconds: c.Node.Workers[0].Now().Sub(c.started).Seconds(),
	}
}

// Quiesce returns when every worker has begun a new turn. What was acknowledged
// before the call is then safe to read in the stores.
func (c *Collector) Quiesce() {
	for _, worker := range c.Node.Workers {
		worker.Call(func(clock.Time) {})
	}
}
