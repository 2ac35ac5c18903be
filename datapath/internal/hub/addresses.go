package hub

import (
	"net/netip"
	"slices"
)

// AddressFilter is a Filter that also has to know the link's addresses.
type AddressFilter interface {
	AddAddress(netip.Addr) error
	RemoveAddress(netip.Addr)
}

// setAddresses needs the mutex, once the hub runs.
func (h *Hub) setAddresses(addresses []netip.Addr) {
	const few = 8
	h.config.Addresses, h.many = addresses, nil
	if len(addresses) > few {
		h.many = map[netip.Addr]bool{}
		for _, addr := range addresses {
			h.many[addr] = true
		}
	}
}

// AddAddress has the link receive on one more address.
func (h *Hub) AddAddress(addr netip.Addr) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if filter, ok := h.config.Filter.(AddressFilter); ok {
		if err := filter.AddAddress(addr); err != nil {
			return err
		}
	}
	h.setAddresses(append(slices.Clip(h.config.Addresses), addr))
	return nil
}

// RemoveAddress leaves the frames for an address to the host.
func (h *Hub) RemoveAddress(addr netip.Addr) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if filter, ok := h.config.Filter.(AddressFilter); ok {
		filter.RemoveAddress(addr)
	}
	h.setAddresses(slices.DeleteFunc(slices.Clone(h.config.Addresses), func(a netip.Addr) bool { return a == addr }))
}
