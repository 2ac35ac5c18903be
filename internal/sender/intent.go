package sender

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
)

// This file tells rocegen's collector what its queries will need to know.

// intent returns what the stream's REQs tell.
func (o *StreamOptions) intent() dta.Intent {
	intent := dta.Intent{Primitive: o.Primitive}
	switch {
	case o.Bare:
		intent.Usage.Untold = o.ForOthers
	case o.tests() && !o.Overwrite:
		intent.Purpose = dta.ToTest
	default:
		target := o.Target()
		intent.Usage = target.Usage(target.Redundancy)
	}
	return intent
}

// teller tells a queue pair's collector of reports that its REQ did not foresee, such as those with
// a redundancy of their own. It does so with one more REQ, which takes no PSN from the data and
// is repeated under any transport. It belongs to the queue pair's worker.
type teller struct {
	sender *Sender
	qp     *queuePair
	told   dta.Usage
	notes  []*endpoint.Conn
	err    error
}

// newTeller returns nil for a queue pair whose collector records nothing.
func (st *Stream) newTeller(qp *queuePair) *teller {
	if qp.mark == nil || qp.mark.Slots == 0 || qp.mark.Private {
		return nil
	}
	told := st.told
	if told == nil { // the store knows of a sender that tells nothing, and its queries expect the defaults
		defaults := (&Shape{Primitive: qp.mark.Primitive}).Target()
		usage := defaults.Usage(defaults.Redundancy)
		told = &usage
	}
	return &teller{sender: st.sender, qp: qp, told: *told}
}

// Tell implements dta.Teller.
func (t *teller) Tell(usage dta.Usage) {
	if t.told.With(usage) == t.told {
		return
	}
	t.told = t.told.With(usage)
	s, qp := t.sender, t.qp
	params := endpoint.Params{Flow: qp.conn.Flow, Transport: s.transport(&qp.feed.pool, 1)}
	intent := dta.Intent{Purpose: dta.ToNote, Primitive: qp.mark.Primitive, Usage: usage}
	copy(params.Private[:], intent.Encode())
	note, err := qp.worker.Endpoint.Connect(qp.worker.Now(), params, qp.port, *s.options.Profile, s.timeout())
	if t.err = cmp.Or(t.err, err); err == nil {
		t.notes = append(t.notes, note)
	}
}

// close waits for the collector's answers. It runs off the worker.
func (t *teller) close() error {
	if t == nil {
		return nil
	}
	var notes []*endpoint.Conn
	var err error
	t.qp.worker.Call(func(clock.Time) { notes, err = t.notes, t.err })
	for _, note := range notes {
		noted := false
		_, failure := t.sender.await(context.Background(), t.qp, clock.Never, func(clock.Time) bool {
			noted = note.State() == cm.Rejected && bytes.HasPrefix(note.CM.Rejection().Private[:], []byte(dta.Noted))
			return note.State() != cm.Requesting
		})
		if !noted {
			err = errors.Join(failure, fmt.Errorf("%s has left it %w that it knows how these reports are stored; "+
				"query them with their redundancy and their highest value", t.sender.name(t.qp.port), ErrUnconfirmed))
		}
		t.qp.worker.Disconnect([]*endpoint.Conn{note}).Wait()
	}
	return err
}
