package hub

import (
	"errors"
	"fmt"
	"sync"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/link/claim"
)

// diversion is the one UDP port whose datagrams the hub takes from the host.
type diversion struct {
	port uint16
	take func([]link.Datagram)

	mutex sync.Mutex
	batch []link.Datagram
}

// Divert implements link.Diverter. Frames that are in a ring when release is
// called are still handed over.
func (h *Hub) Divert(port uint16, take func([]link.Datagram)) (release func(), err error) {
	filter := h.config.Filter
	if filter == nil || port == link.UDPPort {
		return nil, errors.ErrUnsupported
	}
	if !h.diversion.CompareAndSwap(nil, &diversion{port: port, take: take}) {
		return nil, fmt.Errorf("the link's one diversion is %w", datapath.ErrBusy)
	}
	datagrams := datapath.Claim(claim.New(claim.Datagrams, uint32(port)))
	if err := filter.Claim(datagrams); err != nil {
		h.diversion.Store(nil)
		return nil, err
	}
	return func() { filter.Release(datagrams) }, nil
}

// handOver passes on the port's datagrams among frames. The filter has checked
// their address.
func (d *diversion) handOver(frames [][]byte) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.batch = d.batch[:0]
	for _, frame := range frames {
		if datagram, to := link.ParseDatagram(frame); to.Port() == d.port {
			d.batch = append(d.batch, datagram)
		}
	}
	if len(d.batch) > 0 {
		d.take(d.batch)
	}
}
