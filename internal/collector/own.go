package collector

import (
	"slices"
	"unsafe"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// checkBuffers refuses a program's own memory that cannot be served.
func checkBuffers(buffers []scenario.Buffer) error {
	for i, b := range buffers {
		aligned := b.Address%8 == 0 && uintptr(unsafe.Pointer(unsafe.SliceData(b.Memory)))%8 == 0
		taken := slices.ContainsFunc(buffers[:i], func(other scenario.Buffer) bool { return other.Port == b.Port })
		switch {
		case b.Port == 0 || taken:
			return usage.Errorf("each of the collector's Buffers needs a Port of its own, and one has %d", b.Port)
		case !aligned && len(b.Memory) >= 8 || b.Address+uint64(max(1, len(b.Memory)))-1 < b.Address:
			return usage.Errorf("the Memory and the Address of the Buffer on port %d start at multiples of 8, "+
				"and end within 64 bits", b.Port)
		case len(b.PrivateData) > cm.ReplyPrivateLen:
			return usage.Errorf("the Buffer on port %d has %d bytes of PrivateData, and a REP has room for %d",
				b.Port, len(b.PrivateData), cm.ReplyPrivateLen)
		}
	}
	return nil
}

func (c *Collector) newOwnService(own *scenario.Buffer) *service {
	v := &service{own: own, region: rc.Region{
		Addr: own.Address, RKey: own.RKey, Access: rc.RemoteWrite | rc.RemoteRead | rc.RemoteAtomic, Mem: own.Memory,
	}}
	if own.OnWrite != nil {
		v.region.Write = func(offset int, b []byte) {
			copy(own.Memory[offset:], b)
			own.OnWrite(offset, b)
		}
	}
	v.receiver = func() rc.Receiver {
		return &ownReceiver{receiver: &c.receiver, own: own, inbox: rc.Inbox{Take: own.OnSend}}
	}
	return v
}

// offerBuffer advertises its region as DTA's collector does, unless the program has words of its own.
func (v *service) offerBuffer(private []byte) (*endpoint.Offer, *cm.Rejection) {
	own := v.own
	if own.Accept != nil && !own.Accept(private) {
		return nil, rejectWith("")
	}
	offer := &endpoint.Offer{
		Region: &v.region, Receiver: v.receiver(), Advertisement: own.Greeting, Private: own.PrivateData,
	}
	if own.Greeting == nil && own.PrivateData == nil {
		offer.Advertisement = dta.Region{Addr: own.Address, Len: uint64(len(own.Memory)),
			RKey: own.RKey}.Advertisement()
	}
	return offer, nil
}

// ownReceiver counts as the collector's does, and tells the program.
type ownReceiver struct {
	*receiver
	own   *scenario.Buffer
	inbox rc.Inbox
}

func (r *ownReceiver) Receive(p *roce.Packet) {
	r.receiver.Receive(p)
	if r.own.OnSend != nil {
		r.inbox.Receive(p)
	}
	if r.own.OnImmediate != nil && p.Opcode.Is(roce.HasImmediate) {
		r.own.OnImmediate(p.Immediate)
	}
}
