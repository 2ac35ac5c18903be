package sender

import (
	"math"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// FramesPerReport returns how many frames a report takes, on average over the stream's mix.
func (st *Stream) FramesPerReport() float64 { return st.mean(st.mix, (*Stream).ownFrames) }

// PayloadPerReport returns how many bytes of payload a report takes, likewise.
func (st *Stream) PayloadPerReport() float64 {
	return st.mean(st.mix, func(member *Stream) float64 {
		_, bytes := member.qps[0].target.Cost(st.dialer.Node.MTU)
		return bytes
	})
}

// BitsPerReport returns how many bits a report takes on the wire, likewise.
func (st *Stream) BitsPerReport() float64 { return st.mean(st.mix, (*Stream).ownBits) }

func (st *Stream) ownFrames() float64 {
	frames, _ := st.qps[0].target.Cost(st.dialer.Node.MTU)
	return frames
}

func (st *Stream) ownBits() float64 {
	qp := st.qps[0]
	mtu := st.dialer.Node.MTU
	wire := func(op roce.Opcode, payload int) float64 {
		p := roce.Packet{BTH: roce.BTH{Opcode: op}}
		if op.Is(roce.HasPayload) {
			p.Payload = make([]byte, payload)
		}
		return 8 * float64(qp.Conn.Flow.HeaderLen()+p.Len()+roce.WireOverhead)
	}
	frames, bytes := qp.target.Cost(mtu)
	opcode := qp.target.Effect().Opcode
	t := &qp.target
	if t.Size <= int(mtu) && t.Records == nil {
		return frames * wire(opcode, int(math.Round(bytes/frames)))
	}
	// The headers of the whole message, and then a bare BTH for each further frame.
	further := mtu.Frames(t.Size) - 1
	message := wire(opcode, t.Size-further*int(mtu)) + float64(further)*wire(roce.WriteMiddle, int(mtu))
	if t.Records == nil {
		return message
	}
	if tail := &t.Records.Ring.Tail; tail.Exists() {
		message += wire(roce.WriteOnly, tail.Len)
	}
	return message / float64(t.Batch)
}

// reportRate returns a rate of a mix, or of the stream's own primitive, in reports a second.
func (st *Stream) reportRate(mix workload.Mix, r scenario.Rate) (float64, error) {
	wire := st.dialer.Node.Path.Wire
	switch r.Unit {
	case scenario.FramesPerSecond:
		return r.Value / st.mean(mix, (*Stream).ownFrames), nil
	case scenario.BitsPerSecond:
		return r.Value / st.mean(mix, (*Stream).ownBits), nil
	case scenario.LinkShare:
		if wire.Speed == 0 {
			return 0, usage.Errorf("interface %s does not tell its speed, so %v cannot be a share of it; "+
				"give a bit rate such as 10Gbps", wire.Name, option.Rate)
		}
		return r.Value * float64(wire.Speed) / st.mean(mix, (*Stream).ownBits), nil
	}
	return r.Value, nil
}
