package translator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
)

// The pauses between two attempts to reach a store: one that was lost, and one
// that the collector has refused.
const (
	retryLost    = 200 * time.Millisecond
	retryRefused = 2 * time.Second
)

// egress keeps one store connected, and feeds it from its inlet.
type egress struct {
	translator *Translator
	name       string
	options    connect.Request
	inlet      *Inlet
	width      int // of what the inlet's retry queue holds
	refused    bool
	// next is the list behind this one, if the collector is asked how many it has.
	next *egress

	mutex  sync.Mutex // never taken by a worker
	stream *sender.Stream
	past   egressCounts
}

type egressCounts struct {
	sender.Progress
	// stranded reports were queued and will not be written.
	stranded, unsent, reconnects uint64
}

// connect makes one attempt. From its success on, reports are queued.
func (o *egress) connect(ctx context.Context) error {
	t := o.translator
	stream, err := sender.Connect(ctx, t.dialer, o.options, workload.Mix{})
	if err != nil {
		return err
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	t.demultiplexer.mutex.Lock()
	defer t.demultiplexer.mutex.Unlock()
	if layout := stream.Layout(); layout.Width() != o.width { // what waits is for another store
		o.width = layout.Width()
		o.past.stranded = o.inlet.accepted - o.past.Reports
		o.inlet.open(NewRetryQueue(len(t.dialer.Node.Workers), t.options.Backlog))
		if t.demultiplexer.closed {
			o.inlet.queue.Close()
		}
	}
	o.stream = stream
	o.inlet.width = o.width
	o.inlet.limit = o.options.Target().MaxValue
	o.inlet.optional = false
	o.past.QPs = 0
	o.refused = false
	return nil
}

// refuse names a store that cannot be used, once, and rejects its reports. An optional list on
// whose port nothing listens is not missed.
func (o *egress) refuse(err error) {
	t := o.translator
	if o.inlet.optional && connect.NotListening(err) {
		return
	}
	if !o.refused {
		t.notice(fmt.Sprintf("going on without the %s, whose reports are rejected: %v", o.name, err))
	}
	t.demultiplexer.mutex.Lock()
	defer t.demultiplexer.mutex.Unlock()
	o.refused = true
	o.inlet.width = 0
	o.inlet.optional = false
}

// run feeds the store and reconnects until stopping ends. It then goes on with
// what is queued until sending ends.
func (o *egress) run(stopping, sending context.Context) error {
	for {
		if o.stream != nil {
			err := o.inlet.Feed(sending, o.stream)
			o.retire()
			if stopping.Err() != nil {
				return nil // the summary tells what is unconfirmed
			}
			if errors.Is(err, datapath.ErrLinkGone) {
				return err
			}
			o.translator.notice(fmt.Sprintf("lost the %s, and reconnecting: %v", o.name, err))
		}
		if !o.awaitAttempt(stopping) {
			return nil
		}
		switch err := o.connect(stopping); {
		case err == nil:
			if o.next != nil { // the collector may have come back with more lists
				o.next.inlet.seek()
			}
			o.mutex.Lock()
			o.past.reconnects++
			o.mutex.Unlock()
			o.translator.notice("connected to the " + o.name)
		case errors.Is(err, datapath.ErrLinkGone):
			return err
		case errors.Is(err, connect.ErrRejected), errors.Is(err, connect.ErrUnsuitable), errors.Is(err, usage.Err):
			o.refuse(err)
		}
	}
}

// awaitAttempt waits until it is time to connect, and reports whether that came before the end of ctx.
func (o *egress) awaitAttempt(ctx context.Context) bool {
	pause := retryLost
	if o.refused {
		pause = retryRefused
	}
	if o.inlet.optional {
		select {
		case <-ctx.Done():
		case <-o.inlet.sought:
		}
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}

// retire closes the stream and keeps its counts. Its frames end with it, so a
// FETCH_ADD that may have been executed is never sent again.
func (o *egress) retire() {
	unsent := o.stream.Unsent()
	_ = o.stream.Close() // it fails only for a saved connection
	o.mutex.Lock()
	defer o.mutex.Unlock()
	progress := o.stream.Progress()
	o.past.Add(&progress)
	o.stream = nil
	o.past.unsent += unsent
}

func (o *egress) counts() (c egressCounts, connected bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	c = o.past
	if o.stream != nil {
		progress := o.stream.Progress()
		c.Add(&progress)
	}
	return c, o.stream != nil
}
