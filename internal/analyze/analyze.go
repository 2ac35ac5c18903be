// Package analyze owns the summary of a capture: it follows connections and queue
// pairs through the frames, and says in plain words what went wrong.
//
// A finding needs evidence in the capture: a frame that breaks a rule (rules.go), an
// answer that says so, or a silence that the capture outlasts (silence.go). What lies
// before the first frame or after the last is unknown, and is never held against anyone.
//
// Memory grows with the queue pairs, up to a limit, and not with the frames.
package analyze

import (
	"time"

	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

// most is the limit on connections, and that on flows.
const most = 1 << 16

// Analysis is what the frames so far tell. Call Finish after the last.
type Analysis struct {
	Frames      uint64        `json:"frames"`
	RoCEFrames  uint64        `json:"roce_frames"`
	Reports     uint64        `json:"reports"`
	Seconds     float64       `json:"seconds"`
	Connections []*Connection `json:"connections"`
	Flows       []*Flow       `json:"flows"`
	Findings    []Finding     `json:"findings"`
	// Unread says that frames may follow, so that what is still open is no finding.
	Unread bool `json:"-"`

	span        span
	connections map[side]*Connection
	flows       map[flowKey]*Flow
	latest      *Flow // saves a look-up, as frames come in runs
	directions  map[hosts]*direction
	owners      map[queuePair]*Connection
	byFirstPSN  map[startKey]*Connection
	pauses      map[pauseKey]tally
	undelivered map[icmpKey]tally
	recent      recent
	burst       burst
	// Frames that are cut, malformed, recorded twice or past the limits.
	truncated, malformed, copies, unfollowed tally
	firstFault                               string
}

// Region is a stretch of remote memory.
type Region struct {
	Addr uint64    `json:"addr"`
	Len  uint64    `json:"len"`
	RKey roce.RKey `json:"rkey"`
}

// tally counts frames and remembers the number of the first.
type tally struct{ count, first uint64 }

func (t *tally) add(f *decode.Frame) { t.addNumber(f.Captured.Number) }

func (t *tally) addNumber(frame uint64) {
	t.count++
	if t.count == 1 {
		t.first = frame
	}
}

// span is the time from the earliest frame to the latest.
type span struct{ first, last time.Time }

func (s *span) add(at time.Time) {
	switch {
	case at == s.last: //nolint:staticcheck // this only spares the calls below
	case at.After(s.last):
		if s.last = at; s.first.IsZero() {
			s.first = at
		}
	case at.IsZero():
	case s.first.IsZero() || at.Before(s.first):
		s.first = at
	}
}

func (s *span) seconds() float64 { return s.last.Sub(s.first).Seconds() }

// New returns the analysis of no frames.
func New() *Analysis {
	return &Analysis{
		Connections: []*Connection{}, Flows: []*Flow{}, Findings: []Finding{},
		connections: map[side]*Connection{}, flows: map[flowKey]*Flow{}, directions: map[hosts]*direction{},
		owners: map[queuePair]*Connection{}, byFirstPSN: map[startKey]*Connection{},
		pauses: map[pauseKey]tally{}, undelivered: map[icmpKey]tally{},
	}
}

// Add takes the next frame, of any kind.
func (s *Analysis) Add(f *decode.Frame) {
	s.Frames++
	s.span.add(f.Captured.Time)
	if s.continueBurst(f) {
		return
	}
	s.burst.flow = nil
	switch f.Kind {
	case decode.RoCE:
		s.addRoCE(f)
	case decode.Report:
		s.Reports++
	case decode.Pause:
		s.notePause(f)
	case decode.Undelivered:
		key := icmpKey{hosts{f.From(), f.To()}, f.ICMP}
		tallyIn(s, s.undelivered, key, f)
	case decode.Other:
	}
}

func (s *Analysis) addRoCE(f *decode.Frame) {
	s.RoCEFrames++
	if f.Fault != "" {
		s.malformed.add(f)
		if s.firstFault == "" {
			s.firstFault = f.Fault
		}
	} else if f.Check == decode.Truncated {
		s.truncated.add(f)
	}
	if !f.HasBTH {
		return
	}
	flow := s.latest
	if flow == nil || flow.QP != f.DestQP || flow.Src != f.From() || flow.Dst != f.To() {
		key := flowKey{hosts{f.From(), f.To()}, f.DestQP}
		if flow = s.flows[key]; flow == nil {
			flow = s.newFlow(key)
		}
	}
	if flow == nil {
		s.unfollowed.add(f)
		return
	}
	s.latest = flow
	if s.recent.isCopy(flow, f) {
		s.copies.add(f)
		return
	}
	flow.count(f)
	switch transport := f.Opcode.Transport(); {
	case f.HasCM:
		s.follow(f)
	case !f.Like.Known() || f.Opcode == roce.CNP:
	case transport == roce.UD || transport == roce.RD: // many senders share such a queue pair, each with its PSNs
	case f.Like.Is(roce.IsResponse):
		flow.respond(f)
	default:
		flow.noteAdvertisement(f)
		flow.request(f)
		s.beginBurst(flow, f)
	}
}

// newFlow starts a flow in place of any with that key. It returns nil at the limit.
func (s *Analysis) newFlow(key flowKey) *Flow {
	if len(s.Flows) >= most {
		return nil
	}
	flow := &Flow{
		Src: key.src, Dst: key.dst, QP: key.qp,
		forth: s.direction(key.hosts), back: s.direction(hosts{key.dst, key.src}),
	}
	if c := s.owners[queuePair{key.dst, key.qp}]; c != nil && c.State == "established" {
		flow.owner = c
	}
	s.flows[key] = flow
	s.latest = flow
	s.Flows = append(s.Flows, flow)
	return flow
}

func (s *Analysis) direction(h hosts) *direction {
	if s.directions[h] == nil {
		s.directions[h] = new(direction)
	}
	return s.directions[h]
}
