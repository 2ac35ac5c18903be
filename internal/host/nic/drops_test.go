package nic

import (
	"net"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// Neither a veth nor QEMU's igb counts what it has no room for, so the bytes that a veth
// sends stand in for a NIC's drops.
func TestDropsAreTheRiseBetweenOpeningAndClosing(t *testing.T) {
	const sent = 1000
	drivers["stand-in"] = Driver{drops: func(s *netlink.LinkStatistics) uint64 { return s.TxBytes }}
	defer delete(drivers, "stand-in")
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Shell(t, pair.Sender, "sysctl -q net.ipv6.conf.eth1.disable_ipv6=1; "+
		"ip neigh add 192.0.2.9 lladdr 02:00:00:00:00:09 dev eth1")
	labtest.Check(t, pair.Sender.Do(func() error {
		iface, err := ByName(lab.Interface)
		if err != nil {
			return err
		}
		iface.Driver = "stand-in"
		conn, err := net.Dial("udp4", "192.0.2.9:9")
		if err != nil {
			return err
		}
		defer conn.Close()
		const headers = 14 + 20 + 8
		send := func() { _, _ = conn.Write(make([]byte, sent-headers)) } // the count shows a failure
		send()
		drops, err := CountDrops(iface)
		if err != nil {
			return err
		}
		send()
		err = drops.Close()
		send()
		if drops.Count() != sent {
			t.Errorf("counted %d", drops.Count())
		}
		return err
	}))
}
