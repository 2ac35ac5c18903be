package route_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/usage"
)

const timeout = 30 * time.Second

var (
	ip      = netip.MustParseAddr
	peerMAC = [6]byte{2, 0, 0, 0, 0, 2}
)

// newPair returns a pair whose collector has peerMAC and the address fe80::2.
func newPair(t *testing.T) *lab.Pair {
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Shell(t, pair.Collector, "ip link set eth1 address 02:00:00:00:00:02 && ip addr add fe80::2/64 dev eth1")
	labtest.Shell(t, pair.Sender, "ip addr flush dev eth1 scope link && ip addr add fe80::1/64 dev eth1 nodad")
	return pair
}

func find(n *lab.Namespace, r route.Request) (path *route.Path, err error) {
	err = n.Do(func() (err error) {
		path, err = route.Find(r)
		return err
	})
	return path, err
}

func neighbours(t *testing.T, n *lab.Namespace, r route.Request) (opened *route.Neighbours) {
	t.Helper()
	path, err := find(n, r)
	labtest.Check(t, err)
	labtest.Check(t, n.Do(func() (err error) {
		opened, err = route.OpenNeighbours(path)
		return err
	}))
	t.Cleanup(func() { labtest.Check(t, opened.Close()) })
	return opened
}

func describe(p *route.Path) string {
	text := fmt.Sprintf("%v via %v on %s, mtu %d", p.Src, p.NextHop, p.Wire.Name, p.MTU)
	if p.VLAN != 0 {
		text += fmt.Sprintf(", vlan %d", p.VLAN)
	}
	if p.Foreign {
		text += ", foreign"
	}
	if p.Local {
		text += ", local"
	}
	return text
}

func TestFindFollowsTheTableAndTheCaller(t *testing.T) {
	n := newPair(t).Sender
	labtest.Shell(t, n, "ip route add 2001:db8:1::/48 via 2001:db8::2 mtu 1300")
	peer := lab.CollectorIPv4
	for _, c := range []struct {
		request route.Request
		want    string
	}{
		{route.Request{Dst: peer}, "192.0.2.1 via 192.0.2.2 on eth1, mtu 1500"},
		{route.Request{Dst: ip("2001:db8:1::9")}, "2001:db8::1 via 2001:db8::2 on eth1, mtu 1300"},
		{route.Request{Dst: ip("fe80::2%eth1")}, "fe80::1 via fe80::2 on eth1, mtu 1500"},
		{route.Request{Dst: ip("fe80::2"), Interface: "eth1"}, "fe80::1 via fe80::2 on eth1, mtu 1500"},
		{route.Request{Dst: lab.SenderIPv4}, "192.0.2.1 via 192.0.2.1 on lo, mtu 65536, local"},
		{route.Request{Dst: peer, Src: ip("192.0.2.77")}, "192.0.2.77 via 192.0.2.2 on eth1, mtu 1500, foreign"},
		{route.Request{Dst: peer, VLAN: 5}, "192.0.2.1 via 192.0.2.2 on eth1, mtu 1500, vlan 5, foreign"},
		{
			route.Request{Dst: peer, SrcMAC: net.HardwareAddr{2, 0, 0, 0, 0, 9}},
			"192.0.2.1 via 192.0.2.2 on eth1, mtu 1500, foreign",
		},
	} {
		path, err := find(n, c.request)
		labtest.Check(t, err)
		if got := describe(path); got != c.want {
			t.Errorf("%+v gave %s", c.request, got)
		}
	}
}

func TestFindSaysWhyThereIsNoPath(t *testing.T) {
	n := newPair(t).Sender
	refused := func(r route.Request, is error, want string) {
		t.Helper()
		if _, err := find(n, r); !errors.Is(err, is) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v", r, err)
		}
	}
	refused(route.Request{Dst: ip("2001:db8:1::9")}, route.ErrUnreachable, "no route")
	refused(route.Request{Dst: ip("fe80::2")}, usage.Err, "needs an interface")
	refused(route.Request{Dst: ip("fe80::2%eth1"), Interface: "lo"}, usage.Err, "disagree")
	refused(route.Request{Dst: lab.CollectorIPv4, Src: lab.SenderIPv6}, usage.Err, "different address families")
	refused(route.Request{Dst: ip("ff02::1")}, usage.Err, "multicast")
	refused(route.Request{Dst: lab.CollectorIPv4, Interface: "eth9"}, usage.Err, "this host has lo")
	labtest.Shell(t, n, "ip link set eth1 down")
	refused(route.Request{Dst: lab.CollectorIPv4, Interface: "eth1"}, route.ErrUnreachable, "eth1 is down")
}

func TestResolveFindsTheNextHop(t *testing.T) {
	for name, request := range map[string]route.Request{
		"ARP":          {Dst: lab.CollectorIPv4},
		"ND":           {Dst: lab.CollectorIPv6},
		"link-local":   {Dst: ip("fe80::2%eth1")},
		"gateway":      {Dst: ip("2001:db8:1::9")},
		"ARP by agent": {Dst: lab.CollectorIPv4, Src: ip("192.0.2.77")},
		"ND by agent":  {Dst: lab.CollectorIPv6, Src: ip("2001:db8::77")},
	} {
		t.Run(name, func(t *testing.T) {
			n := newPair(t).Sender
			labtest.Shell(t, n, "ip route add 2001:db8:1::/48 via 2001:db8::2")
			mac, err := neighbours(t, n, request).Resolve(t.Context(), timeout)
			if err != nil || mac != peerMAC {
				t.Errorf("%x, %v", mac, err)
			}
		})
	}
}

// The peer's kernel is the judge of the agent's answers.
func TestTheAgentAnswersForItsAddressAlone(t *testing.T) {
	ours := net.HardwareAddr{2, 0, 0, 0, 0, 0x77}
	for src, dst := range map[netip.Addr]netip.Addr{
		ip("192.0.2.77"):   lab.CollectorIPv4,
		ip("2001:db8::77"): lab.CollectorIPv6,
	} {
		pair := newPair(t)
		neighbours(t, pair.Sender, route.Request{Dst: dst, Src: src, SrcMAC: ours})
		mac, err := neighbours(t, pair.Collector, route.Request{Dst: src}).Resolve(t.Context(), timeout)
		if err != nil || mac != [6]byte(ours) {
			t.Errorf("%v is at %x, %v", src, mac, err)
		}
		other := neighbours(t, pair.Collector, route.Request{Dst: src.Next()})
		mac, err = other.Resolve(t.Context(), 100*time.Millisecond)
		if !errors.Is(err, route.ErrUnreachable) || !strings.Contains(err.Error(), "did not answer") {
			t.Errorf("%v is at %x, %v", src.Next(), mac, err)
		}
	}
}

func TestResolveEndsWithItsContext(t *testing.T) {
	silent := neighbours(t, newPair(t).Sender, route.Request{Dst: ip("192.0.2.99")})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := silent.Resolve(ctx, timeout); !errors.Is(err, context.Canceled) {
		t.Errorf("Resolve gave %v", err)
	}
}

func TestKnownAndStateReadTheTable(t *testing.T) {
	n := newPair(t).Sender
	path, err := find(n, route.Request{Dst: ip("192.0.2.99")})
	labtest.Check(t, err)
	holds := func(mac [6]byte, state string) {
		labtest.Check(t, n.Do(func() error {
			if route.Known(path) != mac || route.State(path) != state {
				return fmt.Errorf("the entry is %x, %s", route.Known(path), route.State(path))
			}
			return nil
		}))
	}
	holds([6]byte{}, "none")
	labtest.Shell(t, n, "ip neigh add 192.0.2.99 lladdr 02:00:00:00:00:02 dev eth1")
	holds(peerMAC, "permanent")
}

func TestLookupTakesAddressesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"[2001:db8::2]":    "2001:db8::2",
		"::ffff:192.0.2.2": "192.0.2.2",
		"fe80::2%eth1":     "fe80::2%eth1",
	} {
		if addr, err := route.Lookup(t.Context(), text, netip.Addr{}); err != nil || addr != ip(want) {
			t.Errorf("%s gave %v, %v", text, addr, err)
		}
	}
	if _, err := route.Lookup(t.Context(), "192.0.2.2:1337", netip.Addr{}); !errors.Is(err, usage.Err) {
		t.Errorf("an address with a port gave %v", err)
	}
}
