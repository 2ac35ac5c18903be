package lab

import (
	"errors"
	"net/netip"
)

// Interface is the name of the interface in both namespaces of a Pair.
const Interface = "eth1"

// The addresses of a Pair, from the ranges that are kept for documentation.
var (
	SenderIPv4    = netip.MustParseAddr("192.0.2.1")
	CollectorIPv4 = netip.MustParseAddr("192.0.2.2")
	SenderIPv6    = netip.MustParseAddr("2001:db8::1")
	CollectorIPv6 = netip.MustParseAddr("2001:db8::2")
)

// Host returns the two addresses that end in n, with the lab's prefixes.
func Host(n uint8) []netip.Prefix {
	v4 := SenderIPv4.As4()
	v6 := SenderIPv6.As16()
	v4[3] = n
	v6[15] = n
	return []netip.Prefix{netip.PrefixFrom(netip.AddrFrom4(v4), 24), netip.PrefixFrom(netip.AddrFrom16(v6), 64)}
}

// Pair is two namespaces with a veth pair between them.
type Pair struct{ Sender, Collector *Namespace }

// NewPair makes a pair.
func NewPair(w Wire) (p *Pair, err error) {
	p = new(Pair)
	if p.Sender, err = NewNamespace(); err == nil {
		p.Collector, err = NewNamespace()
	}
	if err == nil {
		err = Join(p.Sender, Interface, p.Collector, Interface, w)
	}
	if err == nil {
		err = errors.Join(p.Sender.Up(Interface, Host(1)...), p.Collector.Up(Interface, Host(2)...))
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close lets go of both namespaces.
func (p *Pair) Close() {
	p.Sender.Close()
	p.Collector.Close()
}
