package reporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// socket is the wire through the host's UDP.
type socket struct {
	from     origins
	to       netip.AddrPort
	conns    []udp              // by origin
	batches  []*ipv4.PacketConn // around those; they work for IPv6 too
	messages [batchLen]ipv4.Message
	notice   func(text string)
	bounce   unix.Errno // the first ICMP error
	patience time.Duration
	// link follows the interface of the route, if that is a wire.
	link *nic.Watcher
}

func dialSocket(to netip.AddrPort, o *Options) (*socket, error) {
	s := &socket{from: o.From, to: to, notice: o.Notice, patience: o.Timeout}
	if len(s.from) == 0 {
		s.from = origins{{}}
	}
	if err := s.dialUpTo(len(s.from) - 1); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if path, err := route.Find(route.Request{Dst: to.Addr()}); err == nil {
		if s.link, err = nic.Watch(path.Wire); err != nil {
			return nil, errors.Join(err, s.Close())
		}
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
		conn, err := dialUDP(from, s.to)
		if errors.Is(err, unix.EADDRNOTAVAIL) && len(s.from) > 1 {
			return usage.Errorf("a socket cannot send from %v, which the host does not own; "+
				"give --src-ip addresses of the host, or give %v xdp", from.Addr(), option.Backend)
		}
		if err != nil {
			return fmt.Errorf("cannot send to %v: %w; check the address, --src-ip and `ip route`", s.to, err)
		}
		s.conns = append(s.conns, conn)
		s.batches = append(s.batches, ipv4.NewPacketConn(conn.UDPConn))
	}
	return nil
}

func (s *socket) Close() (err error) {
	if s.link != nil {
		err = s.link.Close()
	}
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
func (*socket) dropped() uint64             { return 0 }
func (s *socket) headerLen() int            { return (&roce.Flow{Src: s.to.Addr()}).HeaderLen() }

func (s *socket) speed() float64 {
	path, err := route.Find(route.Request{Dst: s.to.Addr()})
	if err != nil {
		return 0
	}
	return float64(path.Wire.Speed)
}

func (s *socket) write(ctx context.Context, batch []Datagram) (sent int, _ error) {
	for i := range batch {
		s.messages[i].Buffers[0] = batch[i].Bytes()
	}
	var stalledAt clock.Time
	for sent < len(batch) {
		origin := batch[sent].origin
		if err := s.dialUpTo(origin); err != nil {
			return sent, err
		}
		end := sent + 1
		for end < len(batch) && batch[end].origin == origin {
			end++
		}
		n, err := s.send(origin, s.messages[sent:end])
		sent += n
		switch {
		case err == nil:
			stalledAt = 0
		case errors.Is(err, datapath.ErrLinkDown), errors.Is(err, unix.ENOBUFS):
			stalledAt = cmp.Or(stalledAt, clock.Now())
			if err := s.awaitLink(ctx, stalledAt, err); err != nil {
				return sent, err
			}
		default:
			return sent, fmt.Errorf("send reports to %v: %w; check the address and `ip route`", s.to, err)
		}
	}
	return sent, nil
}

// send makes one attempt. Its error is of this host, and not of an earlier datagram.
func (s *socket) send(origin int, messages []ipv4.Message) (int, error) {
	if s.link != nil {
		if err := s.link.Status(); err != nil { // without carrier the kernel takes datagrams, and drops them
			return 0, err
		}
	}
	n, err := s.batches[origin].WriteBatch(messages, 0)
	if n == len(messages) {
		return n, nil
	}
	bounce := s.conns[origin].bounced()
	if errors.Is(err, unix.ECONNREFUSED) { // its entry may have been read along with an earlier one
		bounce = unix.ECONNREFUSED
	}
	switch {
	case bounce != 0:
		s.noteBounce(bounce)
		err = nil
	case errors.Is(err, unix.ENETUNREACH), errors.Is(err, unix.ENETDOWN): // an interface that is down has no routes
		err = fmt.Errorf("there is no route to %v: %w", s.to.Addr(), datapath.ErrLinkDown)
	}
	return max(0, n), err
}

// awaitLink waits a moment, and fails once the link has taken nothing for too long.
func (s *socket) awaitLink(ctx context.Context, since clock.Time, why error) error {
	const shortest, longest = 50 * time.Microsecond, 10 * time.Millisecond
	patience := s.patience
	if ctx.Err() != nil {
		patience = min(patience, afterInterrupted)
	}
	stalled := clock.Now().Sub(since)
	if stalled >= patience {
		return fmt.Errorf("no report could be sent for %v: %w; check the cable and `ip link`", patience, why)
	}
	time.Sleep(max(shortest, min(stalled, longest)))
	return nil
}

func (s *socket) noteBounce(why unix.Errno) {
	if s.bounce == 0 {
		s.bounce = why
		s.notice(fmt.Sprintf("nothing listens on UDP %v (%v), so reports are being lost", s.to, why))
	}
}

func (s *socket) bounced() unix.Errno { return cmp.Or(s.bounce, awaitBounce(s.conns...)) }
