package connect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// LengthSource says who told the length of a group's regions.
type LengthSource uint8

// The sources.
const (
	FromCollector LengthSource = iota
	FromUser
	// Imagined regions have no length, as their frames reach nobody.
	Imagined
)

// Group is the queue pairs to one store, or to a row of lists.
type Group struct {
	QueuePairs []*QueuePair
	// Pools has, for each worker, the memory that its requesters share.
	Pools []*rc.Pool
	// Settle is the wait before the first WRITE that the collector is known to need.
	Settle time.Duration
	Length LengthSource

	dialer  *Dialer
	request Request
	told    *dta.Usage   // by the REQs, if they had an intent
	extra   []*QueuePair // carry no data, and end with the group

	// What the connector may set.
	beforeClose       func(*Outcome) error
	beforeLongMessage func() error
	leaveOpen         bool
}

// Outcome is what a group's queue pairs have carried, for the connectors that pass that on.
type Outcome struct {
	// Err is why they are of no more use, or nil.
	Err error
	// Messages of so many bytes were delivered in so many seconds.
	Messages, MessageLen uint64
	Seconds              float64
	// The rest is of the first queue pair. InMessage says that a message was broken off, and Abandoned
	// that frames were made and never sent.
	InMessage, Abandoned bool
	// Head, if set, is the slot of its list that is written next.
	Head *uint64
}

// Connect gets the queue pairs of a request.
func (d *Dialer) Connect(ctx context.Context, r Request) (*Group, error) {
	if err := d.Check(&r); err != nil {
		return nil, err
	}
	g := &Group{dialer: d, request: r}
	for range d.Node.Workers {
		g.Pools = append(g.Pools, &new(paddedPool).Pool)
	}
	if err := d.connector.connect(ctx, g); err != nil {
		return nil, errors.Join(err, g.Close(&Outcome{Err: err}))
	}
	return g, nil
}

// Visit opens the link, gets the queue pairs of a request that sends nothing, and has use look at them
// once the collector has settled. The caller closes the dialer.
func (d *Dialer) Visit(ctx context.Context, r Request, use func(*Group) error) error {
	if err := d.Check(&r); err != nil {
		return err
	}
	if err := d.Open(ctx, node.Options{}); err != nil {
		return err
	}
	g, err := d.Connect(ctx, r)
	if err != nil {
		return err
	}
	if err = d.Settle(ctx, cmp.Or(r.Settle, g.Settle), d.Now()); err == nil {
		err = use(g)
	}
	return errors.Join(err, g.Close(&Outcome{Err: err, Seconds: time.Microsecond.Seconds()}))
}

// Settle waits until a while has passed since a connection was made.
func (d *Dialer) Settle(ctx context.Context, while time.Duration, connected clock.Time) error {
	if while > 0 {
		d.Tell("waiting %v for the collector to settle", while)
	}
	return d.Sleep(ctx, connected.Add(while).Sub(d.Now()))
}

// paddedPool keeps two workers' pools off one cache line.
type paddedPool struct {
	rc.Pool
	_ [64]byte
}

// ports returns the RDMA-CM port of each queue pair that is wanted.
func (g *Group) ports() (ports []uint16) {
	r := &g.request
	if !r.Traits().Lists {
		return slices.Repeat([]uint16{r.FirstPort()}, cmp.Or(r.count(), len(g.Pools)))
	}
	for list := r.Shard.Index; list < max(1, r.Lists); list += max(1, r.Shard.Count) {
		ports = append(ports, r.FirstPort()+uint16(list))
	}
	return ports
}

// newQueuePair returns the queue pair with an index. The workers take them in turn.
func (g *Group) newQueuePair(index int, port uint16) *QueuePair {
	d := g.dialer
	worker := index % len(g.Pools)
	return &QueuePair{Port: port, Worker: d.Node.Workers[worker], WorkerIndex: worker, dialer: d, inbox: new(inbox)}
}

// params returns our side of the one with an index among so many queue pairs.
func (g *Group) params(index, count int, flow roce.Flow) endpoint.Params {
	d := g.dialer
	return endpoint.Params{
		Flow: d.sourceFlow(flow, index), LocalQPN: g.request.LocalQPN,
		Transport: d.requester(g.Pools[index%len(g.Pools)], count),
	}
}

func (g *Group) adopt(qp *QueuePair) {
	qp.Worker.Call(func(clock.Time) { qp.Conn.SetRKey(qp.Region.RKey) })
	g.QueuePairs = append(g.QueuePairs, qp)
}

// BeforeLongMessage is called before a message of several frames is posted.
func (g *Group) BeforeLongMessage() error {
	before := g.beforeLongMessage
	if before == nil {
		return nil
	}
	g.beforeLongMessage = nil
	return before()
}

// Close disconnects, unless the connections are to be left open.
func (g *Group) Close(o *Outcome) (err error) {
	if g.beforeClose != nil {
		err = g.beforeClose(o)
	}
	var jobs []*endpoint.Job
	for _, worker := range g.dialer.Node.Workers {
		var conns []*endpoint.Conn
		for _, qp := range g.QueuePairs {
			if qp.Worker == worker {
				conns = append(conns, qp.Conn)
			}
		}
		if !g.leaveOpen {
			jobs = append(jobs, worker.Disconnect(conns))
			continue
		}
		worker.Call(func(clock.Time) {
			for _, c := range conns {
				worker.Endpoint.Remove(c)
			}
		})
	}
	for _, job := range jobs {
		job.Wait()
	}
	for _, qp := range g.extra {
		qp.disconnect()
	}
	return err
}
