package collector

import (
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/scenario"
)

// Summary may be called from any goroutine, also after Close.
func (c *Collector) Summary() scenario.CollectorSummary {
	n, injected := c.Node.Counters()
	arrivals := c.Node.Arrivals()
	s := scenario.CollectorSummary{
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
	c.consumer.summarize(&s)
	return s
}

// Quiesce returns when every worker has begun a new turn. What was acknowledged
// before the call is then safe to read in the stores.
func (c *Collector) Quiesce() {
	for _, worker := range c.Node.Workers {
		worker.Call(func(clock.Time) {})
	}
}
