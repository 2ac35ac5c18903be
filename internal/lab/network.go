package lab

import (
	"errors"
	"fmt"
	"os"

	"github.com/vishvananda/netlink"
)

const tapName = "tap0"

// network is all that the guest and the host command can reach: each other. The
// namespace bridge has QEMU, whose tap is bridged to a veth in the namespace host.
type network struct{ bridge, host *Namespace }

func newNetwork() (n *network, err error) {
	n = new(network)
	if n.bridge, err = NewNamespace(); err == nil {
		n.host, err = NewNamespace()
	}
	if err == nil {
		err = n.wire()
	}
	if err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

func (n *network) wire() error {
	const port, burst = "host", 10000
	if err := Join(n.host, Interface, n.bridge, port, Wire{}); err != nil {
		return err
	}
	links := n.bridge.Netlink
	snooping := false // or a new bridge drops neighbour solicitations for a while
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br0", TxQLen: -1}, MulticastSnooping: &snooping}
	if err := links.LinkAdd(bridge); err != nil {
		return fmt.Errorf("make a bridge: %w; the kernel may lack its module: run `sudo modprobe bridge`", err)
	}
	tap := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: tapName}, Mode: netlink.TUNTAP_MODE_TAP, Flags: netlink.TUNTAP_NO_PI,
	}
	if err := n.bridge.Do(func() error { return links.LinkAdd(tap) }); err != nil {
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
			return fmt.Errorf("the guest's network needs /dev/net/tun: %w; run `sudo modprobe tun`, "+
				"or give a container that device", err)
		}
		return fmt.Errorf("make the guest's tap device: %w", err)
	}
	veth, err := links.LinkByName(port)
	if err != nil {
		return err
	}
	return errors.Join(
		links.LinkSetTxQLen(tap, burst), links.LinkSetMaster(tap, bridge), links.LinkSetMaster(veth, bridge),
		links.LinkSetUp(tap), links.LinkSetUp(bridge), n.host.Up(Interface, Host(1)...))
}

func (n *network) close() {
	n.bridge.Close()
	n.host.Close()
}
