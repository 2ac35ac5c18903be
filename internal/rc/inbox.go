package rc

import (
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

// InboxLen is how much of each SEND an Inbox keeps.
const InboxLen = 4096

// Inbox is a Receiver for the short SENDs of a handshake.
type Inbox struct {
	// Take is handed each whole SEND, and may keep it.
	Take    func(message []byte)
	partial []byte
}

// Ready implements Receiver.
func (*Inbox) Ready(clock.Time) bool { return true }

// Receive implements Receiver.
func (in *Inbox) Receive(p *roce.Packet) {
	if !p.Opcode.Is(roce.IsSend) {
		return
	}
	if p.Opcode.Is(roce.StartsMessage) {
		in.partial = []byte{}
	}
	in.partial = append(in.partial, p.Payload[:min(len(p.Payload), InboxLen-len(in.partial))]...)
	if p.Opcode.Is(roce.EndsMessage) {
		in.Take(in.partial)
	}
}
