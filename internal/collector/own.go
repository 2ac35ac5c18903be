package collector

import (
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// Own is a program's own memory on a port, field for field as the root package exports it.
type Own struct {
	Port                  uint16
	Memory                []byte
	Address               uint64
	RKey                  roce.RKey
	Greeting, PrivateData []byte
	Accept                func(privateData []byte) bool
	OnWrite               func(offset int, data []byte)
	OnImmediate           func(value uint32)
	OnSend                func(message []byte)
}

func (c *Collector) newOwnService(own *Own) *service {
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

// offer greets as DTA's collector does, unless the program has words of its own.
func (own *Own) offer(v *service, private []byte) (*endpoint.Offer, *cm.Rejection) {
	if own.Accept != nil && !own.Accept(private) {
		return nil, rejectWith("")
	}
	offer := &endpoint.Offer{
		Region: &v.region, Receiver: v.receiver(), Greeting: own.Greeting, Private: own.PrivateData,
	}
	if own.Greeting == nil && own.PrivateData == nil {
		offer.Greeting = dta.Region{Addr: own.Address, Len: uint64(len(own.Memory)), RKey: own.RKey}.Advertisement()
	}
	return offer, nil
}

// ownReceiver counts as the collector's does, and tells the program.
type ownReceiver struct {
	*receiver
	own   *Own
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
