package translator

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"golang.org/x/net/bpf"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/packet"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/host/nic"
)

// loopback has the same index in every network namespace.
var loopback = &nic.Interface{Name: "lo", Index: 1}

// sockets are where the translator listens: on the address of Options.Listen, or else on
// loopback and on the interface that leads to the collector.
type sockets struct {
	all []*socket
	// wire gets what arrives from the collector's interface, and answering answers the reporters
	// that are not on loopback.
	wire, answering *socket
	where           string
}

// open opens the first socket, which needs no link.
func (s *sockets) open(at netip.AddrPort) error {
	var on *nic.Interface
	if !at.Addr().IsValid() {
		on = loopback
	}
	first, err := listen(at, on)
	if err != nil {
		return err
	}
	*s = sockets{all: []*socket{first}, wire: first, answering: first, where: first.address().String()}
	if on != nil {
		s.where = fmt.Sprintf("port %d of %s", s.port(), on.Name)
	}
	return nil
}

// add listens on an interface too. Reporters that are intercepted may be behind any other, and
// are answered from a socket that receives nothing.
func (s *sockets) add(on *nic.Interface, intercept bool) error {
	if on.Index <= loopback.Index { // the null backend may have none
		return nil
	}
	wire, err := listen(netip.AddrPortFrom(netip.Addr{}, s.port()), on)
	if err != nil {
		return err
	}
	s.all = append(s.all, wire)
	s.wire = wire
	s.answering = wire
	s.where += " and " + on.Name
	if !intercept {
		return nil
	}
	answering, err := listen(netip.AddrPort{}, nil)
	if err != nil {
		return err
	}
	s.answering = answering
	answering.control(func(fd int) { err = packet.SetFilter(fd, []bpf.Instruction{packet.Reject}) })
	return err
}

func (s *sockets) port() uint16 { return s.all[0].address().Port() }

// serve receives until interrupt is called, and then takes what is still queued.
func (s *sockets) serve(take func([]datapath.Datagram)) {
	var serving sync.WaitGroup
	for _, one := range s.all {
		serving.Go(func() { one.serve(take) })
	}
	serving.Wait()
}

func (s *sockets) interrupt() {
	for _, one := range s.all {
		one.interrupt()
	}
}

// drops returns how many datagrams the kernel has dropped, modulo 2^32.
func (s *sockets) drops() (sum uint32, err error) {
	for _, one := range s.all {
		n, err := one.drops()
		if err != nil {
			return 0, err
		}
		sum += n
	}
	return sum, nil
}

func (s *sockets) answer(reporter netip.Addr, a dta.Reply) {
	if reporter.IsLoopback() {
		s.all[0].answer(reporter, a)
	} else {
		s.answering.answer(reporter, a)
	}
}

func (s *sockets) close() (err error) {
	for _, one := range s.all {
		err = errors.Join(err, one.conn.Close())
	}
	if s.answering != s.wire {
		err = errors.Join(err, s.answering.conn.Close())
	}
	return err
}
