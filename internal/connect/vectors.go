package connect

import (
	"cmp"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// This file makes test vectors. With the null backend and the reliable transport, a correct responder
// answers each frame before the next is built, so a recording has both directions and is the same each time.

// vectorQPN is ours, unless the options name one.
const vectorQPN = 0x12

// idealPeer is a port that answers what it is sent. It belongs to the worker.
type idealPeer struct {
	datapath.Port
	responder *rc.Responder
	ours      roce.QPN

	slots   datapath.Slots // of the last Reserve
	size    int
	answers [][]byte
}

func (p *idealPeer) wrap(port datapath.Port) datapath.Port {
	p.Port = port
	return p
}

func (p *idealPeer) check(r *Request) error {
	length := cmp.Or(r.RegionLength, r.regionOf(&r.Remote[0]).Len)
	if len(r.Link.Queues) > 1 || r.Link.AllQueues || r.checkOneQueuePair() != nil || length > rc.MaxMessage {
		return usage.Errorf("with %v null, %v reliable records the answers of one queue pair on one queue, "+
			"whose region has at most 1Gi", option.Backend, option.Transport)
	}
	return nil
}

// start sets the responder up with a region of zeros.
func (p *idealPeer) start(r *Request, remote *scenario.Remote, mtu roce.MTU) {
	const resources = 128
	region := r.regionOf(remote)
	p.ours = remote.LocalQPN
	p.responder = rc.NewResponder(rc.ResponderConfig{
		MTU: mtu, PSN: remote.PSN, Resources: resources, Receiver: &rc.Inbox{Take: func([]byte) {}},
		Region: &rc.Region{
			Addr: region.Addr, RKey: region.RKey, Access: rc.RemoteWrite | rc.RemoteRead | rc.RemoteAtomic,
			Mem: make([]byte, cmp.Or(r.RegionLength, region.Len)),
		},
	})
}

// Reserve implements datapath.Port.
func (p *idealPeer) Reserve(n, size int) datapath.Slots {
	p.slots, p.size = p.Port.Reserve(n, size), size
	return p.slots
}

// Commit implements datapath.Port.
func (p *idealPeer) Commit(n int) {
	for i := range n {
		var f roce.Frame
		if roce.Parse(p.slots.At(i)[:p.size], &f) != roce.Accepted || !f.ValidICRC() {
			continue
		}
		p.responder.Handle(0, &f.Packet, false)
		back := f.Flow
		back.SrcMAC, back.DstMAC, back.Src, back.Dst = f.DstMAC, f.SrcMAC, f.Dst, f.Src
		for answer := new(roce.Packet); p.responder.Next(answer); p.responder.Sent() {
			answer.DestQP, answer.PKey, answer.MigReq = p.ours, f.PKey, true
			p.answers = append(p.answers, roce.Encode(nil, &back, answer))
		}
	}
	p.Port.Commit(n)
}

// Receive implements datapath.Port.
func (p *idealPeer) Receive() (answers [][]byte) {
	answers, p.answers = p.answers, nil
	return answers
}
