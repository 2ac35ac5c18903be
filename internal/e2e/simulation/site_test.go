package simulation

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/collector"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

const slots = 1 << 10

// site is a world with one collector, and a path of one round trip to it.
type site struct {
	*World
	ctx       context.Context
	roundTrip time.Duration
	out, back *Wire
	quirks    rc.Quirks
	dir       string // of a saved connection

	collector     *collector.Collector
	collectorHost *Host
	collectors    []*collector.Collector
}

func newSite(seed uint64) *site {
	s := &site{World: NewWorld(seed), ctx: context.Background()}
	s.roundTrip = s.RoundTrip()
	s.out = s.FaultyWire(s.roundTrip)
	s.back = s.FaultyWire(s.roundTrip)
	s.quirks.EchoDuplicates = s.Random.IntN(3) == 0
	return s
}

// play runs a script, and frees the collectors' stores and the saved connection.
func (s *site) play(script func(*site) error) error {
	err := s.Run(func() error { return script(s) })
	for _, c := range s.collectors {
		err = errors.Join(err, c.Free())
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

// withoutFaults runs f on a path that only takes its time.
func (s *site) withoutFaults(f func() error) error {
	out := *s.out
	back := *s.back
	*s.out = Wire{Delay: out.Delay}
	*s.back = Wire{Delay: back.Delay}
	err := f()
	*s.out = out
	*s.back = back
	return err
}

// quiesce waits until no frame is on its way, and nobody repeats a message.
func (s *site) quiesce() { s.Sleep(10*time.Second + 10*s.roundTrip) }

func (s *site) startCollector(o scenario.CollectorOptions) (err error) {
	s.collectorHost = s.NewHost(s.back)
	o.Link = s.collectorHost.Link(lab.CollectorIPv4, max(1, len(o.Link.Queues)))
	o.Slots, o.Lists = slots, 2
	first := roce.PSN(0).Add(-s.Random.IntN(100)) // most connections cross the wrap
	o.FirstPSN = &first
	if s.collector, err = collector.Start(s.ctx, o, s.quirks); err == nil {
		s.collectors = append(s.collectors, s.collector)
	}
	return err
}

// open starts a sender at the address lab.Host(host), which keeps trying to connect.
func (s *site) open(host uint8, o scenario.Options) (*connect.Dialer, *Host, error) {
	h := s.NewHost(s.out)
	o.Link = h.Link(lab.Host(host)[0].Addr(), max(1, len(o.Link.Queues)))
	o.Link.MAC = net.HardwareAddr{2, 0, 0, 0, 0, host}
	o.Link.Timeout = time.Minute + 150*s.roundTrip
	o.Wait = 100 * o.Link.Timeout
	d, err := connect.New(lab.CollectorIPv4.String(), o)
	if err != nil {
		return nil, nil, err
	}
	return d, h, d.Open(s.ctx, node.Options{})
}

func (s *site) connect(d *connect.Dialer) (*sender.Stream, error) {
	return sender.Connect(s.ctx, d, d.Request(connect.Deliver), workload.Mix{})
}

// handOver leaves a connection for increments open, in a directory that lasts as long as the script.
func (s *site) handOver() (remote scenario.Remote, err error) {
	// On a disk, syncing the files would take longer than all the rest.
	if s.dir, err = os.MkdirTemp("/dev/shm", "simulation"); err != nil {
		return remote, err
	}
	d, _, err := s.open(1, increments)
	if err != nil {
		return remote, err
	}
	remote, err = HandOver(s.ctx, d, s.dir)
	return remote, errors.Join(err, d.Close())
}

func (s *site) pick(choices ...int) int { return choices[s.Random.IntN(len(choices))] }

// increments is a stream whose every frame adds 1 to a counter, so that the sum
// of the store is the number of frames executed.
var increments = scenario.Options{Primitive: scenario.KeyIncrement, Redundancy: 1}

func count(reports int) sender.Load {
	return sender.Load{Workload: &workload.Generated{Count: uint64(reports)}}
}

func sum(c *collector.Collector) (total uint64) {
	for counter := range slices.Chunk(c.Stores.ByPort[dta.KeyIncrement.Port()].Mem, 8) {
		total += binary.NativeEndian.Uint64(counter)
	}
	return total
}

// balanced holds a stream of increments to its ledger: each report was abandoned or
// sent, and each frame that was sent is acknowledged, lost or unconfirmed as it says.
func balanced(done sender.Progress, executed uint64) error {
	return require(done.Reports == done.Abandoned+done.Sent && done.Acked <= executed &&
		executed <= done.Sent-done.Lost,
		"%d were executed: %+v", executed, done)
}

// require returns an error unless something holds.
func require(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}
