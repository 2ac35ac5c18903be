package collector

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/perftest"
	"github.com/rocegen/rocegen/internal/rc"
)

const (
	// perftestRegion is the longest message of a client. All clients share that
	// memory, which is no store.
	perftestRegion = 64 << 20
	mostClients    = 16
)

// perftestService serves the clients of perftest, each from a goroutine of its own.
type perftestService struct {
	collector *Collector
	region    rc.Region
	patience  time.Duration
	notice    func(string)
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup

	mutex   sync.Mutex
	open    bool // the node is there
	clients []*client
}

func newPerftestService(c *Collector, patience time.Duration, notice func(string)) *perftestService {
	p := &perftestService{
		collector: c, region: newRegion(make([]byte, perftestRegion)), patience: patience, notice: notice,
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

// listen opens the TCP port on the collector's addresses, in the calling thread's network namespace.
func (p *perftestService) listen() error {
	s := p.collector.Node
	p.mutex.Lock()
	p.open = true
	p.mutex.Unlock()
	if s.Options.Network != nil || s.Options.Datapath != nil {
		return nil
	}
	if s.Path.Foreign {
		p.notice(fmt.Sprintf("the host does not own %v, so perftest's clients need -R", option.SrcIP))
		return nil
	}
	for _, addr := range s.Addresses {
		if addr.IsLinkLocalUnicast() {
			continue
		}
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, perftest.Port)))
		if err != nil {
			return fmt.Errorf("open perftest's port: %w", err)
		}
		context.AfterFunc(p.ctx, func() { _ = listener.Close() })
		p.running.Go(func() { p.acceptFrom(listener) })
	}
	return nil
}

func (p *perftestService) acceptFrom(listener *net.TCPListener) {
	for p.ctx.Err() == nil {
		conn, err := listener.AcceptTCP()
		if err != nil { // such as a lack of descriptors, which may pass
			time.Sleep(10 * time.Millisecond)
			continue
		}
		c := &client{
			service: p,
			from:    conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap(),
			to:      conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap(),
		}
		if !p.collector.Node.AdmitsClient(c.from) {
			_ = conn.Close()
			continue
		}
		forget := context.AfterFunc(p.ctx, func() { _ = conn.Close() })
		hangUp := func() {
			forget()
			_ = conn.Close()
		}
		if !p.serve(c, perftest.TCP(conn, p.patience), hangUp) {
			hangUp()
		}
	}
}

// serve starts on a client, unless there are too many.
func (p *perftestService) serve(c *client, channel perftest.Channel, ended func()) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.clients) == mostClients || p.ctx.Err() != nil {
		return false
	}
	p.clients = append(p.clients, c)
	server := perftest.Server{Channel: channel, OverCM: c.overCM, Host: c, MTU: p.collector.Node.MTU}
	p.running.Go(func() {
		result, err := server.Serve()
		ended()
		c.release()
		p.mutex.Lock()
		p.clients = slices.DeleteFunc(p.clients, func(other *client) bool { return other == c })
		p.mutex.Unlock()
		switch {
		case p.ctx.Err() != nil:
		case err != nil:
			p.notice(fmt.Sprintf("gave up on the perftest client at %v: %v; tests of latency, of both directions and "+
				"of other transports than RC and UC are not served", c.from, err))
		case result.Messages > 0:
			p.notice(fmt.Sprintf("the perftest client at %v reports %d messages of %d bytes",
				c.from, result.Messages, result.Size))
		}
	})
	return true
}

// request answers a REQ. It is for data if a client at that address is about to
// connect its queue pairs, and else it is a new client's first.
func (p *perftestService) request(from endpoint.Peer) (*endpoint.Offer, *cm.Rejection) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !p.open {
		return nil, nil
	}
	for _, c := range p.clients {
		if c.from == from.Addr && c.accepting.Load() {
			return c.offerData()
		}
	}
	if len(p.clients) == mostClients {
		return nil, &cm.Rejection{Reason: cm.NoResources}
	}
	c := &client{service: p, from: from.Addr, overCM: true}
	channel := newSendChannel(p.ctx, p.patience)
	return &endpoint.Offer{Receiver: channel.inbox(), OnChange: func(now clock.Time, conn *endpoint.Conn) {
		switch {
		case conn.State() == cm.Established:
			channel.conn = conn
			if !p.serve(c, channel, channel.hangUp) {
				conn.Disconnect(now)
			}
		case conn.State().Final():
			channel.closed(errHungUp)
		}
	}}, nil
}

var errHungUp = errors.New("it disconnected")

// close ends the clients' sessions while the workers still run.
func (p *perftestService) close() {
	p.mutex.Lock()
	p.stop()
	p.mutex.Unlock()
	p.running.Wait()
}
