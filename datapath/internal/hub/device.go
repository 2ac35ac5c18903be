package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/wire"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/usage"
)

// Device is an interface, with what a link asks of it.
type Device struct {
	*nic.Interface
	Addresses    []netip.Addr
	LargestFrame int
	RxBuffers    int
}

// Find looks up the interface, checks the other fields against it, and fills in their defaults.
func (d *Device) Find(name string) (err error) {
	const shortestFrame, linkHeaders, rxBuffers = 60, wire.EthernetLen + 4, 2048 // the headers have a VLAN tag
	if name == "" {
		return usage.Errorf("no interface is named; name one, such as eth1")
	}
	if d.Interface, err = nic.ByName(name); err != nil {
		return err
	}
	largest := min(linkHeaders+d.MTU, LargestFrame)
	d.LargestFrame = cmp.Or(d.LargestFrame, largest)
	d.RxBuffers = cmp.Or(d.RxBuffers, rxBuffers)
	switch {
	case d.LargestFrame < shortestFrame || d.LargestFrame > largest:
		return usage.Errorf("the largest frame is %d bytes, and %s, with an MTU of %d, allows %d to %d",
			d.LargestFrame, name, d.MTU, shortestFrame, largest)
	case d.RxBuffers < Batch || d.RxBuffers > 1<<20 || d.RxBuffers&(d.RxBuffers-1) != 0:
		return usage.Errorf("the number of receive buffers is a power of two from %d to %d, not %d",
			Batch, 1<<20, d.RxBuffers)
	}
	d.Addresses, err = PlainAddresses(d.Addresses)
	return err
}

// Prepare is Find for a link that is to send. Without addresses, it takes those of the interface.
func (d *Device) Prepare(name string) error {
	switch err := d.Find(name); {
	case err != nil:
		return err
	case !d.Ethernet:
		return usage.Errorf("%s is not an Ethernet interface", name)
	case !d.Up:
		return fmt.Errorf("%s: %w; run `ip link set %[1]s up`", name, datapath.ErrLinkDown)
	case len(d.Addresses) > 0:
		return nil
	}
	prefixes, err := d.Interface.Addresses()
	for _, prefix := range prefixes {
		d.Addresses = append(d.Addresses, prefix.Addr())
	}
	return err
}

// Start waits for carrier, by default for ten seconds, and makes a link of the parts. On an error it
// has closed them.
func (d *Device) Start(ctx context.Context, c Config, timeout time.Duration) (datapath.Link, error) {
	watcher, err := nic.Watch(d.Interface)
	if err == nil {
		c.Status = watcher.Status
		c.Closers = append(c.Closers, watcher.Close)
		err = watcher.AwaitCarrier(ctx, cmp.Or(timeout, 10*time.Second))
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.Addresses = d.Addresses
	c.LargestFrame = d.LargestFrame
	c.RxBuffers = max(c.RxBuffers, d.RxBuffers)
	return Open(c)
}

// Open is New for a backend that has no further use for the Hub.
func Open(c Config) (datapath.Link, error) {
	h, err := New(c)
	if err != nil {
		return nil, err
	}
	return h, nil
}

// PlainAddresses returns the addresses as datapath.Classify finds them in frames: with no zone,
// and IPv4 not mapped into IPv6.
func PlainAddresses(addresses []netip.Addr) ([]netip.Addr, error) {
	plain := make([]netip.Addr, len(addresses))
	for i, addr := range addresses {
		if !addr.IsValid() {
			return nil, usage.Errorf("address %d of the link is the zero netip.Addr", i)
		}
		plain[i] = addr.Unmap().WithZone("")
	}
	return plain, nil
}
