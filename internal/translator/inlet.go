package translator

import (
	"context"
	"encoding/binary"

	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
)

// Inlet is where the reports for one store wait. The demultiplexer's mutex guards it.
//
// A sender knows the fate of every report only at the end of a run. So when a reporter asks for
// that, the retry queue is cut behind its reports, the run ends there, and the next goes on at once.
type Inlet struct {
	demultiplexer *Demultiplexer
	index         int
	queue         *RetryQueue
	gatherer      workload.Gatherer
	// width is that of the store's data, or 0 while the collector offers none.
	width int
	// limit, if not 0, is the highest value that a postcard may have.
	limit   uint32
	room    int // for the rest of this batch of datagrams
	touched bool
	// optional is for a list that the collector is not known to have. It is looked for when
	// sought gets a value.
	optional bool
	sought   chan struct{}

	// accepted reports were queued, and resolved ones have been through a run that has ended.
	accepted, resolved uint64
	// These are events of the demultiplexer: the last closing that concerns the store, the one for which
	// the retry queue is cut or else 0, the last whose reports are all resolved, and the last loss.
	asked, cutFor, answered, lost uint64
}

// open gives the inlet an empty retry queue. What waited in an earlier one is lost.
func (to *Inlet) open(b *RetryQueue) {
	to.resolve(to.accepted-to.resolved, to.accepted > to.resolved)
	to.queue = b
	to.gatherer.Queue = b.Queue
}

// exceeds reports whether the value that ends a postcard is one that no query would find.
func (to *Inlet) exceeds(postcard []byte) bool {
	return to.limit != 0 && binary.BigEndian.Uint32(postcard[len(postcard)-4:]) > to.limit
}

func (to *Inlet) seek() {
	select {
	case to.sought <- struct{}{}:
	default:
	}
}

// handedOn returns how many reports have left the queue.
func (to *Inlet) handedOn() uint64 { return to.accepted - uint64(to.queue.Len()) }

// ask wants the fate of all that has been accepted, for a closing.
func (to *Inlet) ask(closing uint64) {
	to.asked = closing
	to.gatherer.Flush()
	to.pursue()
}

// pursue sees to it that the last closing will be answered.
func (to *Inlet) pursue() {
	switch {
	case to.resolved == to.accepted:
		to.answered = to.asked
	case to.answered < to.asked && to.cutFor == 0:
		to.cutFor = to.asked
		to.queue.Cut()
	}
}

// resolve notes that so many more reports were acknowledged, unless they are doubtful.
func (to *Inlet) resolve(reports uint64, doubtful bool) {
	if doubtful {
		to.demultiplexer.events++
		to.lost = to.demultiplexer.events
	}
	to.resolved += reports
	to.cutFor = 0
	to.pursue()
}

// Feed writes the retry queue to a stream, until the stream fails, ctx ends or the demultiplexer is closed
// and all is written.
func (to *Inlet) Feed(ctx context.Context, stream *sender.Stream) error {
	before := stream.Progress()
	for {
		err := stream.Run(ctx, sender.Load{Workload: to.queue})
		after := stream.Progress()
		doubtful := after.Abandoned > before.Abandoned || after.Sent-after.Acked > before.Sent-before.Acked
		if to.ran(after.Reports-before.Reports, doubtful, err == nil && ctx.Err() == nil) {
			return err
		}
		before = after
	}
}

// ran is told of the end of a run, and reports whether that was the stream's last.
func (to *Inlet) ran(reports uint64, doubtful, complete bool) (last bool) {
	to.demultiplexer.mutex.Lock()
	defer to.demultiplexer.mutex.Unlock()
	if complete {
		to.answered = max(to.answered, to.cutFor)
	}
	last = !complete || to.cutFor == 0 // only Close ends a run that is not cut
	to.queue.Mend()
	to.queue.Reclaim()
	to.resolve(reports, doubtful)
	return last
}

// Close ends each retry queue behind the reports that it holds, and takes no more.
func (in *Demultiplexer) Close() {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	in.closed = true
	for _, to := range in.all {
		if to.queue != nil {
			to.queue.Close()
		}
	}
}

// handedOn returns how many reports have left all queues.
func (in *Demultiplexer) handedOn() (reports uint64) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	for _, to := range in.all {
		if to.queue != nil {
			reports += to.handedOn()
		}
	}
	return reports
}
