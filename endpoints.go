package rocegen

import (
	"net/netip"
	"slices"
	"unsafe"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/roce"
)

// FixedPair is a queue pair of a Collector that takes frames with no handshake, as a
// switch or an FPGA sends them.
type FixedPair struct {
	QPN roce.QPN
	// PSN is the first that it expects.
	PSN roce.PSN
	// Peer is the only address that it takes frames from. Answers go to PeerQPN, which UC does not need.
	Peer    netip.Addr
	PeerQPN roce.QPN
	// Port is that of its store, 1337 by default. The peer knows that by Address and RKey.
	Port    uint16
	Address uint64
	RKey    roce.RKey
	// Service is ServiceRC by default.
	Service Service
}

func (o *CollectorOptions) fixedPairs(c *checker) (all []collector.Fixed) {
	within(c, "the length of CollectorOptions.Fixed", len(o.Fixed), collector.MaxConnections)
	for _, p := range o.Fixed {
		service := p.Service.opcode(c, "the service of CollectorOptions.Fixed")
		if p.QPN <= cm.QP || max(p.QPN, p.PeerQPN) > roce.Mask24 || p.PSN > roce.Mask24 || !p.Peer.IsValid() ||
			p.PeerQPN <= cm.QP && service == roce.RC {
			c.fault("CollectorOptions.Fixed needs a peer's address, QPNs of at least 2, and QPNs and a PSN of 24 bits")
		}
		all = append(all, collector.Fixed{
			QPN: p.QPN, PSN: p.PSN, Peer: endpoint.Peer{Addr: p.Peer.Unmap().WithZone(""), QPN: p.PeerQPN},
			Port: p.Port, Addr: p.Address, RKey: p.RKey, Service: service,
		})
	}
	return all
}

// Buffer is a program's own memory, which a Collector serves on an RDMA-CM port in place of
// any store there. Its functions may be nil. They run on the collector's workers, side by side
// if there are several, before the frame is acknowledged, and must not call the Collector.
type Buffer struct {
	Port uint16
	// Memory may be read from a function, after Collector.Sync, and after Close.
	Memory []byte
	// Address and RKey are what senders know Memory by. Address is a multiple of 8.
	Address uint64
	RKey    roce.RKey
	// Greeting is sent to each sender as a SEND, and PrivateData goes into the REP. If both
	// are nil, the buffer greets as a DTA collector does.
	Greeting, PrivateData []byte
	// Accept is shown the 56 bytes of each REQ's private data, and says whether to connect.
	Accept func(privateData []byte) bool
	// OnWrite is told of each frame of a WRITE, once its data is in Memory. The slice is
	// valid during the call.
	OnWrite func(offset int, data []byte)
	// OnImmediate is handed the immediate data of WRITEs and SENDs.
	OnImmediate func(value uint32)
	// OnSend is handed each SEND, cut to 4,096 bytes.
	OnSend func(message []byte)
}

func (o *CollectorOptions) buffers(c *checker) (all []collector.Own) {
	for _, b := range o.Buffers {
		aligned := b.Address%8 == 0 && uintptr(unsafe.Pointer(unsafe.SliceData(b.Memory)))%8 == 0
		switch {
		case b.Port == 0 || slices.ContainsFunc(all, func(other collector.Own) bool { return other.Port == b.Port }):
			c.fault("each of the collector's Buffers needs a Port of its own, and one has %d", b.Port)
		case !aligned && len(b.Memory) >= 8 || b.Address+uint64(max(1, len(b.Memory)))-1 < b.Address:
			c.fault("the Memory and the Address of the Buffer on port %d start at multiples of 8, "+
				"and end within 64 bits", b.Port)
		case len(b.PrivateData) > cm.ReplyPrivateLen:
			c.fault("the Buffer on port %d has %d bytes of PrivateData, and a REP has room for %d",
				b.Port, len(b.PrivateData), cm.ReplyPrivateLen)
		}
		all = append(all, collector.Own(b))
	}
	return all
}

// Sync returns when all that senders have had acknowledged can be read in the Buffers, and
// in what their functions have changed.
func (c *Collector) Sync() { c.running.Quiesce() }
