package sender_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/simulation"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

const (
	roundTrip = time.Millisecond
	timeout   = 4 * time.Second
)

// scene is a simulated sender, and a collector whose answers a test chooses. By
// default it accepts and greets as DTA's own does.
type scene struct {
	*simulation.World
	t       *testing.T
	notices string
	sources []netip.Addr
	dialer  *connect.Dialer // the last sender's

	collector *simulation.Host
	region    rc.Region
	greeting  []byte
	private   []byte
	// refuse, if set, is asked about the nth REQ, from 1. With a nil rejection it stays silent.
	refuse    func(n int) (bool, *cm.Rejection)
	requestAt []clock.Time
	open      int
}

func play(t *testing.T, script func(s *scene)) {
	t.Helper()
	s := &scene{World: simulation.NewWorld(1), t: t}
	s.region = rc.Region{Addr: 0x1000, RKey: 7, Access: ^rc.Access(0), Mem: make([]byte, 1<<15)}
	s.greeting = dta.Region{Addr: s.region.Addr, Len: 1 << 15, RKey: s.region.RKey}.Advertisement()
	s.collector = s.NewHost(&simulation.Wire{Delay: roundTrip / 2})
	link := s.collector.Link(lab.CollectorIPv4, 1).Datapath
	listen := &endpoint.Listen{Flow: roce.Flow{HopLimit: 64}, MTU: roce.MinMTU, MostConnections: 100, Listener: s}
	_, err := endpoint.StartWorker(endpoint.Config{Port: link.Ports()[0], Listen: listen}, s.collector)
	labtest.Check(t, err)
	labtest.Check(t, s.Run(func() error {
		script(s)
		return nil
	}))
}

func (s *scene) Request(now clock.Time, _ uint16, _ endpoint.Peer, _ []byte) (*endpoint.Offer, *cm.Rejection) {
	s.requestAt = append(s.requestAt, now)
	if s.refuse != nil {
		if refused, rejection := s.refuse(len(s.requestAt)); refused {
			return nil, rejection
		}
	}
	count := func(_ clock.Time, c *endpoint.Conn) {
		if c.State() == cm.Replying {
			s.open++
		} else if c.State().Final() {
			s.open--
		}
	}
	return &endpoint.Offer{Region: &s.region, Advertisement: s.greeting, Private: s.private, OnChange: count}, nil
}

// link returns that of a new host, which takes the place of the last.
func (s *scene) link() scenario.Link {
	from := s.sources
	if from == nil {
		from = []netip.Addr{lab.Host(1)[0].Addr()}
	}
	link := s.NewHost(&simulation.Wire{Delay: roundTrip / 2}).Link(from[0], 1, from[1:]...)
	link.Timeout = timeout
	link.Log = func(text string) { s.notices += text + "\n" }
	return link
}

func (s *scene) connect(o scenario.Options) (*sender.Stream, error) {
	o.Link = s.link()
	s.dialer = open(s.t, o)
	return deliver(s.t, s.dialer)
}

func open(t *testing.T, o scenario.Options) *connect.Dialer {
	t.Helper()
	d, err := connect.New(lab.CollectorIPv4.String(), o)
	labtest.Check(t, err)
	labtest.Check(t, d.Open(t.Context(), node.Options{}))
	return d
}

func deliver(t *testing.T, d *connect.Dialer) (*sender.Stream, error) {
	return sender.Connect(t.Context(), d, d.Request(connect.Deliver), workload.Mix{})
}

// handOver leaves a connection open, in a directory.
func handOver(t *testing.T, link scenario.Link) (dir string, remote scenario.Remote) {
	t.Helper()
	dir = t.TempDir()
	d := open(t, scenario.Options{Link: link})
	remote, err := simulation.HandOver(t.Context(), d, dir)
	labtest.Check(t, errors.Join(err, d.Close()))
	return dir, remote
}

func (s *scene) stream(o scenario.Options) *sender.Stream {
	s.t.Helper()
	st, err := s.connect(o)
	labtest.Check(s.t, err)
	return st
}

// took runs f, and requires that it takes from least to most by the world's clock.
func (s *scene) took(least, most time.Duration, f func()) {
	s.t.Helper()
	began := s.Now()
	f()
	if took := s.Now().Sub(began); took < least || took > most {
		s.t.Errorf("it took %v, want from %v to %v", took, least, most)
	}
}

func (s *scene) send(st *sender.Stream, reports uint64) {
	s.t.Helper()
	labtest.Check(s.t, st.Run(s.t.Context(), count(reports)))
}

func count(reports uint64) sender.Load {
	return sender.Load{Workload: &workload.Generated{Count: reports}}
}

func requireError(t *testing.T, err, want error, text string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, want, text)
	}
}
