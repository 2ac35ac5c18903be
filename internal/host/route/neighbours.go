package route

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/option"
)

// Neighbours finds the MAC address of a path's next hop. For a Foreign path it
// also answers ARP and neighbour solicitations for the source, until Close. Once
// open, it can be used from any thread.
type Neighbours struct {
	path   *Path
	handle *netlink.Handle // nil for a Foreign path
	agent  *Agent
	udp    int // a socket whose datagrams make the kernel ask, or -1
}

// OpenNeighbours prepares to resolve the next hop of p.
func OpenNeighbours(p *Path) (n *Neighbours, err error) {
	n = &Neighbours{path: p, udp: -1}
	if p.Foreign {
		n.agent, err = StartAgent(p, []netip.Addr{p.Src})
		return n, err
	}
	n.handle, err = netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	n.udp, _ = unix.Socket(family(p.Dst), unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if State(p) == "incomplete" {
		// An entry that was set so by hand has no timer, and the kernel never asks for
		// it. So we ask too, if we have the privilege.
		n.agent, _ = StartAgent(p, nil)
	}
	return n, nil
}

func family(addr netip.Addr) int {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// Resolve returns the next hop's MAC address, asking the link where the table
// has none. It sends from the interface, so the link should have carrier.
func (n *Neighbours) Resolve(ctx context.Context, timeout time.Duration) (mac [6]byte, err error) {
	const lookEvery, askEvery = 2 * time.Millisecond, 250 * time.Millisecond
	start := time.Now()
	var asked time.Time
	for time.Since(start) < timeout {
		if mac, ok := n.look(start); ok {
			return mac, nil
		}
		if time.Since(asked) >= askEvery {
			asked = time.Now()
			n.ask()
		}
		select {
		case <-ctx.Done():
			return mac, ctx.Err()
		case <-time.After(lookEvery + time.Since(start)/16):
		}
	}
	return mac, n.silence(timeout)
}

// Current returns the next hop's MAC address as it is known now, and has one that is stale confirmed.
func (n *Neighbours) Current() (mac [6]byte, ok bool) {
	if n.handle == nil {
		return n.agent.heard(time.Time{})
	}
	return n.look(time.Now())
}

// silence is the error of a next hop that did not answer.
func (n *Neighbours) silence(timeout time.Duration) error {
	p := n.path
	protocol := "ARP"
	if p.NextHop.Is6() {
		protocol = "neighbour solicitations"
	}
	who := "it"
	if p.NextHop != p.Dst {
		who = fmt.Sprintf("the gateway %v", p.NextHop)
	}
	return fmt.Errorf("%v is %w: %s did not answer %s on %s within %v; "+
		"check the address, the VLAN and that the host is up, or give %v",
		p.Dst, ErrUnreachable, who, protocol, p.Routed.Name, timeout, option.NextHopMAC)
}

// Known returns the next hop's MAC address if the table has it. It sends nothing.
func Known(p *Path) (mac [6]byte) {
	mac, _ = lookUp(new(netlink.Handle), p)
	return mac
}

// State returns the state of the next hop's entry as `ip neigh` names it, in lower
// case, or "none".
func State(p *Path) string {
	byBit := []string{"incomplete", "reachable", "stale", "delay", "probe", "failed", "noarp", "permanent"}
	entries, _ := netlink.NeighList(p.Routed.Index, family(p.NextHop))
	for _, e := range entries {
		for bit, name := range byBit {
			if fromIP(e.IP) == p.NextHop && e.State&(1<<bit) != 0 {
				return name
			}
		}
	}
	return "none"
}

func (n *Neighbours) look(since time.Time) (mac [6]byte, ok bool) {
	if n.agent != nil {
		mac, ok = n.agent.heard(since)
		if ok || n.handle == nil {
			return mac, ok
		}
	}
	mac, state := lookUp(n.handle, n.path)
	if state&netlink.NUD_STALE != 0 {
		n.ask() // our frames bypass the kernel, so nothing else would confirm it
	}
	return mac, state != 0
}

// lookUp returns the next hop's entry, or the state 0 if none is of use.
func lookUp(handle *netlink.Handle, p *Path) (mac [6]byte, state int) {
	const usable = netlink.NUD_REACHABLE | netlink.NUD_STALE | netlink.NUD_DELAY | netlink.NUD_PROBE |
		netlink.NUD_PERMANENT | netlink.NUD_NOARP
	entries, _ := handle.NeighList(p.Routed.Index, family(p.NextHop))
	for _, e := range entries {
		if fromIP(e.IP) == p.NextHop && e.State&usable != 0 && len(e.HardwareAddr) == len(mac) {
			return [6]byte(e.HardwareAddr), e.State
		}
	}
	return mac, 0
}

func (n *Neighbours) ask() {
	p := n.path
	if n.agent != nil {
		n.agent.solicit(p.Src, p.NextHop)
	}
	if n.handle == nil {
		return
	}
	entry := &netlink.Neigh{
		LinkIndex: p.Routed.Index, Family: family(p.NextHop), IP: p.NextHop.AsSlice(), Flags: netlink.NTF_USE,
	}
	if err := n.handle.NeighAppend(entry); err == nil {
		return
	}
	// Without CAP_NET_ADMIN, an empty datagram to the discard port has the same effect.
	const discard = 9
	var to unix.Sockaddr = &unix.SockaddrInet6{Port: discard, Addr: p.Dst.As16(), ZoneId: uint32(p.Routed.Index)}
	if p.Dst.Is4() {
		to = &unix.SockaddrInet4{Port: discard, Addr: p.Dst.As4()}
	}
	_ = unix.Sendto(n.udp, nil, 0, to)
}

// Close stops answering and frees the sockets.
func (n *Neighbours) Close() (err error) {
	if n.agent != nil {
		err = n.agent.Close()
	}
	if n.handle != nil {
		n.handle.Close()
	}
	if n.udp >= 0 {
		err = errors.Join(err, unix.Close(n.udp))
	}
	return err
}
