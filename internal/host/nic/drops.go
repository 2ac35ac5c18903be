package nic

import (
	"fmt"
	"sync"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Drops counts the frames that a NIC had no room for, from its own counters. Those
// cannot tell our frames from the host's. Any goroutine may use it.
type Drops struct {
	iface *Interface

	mutex   sync.Mutex
	handle  *netlink.Handle // nil once closed
	tool    *ethtool.Ethtool
	reading uint64 // the NIC's own total, when it was last read
	count   uint64
}

// CountDrops starts at 0.
func CountDrops(iface *Interface) (*Drops, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	d := &Drops{iface: iface, handle: handle}
	if iface.Quirks().dropStatistic != "" {
		d.tool, _ = ethtool.NewEthtool() // without it, the link's statistics still count
	}
	d.reading, _ = d.read()
	return d, nil
}

func (d *Drops) read() (total uint64, ok bool) {
	link, err := d.handle.LinkByIndex(d.iface.Index)
	if err != nil || link.Attrs().Statistics == nil {
		return 0, false
	}
	quirks := d.iface.Quirks()
	total = quirks.dropsOn(runningVersion(), link.Attrs().Statistics)
	if d.tool == nil {
		return total, true
	}
	statistics, err := d.tool.Stats(link.Attrs().Name)
	return total + statistics[quirks.dropStatistic], err == nil
}

// Count returns the drops so far, or after Close those until then.
func (d *Drops) Count() uint64 {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.handle == nil {
		return d.count
	}
	if total, ok := d.read(); ok {
		d.note(total)
	}
	return d.count
}

func (d *Drops) note(total uint64) {
	if total < d.reading { // a reset of the NIC has cleared its counters
		d.reading = 0
	}
	d.count += total - d.reading
	d.reading = total
}

// Close takes a last reading. Call it once.
func (d *Drops) Close() error {
	d.Count()
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.handle.Close()
	d.handle = nil
	if d.tool != nil {
		d.tool.Close()
	}
	return nil
}
