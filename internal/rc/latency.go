package rc

import "github.com/rocegen/rocegen/internal/clock"

// stopwatch asks for the time from due until the frame before end is acknowledged.
type stopwatch struct {
	end uint64 // a queue position until the frame is sent, then a PSN count
	due clock.Time
	out bool // the frame has been sent
}

// Time asks for a latency sample: from due until the frame that was posted last
// is acknowledged. There is none if that frame, or one before it, is lost.
func (r *Requester) Time(due clock.Time) {
	const mostStopwatches = 4096
	n := len(r.stopwatches)
	if r.queue.tail == r.queue.pos || n == mostStopwatches || !r.transport.AwaitsAcks() {
		return
	}
	if n > 0 && !r.stopwatches[n-1].out && r.stopwatches[n-1].end >= r.queue.tail {
		return // that frame is timed already
	}
	r.stopwatches = append(r.stopwatches, stopwatch{end: r.queue.tail, due: due})
}

// stopwatchesOut returns how many stopwatches, from the first, time a frame in flight.
func (r *Requester) stopwatchesOut() int {
	n := len(r.stopwatches)
	for n > 0 && !r.stopwatches[n-1].out {
		n--
	}
	return n
}

// nextStopwatch returns the first stopwatch whose frame has not been sent, or nil.
func (r *Requester) nextStopwatch() *stopwatch {
	if n := r.stopwatchesOut(); n < len(r.stopwatches) {
		return &r.stopwatches[n]
	}
	return nil
}

// readStopwatches hands out the samples of the frames that are now acknowledged.
func (r *Requester) readStopwatches(now clock.Time) {
	done := 0
	for _, s := range r.stopwatches {
		if !s.out || s.end > r.acked {
			break
		}
		if r.OnLatency != nil {
			r.OnLatency(now.Sub(s.due))
		}
		done++
	}
	r.dropStopwatches(done)
}

func (r *Requester) dropStopwatches(n int) {
	if n > 0 {
		left := copy(r.stopwatches, r.stopwatches[n:])
		r.stopwatches = r.stopwatches[:left]
	}
}
