package analyze

import (
	"fmt"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

// A capture can end at any frame, so a missing answer counts only if the capture outlasts the request by
// patience, or shows that the sender tried enoughTries times.
const (
	patience    = 2 * time.Second
	enoughTries = 3
)

// wait is a frame that asks for an answer, and its repeats.
type wait struct {
	tally
	at time.Time // of the first
}

func (w *wait) add(f *decode.Frame) {
	if w.count == 0 {
		w.at = f.Captured.Time
	}
	w.tally.add(f)
}

// overdue reports whether an answer should be in a capture that lasts until end.
func (w *wait) overdue(end time.Time) bool {
	return w.count >= enoughTries || !w.at.IsZero() && end.Sub(w.at) >= patience
}

type openRequest struct {
	wait
	psn      roce.PSN
	position int64
	send     bool
}

// waits samples the requests that ask for an answer: the latest, and then two that lie at least patience apart.
// So whenever any request is overdue, one of these is.
type waits [3]openRequest

func (w *waits) add(f *decode.Frame, position int64) {
	w[0] = openRequest{psn: f.PSN, position: position, send: f.Like.Is(roce.IsSend)}
	w[0].add(f)
	if w[1].count == 0 || w[0].at.Sub(w[1].at) >= patience {
		w[2] = w[1]
		w[1] = w[0]
	}
}

func (w *waits) repeat(f *decode.Frame) {
	for i := range w {
		if w[i].count > 0 && w[i].psn == f.PSN {
			w[i].add(f)
		}
	}
}

// answers is what a flow's responses confirm. Both PSNs are the first that is not confirmed. The highest
// alone would not do, as the answer to a duplicate or a probe can carry any PSN.
type answers struct {
	heard           bool
	highest, latest roce.PSN
	at              time.Time // of the latest
	refused         bool      // a NAK has ended the queue pair
	sequenceNAK     uint64    // the number of the latest such frame
}

func (a *answers) confirm(upTo roce.PSN, at time.Time) {
	// Linux acknowledges 0xffffff until it has executed a frame, so 0 is no proof of progress.
	if !a.heard || a.highest == 0 || upTo != 0 && upTo.Sub(a.highest) > 0 {
		a.highest = upTo
	}
	a.heard = true
	a.latest = upTo
	a.at = at
}

func (a *answers) reach(psn roce.PSN) bool { return a.heard && a.highest.Sub(psn) > 0 }

// settles reports whether the answers can be those to a request of the flow, and leave it nothing to wait for.
func (s *Analysis) settles(a *answers, flow *Flow, r *openRequest) bool {
	// A sniffer may record an answer before its request, and the capture may end between them.
	const mostRecordedEarly = 1024
	since := r.position
	if a.refused {
		since = -1
	}
	return a.heard && slices.ContainsFunc([]roce.PSN{a.highest, a.latest}, func(upTo roce.PSN) bool {
		ahead := upTo.Sub(flow.next)
		if flow.position+int64(ahead) <= since {
			return false
		}
		return flow.peer != nil || ahead <= flow.slack ||
			ahead <= flow.slack+mostRecordedEarly && s.span.last.Sub(a.at) < patience
	})
}

// answered reports whether any response may have settled the request. No frame names its sender's queue pair,
// so with no handshake every flow the other way is given the benefit of the doubt.
func (s *Analysis) answered(flow *Flow, r *openRequest) bool {
	if flow.peer != nil {
		return flow.peer.answers.refused || s.settles(&flow.peer.answers, flow, r)
	}
	return slices.ContainsFunc(flow.back.responders, func(other *Flow) bool {
		return s.settles(&other.answers, flow, r)
	})
}

// judgeSilence reports the oldest of the sampled requests that is overdue and has no answer.
func (s *Analysis) judgeSilence(flow *Flow) {
	end := s.span.last
	if c := flow.connection; c != nil && !c.closed.IsZero() {
		end = c.closed
	}
	for _, r := range slices.Backward(flow.waits[:]) {
		if !r.overdue(end) || s.answered(flow, &r) {
			continue
		}
		kind := "unacknowledged"
		noun := "request"
		if r.send {
			kind = "send_unacknowledged"
			noun = "SEND"
		}
		s.find(kind, r.first, "the %s %v with PSN %d, sent %s, was never acknowledged in the %.3f s that follow%s",
			noun, flow, r.psn, counted(r.count, "time"), end.Sub(r.at).Seconds(), s.causeOfSilence(flow))
		return
	}
}

// causeOfSilence returns a clause with what the capture shows and no other finding tells, or "".
func (s *Analysis) causeOfSilence(flow *Flow) string {
	if c := s.byFirstPSN[startKey{hosts{flow.Src, flow.Dst}, flow.firstPSN}]; c != nil && flow.connection == nil {
		return fmt.Sprintf("; the handshake with that first PSN, in frame %d, names QP %#x", c.Frame, c.ServerQPN)
	}
	switch {
	case flow.Src.IP.IsValid() && flow.point.hops <= 1:
		return fmt.Sprintf("; its hop limit (TTL) is %d, which passes no router", flow.point.hops)
	case !flow.back.heard:
		return "; the capture has no frame at all in the other direction"
	}
	return ""
}
