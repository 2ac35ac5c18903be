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
	"github.com/rocegen/rocegen/roce"
)

// socket is the wire through the host's UDP.
type socket struct {
	*net.UDPConn
	to       netip.AddrPort
	batched  *ipv4.PacketConn // its batches work for IPv6 too
	messages [batchLen]ipv4.Message
	notice   func(text string)
	unheard  bool // the destination has said that nothing listens
}

func dialSocket(from netip.Addr, to netip.AddrPort, notice func(string)) (*socket, error) {
	conn, err := net.DialUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(from, 0)), net.UDPAddrFromAddrPort(to))
	if err != nil {
		return nil, fmt.Errorf("cannot send to %v: %w; check the address, --src-ip and `ip route`", to, err)
	}
	s := &socket{UDPConn: conn, to: to, batched: ipv4.NewPacketConn(conn), notice: notice}
	for i := range s.messages {
		s.messages[i].Buffers = make([][]byte, 1)
	}
	return s, nil
}

func (*socket) run(send func())             { send() }
func (*socket) drain(context.Context) error { return nil }
func (s *socket) source() netip.Addr        { return s.LocalAddr().(*net.UDPAddr).AddrPort().Addr() }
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
		n, err := s.batched.WriteBatch(s.messages[sent:len(batch)], 0)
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
	_ = s.SetReadDeadline(time.Now().Add(moment)) // the socket is open
	if _, err := s.Read(make([]byte, 1)); errors.Is(err, unix.ECONNREFUSED) {
		s.noteUnheard()
	}
	return s.unheard
}
