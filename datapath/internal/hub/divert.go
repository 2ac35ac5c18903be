package hub

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/wire"
)

// diversion is the one UDP port whose datagrams the hub takes from the host.
type diversion struct {
	port uint16
	take func([]datapath.Datagram)

	mutex sync.Mutex
	batch []datapath.Datagram
}

// Divert implements datapath.Diverter. Frames that are in a ring when release is
// called are still handed over.
func (h *Hub) Divert(addresses []netip.Addr, port uint16, take func([]datapath.Datagram)) (release func(), err error) {
	filter := h.config.Filter
	if filter == nil || port == wire.UDPPort {
		return nil, errors.ErrUnsupported
	}
	if !h.diversion.CompareAndSwap(nil, &diversion{port: port, take: take}) {
		return nil, fmt.Errorf("the link's one diversion is %w", datapath.ErrBusy)
	}
	release = func() {
		for _, addr := range addresses {
			filter.Restore(netip.AddrPortFrom(addr, port))
		}
	}
	for _, addr := range addresses {
		if err := filter.Divert(netip.AddrPortFrom(addr, port)); err != nil {
			release()
			h.diversion.Store(nil)
			return nil, err
		}
	}
	return release, nil
}

// DivertAdmitted implements datapath.Diverter.
func (h *Hub) DivertAdmitted(to netip.AddrPort, socket int) (datapath.Admission, error) {
	return h.config.Filter.DivertAdmitted(to, socket)
}

// receiver is a hub that has no port, and only hands over the datagrams for one destination.
type receiver struct {
	hub     *Hub
	release func()
}

// NewReceiver makes listeners of all the queues. With a Filter it takes the datagrams from the
// host. Without one the queues must hear no other address. On an error it has closed the parts.
func NewReceiver(c Config, to netip.AddrPort, take func([]datapath.Datagram)) (datapath.Receiver, error) {
	c.Listeners = append(c.Listeners, c.Queues...)
	c.Queues = nil
	c.Origins = nil
	h, err := New(c)
	if err != nil {
		return nil, err
	}
	if c.Filter == nil {
		h.diversion.Store(&diversion{port: to.Port(), take: take})
		return &receiver{hub: h, release: func() {}}, nil
	}
	release, err := h.Divert([]netip.Addr{to.Addr()}, to.Port(), take)
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return &receiver{hub: h, release: sync.OnceFunc(release)}, nil
}

// Dropped returns how many frames found no room. Any goroutine may call it, also after Close.
func (r *receiver) Dropped() uint64 { return r.hub.listenerDrops.Load() }

// Close hands over what has arrived, and gives the interface back.
func (r *receiver) Close() error {
	r.release()
	return r.hub.Close()
}

// handOver passes on the port's datagrams among frames. The filter has checked
// their address.
func (d *diversion) handOver(frames [][]byte) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.batch = d.batch[:0]
	for _, frame := range frames {
		if datagram, to := datapath.ParseDatagram(frame); to.Port() == d.port {
			d.batch = append(d.batch, datagram)
		}
	}
	if len(d.batch) > 0 {
		d.take(d.batch)
	}
}
