package story

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/roce"
)

// Finding is something that went wrong, or that limits what the capture shows.
type Finding struct {
	Kind  string `json:"kind"`
	Frame uint64 `json:"frame"` // where to look first
	Text  string `json:"text"`
}

func (s *Story) find(kind string, frame uint64, format string, args ...any) {
	s.Findings = append(s.Findings, Finding{kind, frame, fmt.Sprintf(format, args...)})
}

// findAny makes a finding of a tally that is not empty. The text follows its count.
func (s *Story) findAny(kind string, t tally, noun, format string, args ...any) {
	if t.count > 0 {
		s.find(kind, t.first, "%s %s", counted(t.count, noun), fmt.Sprintf(format, args...))
	}
}

func counted(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return units.Grouped(n) + " " + noun
}

// Finish fills in the totals and the findings, in the order of their frames.
func (s *Story) Finish() {
	s.Seconds = s.span.seconds()
	s.Flows = slices.DeleteFunc(s.Flows, func(f *Flow) bool { return f.Frames == 0 })
	for _, c := range s.Connections {
		s.judgeConnection(c)
	}
	for _, flow := range s.Flows {
		flow.total()
		s.judgeFrames(flow)
		s.judgeRequests(flow)
	}
	s.findAny("truncated", s.truncated, "frame",
		"truncated by the snap length, with no ICRC to check; capture with `tcpdump -s 0`")
	s.findAny("malformed", s.malformed, "frame", "malformed (the first: %s); a receiver drops or refuses such frames",
		s.firstFault)
	s.findAny("limit", s.unfollowed, "frame",
		"not followed, past the limit of %d flows or connections; narrow the capture with --host", most)
	if s.Unread {
		s.find("limit", s.Frames,
			"reading stopped here, at --count or ROCEGEN_COUNT, so requests that are still open are not judged")
	}
	slices.SortStableFunc(s.Findings, func(a, b Finding) int { return cmp.Compare(a.Frame, b.Frame) })
}

func (s *Story) judgeConnection(c *Connection) {
	name := fmt.Sprintf("the connection from %v to %v port %d", c.Client, c.Server, c.Port)
	switch {
	case c.State == "rejected":
		s.find("rejected", c.rejection.first, "%v rejected %s: %v; %s", c.rejecter, name, c.reason, c.reason.Advice())
	case s.Unread:
	case c.State == "requested" && c.delayed:
		s.find("unanswered", c.Frame,
			"%s got an MRA but no REP: the host has the request, and its program did not accept it", name)
	case c.State == "requested":
		s.find("unanswered", c.Frame, "%s got no answer to %s: the server may be down, "+
			"unable to resolve the client's address, or past its only connection",
			name, counted(c.requests.count, "REQ"))
	case c.replies.count > 0 && !c.ready:
		s.find("no_rtu", c.replies.first, "%s got %s and no RTU: the client may not have heard the reply",
			name, counted(c.replies.count, "REP"))
	}
}

func (flow *Flow) String() string {
	return fmt.Sprintf("from %v to %v QP %#x", flow.Src, flow.Dst, flow.QP)
}

var nakCauses = map[roce.Syndrome]string{
	roce.RNRNAK: "the responder had no receive posted for a SEND or for immediate data",
	roce.NAKSequence: "a frame was lost or skipped, and the responder drops all that follow until " +
		"that PSN comes",
	roce.NAKInvalidRequest: "the operation is not granted, or its length, padding or alignment is wrong; " +
		"the queue pair is dead",
	roce.NAKRemoteAccess:    "the rkey is wrong, or the address lies outside the region; the queue pair is dead",
	roce.NAKRemoteOperation: "the responder failed to carry out the request; the queue pair is dead",
}

func (s *Story) judgeFrames(flow *Flow) {
	c := &flow.icrc
	s.findAny("icrc_zero", c.zero, "frame", "%v with an ICRC of 0: the sender computes none, "+
		"and a NIC drops such frames in silence unless its check is off", flow)
	if c.mended == c.wrong.count {
		s.findAny("source_port_rewritten", c.wrong, "frame",
			"%v with an ICRC that is valid under UDP source port %d, not %d: "+
				"the sniffer or a NAT rewrote the source port",
			flow, c.actual, c.seen)
	} else {
		s.findAny("icrc_bad", c.wrong, "frame", "%v with a bad ICRC: a NIC drops such frames in silence", flow)
	}
	s.findAny("qkey", flow.wrongQKey, "CM message",
		"%v with a Q_Key other than %#x: such messages are dropped in silence", flow, cm.QKey)
	s.findAny("ecn", flow.marked, "frame", "%v marked by a congested switch", flow)
	s.findAny("cnp", flow.cnps, "CNP", "%v: the path is congested, and that queue pair is asked to slow down", flow)
	for syndrome, n := range flow.naks {
		s.find("nak", n.first, "%v %v at PSN %d, %s: %s",
			syndrome, flow, n.psn, counted(n.count, "time"), cmp.Or(nakCauses[syndrome], "the code is not defined"))
	}
}

func (s *Story) judgeRequests(flow *Flow) {
	c := flow.connection
	if flow.wrongStart.count > 0 {
		want := c.ServerPSN
		if flow == c.toServer {
			want = c.ClientPSN
		}
		s.find("wrong_first_psn", flow.wrongStart.first,
			"the first request %v has PSN %d, not %d: each side starts with the PSN that the other advertised",
			flow, flow.firstPSN, want)
	}
	s.findAny("gap", flow.gaps, "gap", "in the PSNs %v: frames were lost before the capture point, "+
		"skipped by the sender or missed by the sniffer", flow)
	s.findAny("resend", flow.resends, "frame",
		"%v resent, with a PSN behind the latest: the responder executes each PSN once", flow)
	open := flow.next.Sub(flow.acknowledged)
	switch {
	case s.Unread || !flow.reliable || flow.refused || open <= 0:
	case flow.lastSend.count > 0 && flow.lastSendPSN.Sub(flow.acknowledged) >= 0:
		s.find("send_unacknowledged", flow.lastSend.first, "the SEND %v with PSN %d, sent %s, was never acknowledged: "+
			"when its retries run out that queue pair fails, and ignores WRITEs in silence",
			flow, flow.lastSendPSN, counted(flow.lastSend.count, "time"))
	default:
		s.find("unacknowledged", flow.lastFrame, "%s %v, from %d on, never acknowledged in this capture",
			counted(uint64(open), "PSN"), flow, flow.acknowledged)
	}
}
