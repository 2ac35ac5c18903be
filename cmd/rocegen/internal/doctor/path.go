package doctor

import (
	"errors"
	"net"

	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/roce"
)

// examinePath makes the checks that each build on those before.
func (e *examination) examinePath(host string, p *route.Path, routeErr error, carrier bool) {
	lacking := ""
	if !e.note("route", judgeRoute(host, p, routeErr, e.options.NextHopMAC != nil)) {
		lacking = "a route"
	} else if !carrier {
		lacking = "carrier"
	}
	step := func(name string, check func(*route.Path) Check) bool {
		if lacking != "" {
			return e.note(name, verdict(Skip, "it needs %s", lacking))
		}
		return e.note(name, check(p))
	}
	if !step("neighbour", e.neighbour) {
		lacking = "the next hop's address"
	}
	step("mtu", e.mtu)
	if e.describesPeer() {
		step("peer", e.peer)
	} else {
		step("cm probe", e.probe)
	}
}

func judgeRoute(host string, p *route.Path, err error, forced bool) Check {
	var lookup *net.DNSError
	switch {
	case errors.As(err, &lookup):
		return verdict(Fail, "%v", err).fix("getent hosts %s", host)
	case err != nil:
		return verdict(Fail, "%v", err).fix("sudo ip route add %s via GATEWAY", host)
	case p.Local && !forced:
		return verdict(Fail, "%v is an address of this host, and rocegen's frames leave on the wire; "+
			"put the collector on another host or in a namespace", p.Dst).fix("rocegen demo")
	case !p.Wire.Ethernet:
		return verdict(Fail, "it leads through %s, which is not Ethernet",
			p.Wire.Name).fix("sudo ip route replace %v dev IFACE", p.Dst)
	case p.NextHop != p.Dst:
		return verdict(OK, "%v from %v on %s, by way of %v", p.Dst, p.Src, p.Routed.Name, p.NextHop)
	}
	return verdict(OK, "%v from %v on %s", p.Dst, p.Src, p.Routed.Name)
}

func (e *examination) neighbour(p *route.Path) Check {
	if err := node.ResolveNeighbour(e.ctx, p, e.options); err != nil {
		return verdict(Fail, "%v", err).fix("sudo ip neigh replace %v lladdr MAC dev %s", p.NextHop, p.Routed.Name)
	}
	return verdict(OK, "%v is at %v", p.NextHop, net.HardwareAddr(p.DstMAC[:]))
}

// mtu pings with packets as long as the longest frames, since a peer accepts a
// connection at a path MTU that the hops between cannot carry.
func (e *examination) mtu(p *route.Path) Check {
	ipv6 := p.Dst.Is6()
	mtu, err := node.FitMTU(p, e.options)
	if err != nil {
		return verdict(Fail, "%v", err).fix("sudo ip link set %s mtu %d",
			p.Routed.Name, max(roce.MTU(e.options.MTU), roce.MinMTU).LinkMTU(ipv6))
	}
	untested := func(why string) Check {
		return verdict(OK, "path MTU %d fits the link MTU of %d; the hops beyond are untested, as %s", mtu, p.MTU, why)
	}
	if p.Foreign || e.options.NextHopMAC != nil {
		return untested("a ping would not take the overridden path")
	}
	ping, err := openPinger(p)
	if err != nil {
		return untested("pinging takes CAP_NET_RAW")
	}
	defer ping.Close()
	sizes := []int{shortestPing}
	for m := roce.MinMTU; m <= mtu; m *= 2 {
		sizes = append(sizes, m.LinkMTU(ipv6))
	}
	longest := ping.longest(e.ctx, sizes, e.options.Timeout/4)
	lost := verdict(Fail, "pings of %d bytes pass, but not of the %d that path MTU %d takes: "+
		"a hop or the collector has a smaller MTU than %s", longest, mtu.LinkMTU(ipv6), mtu, p.Routed.Name)
	switch fits := roce.LargestMTU(longest, ipv6); {
	case longest == 0:
		return untested("the collector answers no ping")
	case fits == 0:
		return lost.fix("sudo ip link set IFACE mtu %d, on every hop", mtu.LinkMTU(ipv6))
	case fits < mtu:
		return lost.fix("rocegen send %v --mtu %d", p.Dst, fits)
	}
	return verdict(OK, "path MTU %d: a ping of %d bytes passes unfragmented", mtu, longest)
}
