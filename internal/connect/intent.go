package connect

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/scenario"
)

// This file tells rocegen's collector what its queries will need to know.

// intent returns what the request's REQs tell.
func (r *Request) intent() dta.Intent {
	target := r.Target()
	intent := dta.Intent{Primitive: target.Primitive}
	switch {
	case r.Purpose == Inspect:
	case r.Purpose == HandOver:
		intent.Usage.Untold = true
	case r.Tests() && !r.Overwrite:
		intent.Purpose = dta.ToTest
	default:
		intent.Usage = target.Usage(target.Redundancy)
	}
	return intent
}

// Teller tells a queue pair's collector of reports that its REQ did not foresee, such as those with
// a redundancy of their own. It does so with one more REQ, which takes no PSN from the data and
// is repeated under any transport. It belongs to the queue pair's worker.
type Teller struct {
	group *Group
	qp    *QueuePair
	told  dta.Usage
	notes []*endpoint.Conn
	err   error
}

// NewTeller returns nil for a queue pair whose collector records nothing.
func (g *Group) NewTeller(qp *QueuePair) *Teller {
	if qp.Mark == nil || qp.Mark.Slots == 0 || qp.Mark.Private {
		return nil
	}
	told := g.told
	if told == nil { // the store knows of a sender that tells nothing, and its queries expect the defaults
		defaults := dta.NewTarget(&scenario.Options{Primitive: qp.Mark.Primitive.Name()})
		usage := defaults.Usage(defaults.Redundancy)
		told = &usage
	}
	return &Teller{group: g, qp: qp, told: *told}
}

// Tell implements dta.Teller.
func (t *Teller) Tell(usage dta.Usage) {
	if t.told.With(usage) == t.told {
		return
	}
	t.told = t.told.With(usage)
	d, qp := t.group.dialer, t.qp
	params := endpoint.Params{Flow: qp.Conn.Flow, Transport: d.requester(t.group.Pools[qp.WorkerIndex], 1)}
	intent := dta.Intent{Purpose: dta.ToNote, Primitive: qp.Mark.Primitive, Usage: usage}
	copy(params.Private[:], intent.Encode())
	note, err := qp.Worker.Endpoint.Connect(qp.Worker.Now(), params, qp.Port, d.profile, d.Timeout())
	if t.err = cmp.Or(t.err, err); err == nil {
		t.notes = append(t.notes, note)
	}
}

// Close waits for the collector's answers. It runs off the worker.
func (t *Teller) Close() error {
	if t == nil {
		return nil
	}
	var notes []*endpoint.Conn
	var err error
	t.qp.Worker.Call(func(clock.Time) { notes, err = t.notes, t.err })
	for _, note := range notes {
		noted := false
		_, failure := t.qp.Await(context.Background(), clock.Never, func(clock.Time) bool {
			noted = note.State() == cm.Rejected && bytes.HasPrefix(note.CM.Rejection().Private[:], []byte(dta.Noted))
			return note.State() != cm.Requesting
		})
		if !noted {
			err = errors.Join(failure, fmt.Errorf("%s has left it %w that it knows how these reports are stored; "+
				"query them with their redundancy and their highest value", t.qp.Name(), ErrUnconfirmed))
		}
		t.qp.Worker.Disconnect([]*endpoint.Conn{note}).Wait()
	}
	return err
}
