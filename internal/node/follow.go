package node

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/host/route"
	"github.com/rocegen/rocegen/internal/option"
)

// This file keeps an open node in step with its host.

// follower looks at the host four times a second, in the network namespace that it was started in.
type follower struct{ stop, done chan struct{} }

func (s *Node) follow(look func()) {
	const namespace = "/proc/thread-self/ns/net"
	f := follower{make(chan struct{}), make(chan struct{})}
	s.closers = append(s.closers, f)
	ours, _ := os.Open(namespace) // without /proc there is only one
	go func() {
		defer close(f.done)
		defer ours.Close()
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if usual, err := os.Open(namespace); err == nil {
			defer usual.Close()
			// It takes a privilege that whoever has entered another namespace has.
			if unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET) == nil {
				defer func() { _ = unix.Setns(int(usual.Fd()), unix.CLONE_NEWNET) }()
			}
		}
		for {
			select {
			case <-f.stop:
				return
			case <-time.After(250 * time.Millisecond):
				look()
			}
		}
	}()
}

func (f follower) Close() error {
	close(f.stop)
	<-f.done
	return nil
}

func (s *Node) watchStrays() {
	s.strays = route.WatchStrays(s.Path, s.Addresses)
	s.closers = append(s.closers, s.strays)
}

// followNextHop has a sender's connections take up a new MAC address of the next hop.
func (s *Node) followNextHop() {
	var last [6]byte
	s.follow(func() {
		mac, known := s.neighbours.Current()
		if !known || mac == last {
			return
		}
		last = mac
		for _, worker := range s.Workers {
			worker.Post(func(clock.Time) { worker.Endpoint.SetNextHop(mac) })
		}
	})
}

// WhyDeaf returns what on this host is known to keep a sender from hearing its peer, or "".
func (s *Node) WhyDeaf() string {
	if s.strays != nil {
		if stray := s.strays.First(s.Path.Dst); stray != nil {
			return fmt.Sprintf("its answers arrive on %s, and rocegen listens on %s, where it sends; give %v %[1]s, "+
				"or a %[4]v that is routed back through %[2]s",
				stray.Interface, s.Path.Wire.Name, option.Interface, option.SrcIP)
		}
	}
	if s.engine != nil && s.engine.Certain {
		return s.engine.String()
	}
	return ""
}

// addressable is a link whose addresses can change.
type addressable interface {
	AddAddress(netip.Addr) error
	RemoveAddress(netip.Addr)
}

// servedAddresses has what a collector serves as the host's addresses come and go.
type servedAddresses struct {
	node *Node
	link addressable
	host []route.HostAddress // as last seen
	// held has what keeps each address ours. Those that the node started with stay so until it closes.
	held    map[netip.Addr][]io.Closer
	serving []netip.Addr
}

// followAsCollector serves the addresses that the kernel would answer for, unless one was chosen, and tells
// of frames that another interface takes.
func (s *Node) followAsCollector() {
	s.watchStrays()
	update := func() {}
	if link, ok := s.link.(addressable); ok && !s.Options.Address.IsValid() && !s.Path.Foreign &&
		s.Options.Datapath == nil {
		a := &servedAddresses{node: s, link: link, held: map[netip.Addr][]io.Closer{}, serving: s.Addresses}
		s.closers = append(s.closers, a)
		update = a.update
		update()
	}
	told := false
	s.follow(func() {
		update()
		if stray := s.strays.First(netip.Addr{}); stray != nil && !told {
			told = true
			s.Options.Notice(fmt.Sprintf("frames from %v for %v arrive on %s, and this collector serves only %s; "+
				"give %v %[3]s, or if the two share a subnet, run `sysctl net.ipv4.conf.all.arp_ignore=1`",
				stray.From, stray.To, stray.Interface, s.Path.Wire.Name, option.Interface))
		}
	})
}

func (a *servedAddresses) update() {
	const most = 1024
	host, err := route.HostAddresses()
	if err != nil || slices.Equal(host, a.host) {
		return
	}
	wanted, err := a.node.Path.Answered(host)
	if err != nil {
		return
	}
	a.host = host
	var serving []netip.Addr
	for _, addr := range a.serving {
		if slices.Contains(wanted, addr) {
			serving = append(serving, addr)
		} else {
			a.link.RemoveAddress(addr)
			_ = a.release(addr)
		}
	}
	for _, addr := range wanted {
		if slices.Contains(serving, addr) || len(serving) >= most {
			continue
		}
		if err := a.take(addr); err != nil { // another collector or stack has it
			_ = a.release(addr)
			continue
		}
		serving = append(serving, addr)
	}
	a.serving = serving
}

func (a *servedAddresses) take(addr netip.Addr) error {
	s := a.node
	if slices.Contains(s.Addresses, addr) {
		return a.link.AddAddress(addr)
	}
	lock, err := s.holdAddress(addr)
	if err != nil {
		return err
	}
	a.held[addr] = []io.Closer{lock}
	if s.requests != nil {
		socket, err := s.requests.Listen(s.Path.Routed, addr)
		if err != nil {
			return err
		}
		a.held[addr] = append(a.held[addr], socket)
	}
	return a.link.AddAddress(addr)
}

func (a *servedAddresses) release(addr netip.Addr) (err error) {
	for _, closer := range a.held[addr] {
		err = errors.Join(err, closer.Close())
	}
	delete(a.held, addr)
	return err
}

func (a *servedAddresses) Close() (err error) {
	for _, addr := range slices.Collect(maps.Keys(a.held)) {
		err = errors.Join(err, a.release(addr))
	}
	return err
}
