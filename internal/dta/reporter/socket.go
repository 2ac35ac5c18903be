package reporter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// socket is the wire through the host's UDP.
type socket struct {
	from     origins
	to       netip.AddrPort
	conns    []*ipv4.PacketConn // by origin; their batches work for IPv6 too
	messages [batchLen]ipv4.Message
	notice   func(text string)
	unheard  bool // the destination has said that nothing listens
}

func dialSocket(from origins, to netip.AddrPort, notice func(string)) (*socket, error) {
	s := &socket{from: from, to: to, notice: notice}
	if len(from) == 0 {
		s.from = origins{{}}
	}
	if err := s.dialUpTo(len(s.from) - 1); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	for i := range s.messages {
		s.messages[i].Buffers = make([][]byte, 1)
	}
	return s, nil
}

// dialUpTo gives a reporter its socket, and so all before it.
func (s *socket) dialUpTo(origin int) error {
	for len(s.conns) <= origin {
		from := netip.AddrPortFrom(s.from.address(len(s.conns)), 0)
		conn, err := net.DialUDP("udp", net.UDPAddrFromAddrPort(from), net.UDPAddrFromAddrPort(s.to))
		if errors.Is(err, unix.EADDRNOTAVAIL) && len(s.from) > 1 {
			return usage.Errorf("a socket cannot send from %v, which the host does not own; "+
				"give --src-ip addresses of the host, or give Link.Backend xdp", from.Addr())
		}
		if err != nil {
			return fmt.Errorf("cannot send to %v: %w; check the address, --src-ip and `ip route`", s.to, err)
		}
		s.conns = append(s.conns, ipv4.NewPacketConn(conn))
	}
	return nil
}

func (s *socket) Close() (err error) {
	for _, conn := range s.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}

func (s *socket) origins() (all origins) {
	for _, conn := range s.conns[:len(s.from)] {
		all = append(all, conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr())
	}
	return all
}

func (*socket) run(send func())             { send() }
func (*socket) drain(context.Context) error { return nil }
func (s *socket) headerLen() int            { return (&roce.Flow{Src: s.to.Addr()}).HeaderLen() }

func (s *socket) speed() float64 {
	path, err := route.Find(route.Request{Dst: s.to.Addr()})
	if err != nil {
		return 0
	}
	return float64(path.Wire.Speed)
}

func (s *socket) write(_ context.Context, batch []Datagram) (sent int, _ error) {
	for i := range batch {
		s.messages[i].Buffers[0] = batch[i].Bytes()
	}
	for sent < len(batch) {
		origin := batch[sent].origin
		if err := s.dialUpTo(origin); err != nil {
			return sent, err
		}
		end := sent + 1
		for end < len(batch) && batch[end].origin == origin {
			end++
		}
		n, err := s.conns[origin].WriteBatch(s.messages[sent:end], 0)
		sent += max(0, n)
		switch {
		case errors.Is(err, unix.ECONNREFUSED): // of an earlier datagram
			s.noteUnheard()
		case err != nil:
			return sent, fmt.Errorf("send reports to %v: %w; check the address and `ip route`", s.to, err)
		}
	}
	return sent, nil
}

func (s *socket) noteUnheard() {
	if !s.unheard {
		s.notice(fmt.Sprintf(
			"nothing listens on UDP %v, so reports are being lost; start `rocegen translate` there", s.to))
	}
	s.unheard = true
}

// refused waits a moment for the ICMP error that the last datagrams may bring.
func (s *socket) refused() bool {
	const moment = 10 * time.Millisecond
	first := s.conns[0]
	_ = first.SetReadDeadline(time.Now().Add(moment)) // the socket is open
	if _, _, _, err := first.ReadFrom(make([]byte, 1)); errors.Is(err, unix.ECONNREFUSED) {
		s.noteUnheard()
	}
	return s.unheard
}
