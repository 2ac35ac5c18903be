package analyze

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/roce"
)

// Finding is something that went wrong, or that limits what the capture shows.
type Finding struct {
	Kind  string `json:"kind"`
	Frame uint64 `json:"frame"` // where to look first
	Text  string `json:"text"`
}

func (s *Analysis) find(kind string, frame uint64, format string, args ...any) {
	s.Findings = append(s.Findings, Finding{kind, frame, fmt.Sprintf(format, args...)})
}

// findAny makes a finding of a tally that is not empty. The text follows its count.
func (s *Analysis) findAny(kind string, t tally, noun, format string, args ...any) {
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
func (s *Analysis) Finish() {
	s.Seconds = s.span.seconds()
	s.Flows = slices.DeleteFunc(s.Flows, func(f *Flow) bool { return f.Frames == 0 })
	for _, c := range s.Connections {
		s.judgeConnection(c)
	}
	for _, flow := range s.Flows {
		flow.total()
		s.judgeFrames(flow)
		s.judgeRequests(flow)
		if !s.Unread {
			s.judgeSilence(flow)
		}
	}
	s.judgeFabric()
	s.findAny("truncated", s.truncated, "frame",
		"truncated by a snap length, a sniffer or a mirror, with no ICRC to check; capture with `tcpdump -s 0`")
	s.findAny("seen_twice", s.copies, "frame",
		"recorded again on another interface or at another hop, and counted once in the flows")
	s.findAny("malformed", s.malformed, "frame", "malformed (the first: %s)", s.firstFault)
	s.findAny("limit", s.unfollowed, "frame",
		"not followed, past the limit of %d flows or connections; narrow the capture with --host", most)
	if s.Unread {
		s.find("limit", s.Frames,
			"reading stopped here, at --count or ROCEGEN_COUNT, so requests that are still open are not judged")
	}
	slices.SortStableFunc(s.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Frame, b.Frame), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Text, b.Text))
	})
}

func (s *Analysis) judgeConnection(c *Connection) {
	name := fmt.Sprintf("the connection from %v to %v port %d", c.Client, c.Server, c.Port)
	switch {
	case c.State == "rejected":
		s.find("rejected", c.rejection.first, "%v rejected %s: %v; %s",
			c.rejecter, name, c.reason, connect.Advice(c.reason))
	case s.Unread:
	case c.State == "requested" && !c.requests.overdue(s.span.last):
	case c.State == "requested" && c.delayed:
		s.find("unanswered", c.Frame,
			"%s got an MRA but no REP: the host has the request, and its program has not accepted it", name)
	case c.State == "requested":
		s.find("unanswered", c.Frame, "%s got no answer to %s; check that the server is up, "+
			"can resolve the client's address, and has a connection to spare", name, counted(c.requests.count, "REQ"))
	case c.State == "accepted" && c.replies.overdue(s.span.last), !c.ready && c.replies.count >= enoughTries:
		s.find("no_rtu", c.replies.first, "%s got %s and no RTU", name, counted(c.replies.count, "REP"))
	}
	s.findAny("wrong_transaction", c.strayReplies, "REP", "for %s without the transaction ID of its REQ", name)
}

func (flow *Flow) String() string {
	return fmt.Sprintf("from %v to %v QP %#x", flow.Src, flow.Dst, flow.QP)
}

// nakMeanings is what each NAK says by itself.
var nakMeanings = map[roce.Syndrome]string{
	roce.RNRNAK:             "the responder had no receive posted for a SEND or for immediate data",
	roce.NAKSequence:        "the responder got a later PSN while it expected that one",
	roce.NAKInvalidRequest:  "the operation is not granted, or its length, padding or alignment is wrong",
	roce.NAKRemoteAccess:    "the rkey is wrong, or the address lies outside the region",
	roce.NAKRemoteOperation: "the responder failed to carry out the request",
}

// causeOfNAK returns the rule that the refused request broke, if the capture shows it, or else the NAK's meaning.
func (flow *Flow) causeOfNAK(syndrome roce.Syndrome, psn roce.PSN) string {
	if flow.peer != nil {
		for _, b := range flow.peer.breaches {
			if b.nak == syndrome && b.psn == psn {
				return fmt.Sprintf("frame %d came with %s", b.first, b.how)
			}
		}
	}
	return cmp.Or(nakMeanings[syndrome], "the code is not defined")
}

func (s *Analysis) judgeFrames(flow *Flow) {
	c := &flow.icrc
	s.findAny("icrc_zero", c.zero, "frame", "%v with an ICRC of 0: the sender computes none", flow)
	if c.mended == c.wrong.count {
		s.findAny("source_port_rewritten", c.wrong, "frame",
			"%v with an ICRC that is valid under UDP source port %d, not %d: "+
				"the sniffer or a NAT rewrote the source port",
			flow, c.actual, c.seen)
	} else {
		s.findAny("icrc_bad", c.wrong, "frame", "%v with a bad ICRC", flow)
	}
	for _, b := range flow.breaches {
		if !b.doubtful {
			s.findAny(b.kind, b.tally, "frame", "%v with %s", flow, b.how)
		}
	}
	s.findAny("ecn", flow.marked, "frame", "%v marked by a congested switch", flow)
	cause := "that queue pair is asked to slow down, as if the path were congested"
	if flow.NAKs >= flow.CNPs {
		cause = "there are as many NAKs, and some NICs send a CNP with each"
	}
	s.findAny("cnp", flow.cnps, "CNP", "%v: %s", flow, cause)
	for syndrome, n := range flow.naks {
		s.find("nak", n.first, "%v %v at PSN %d, %s: %s",
			syndrome, flow, n.psn, counted(n.count, "time"), flow.causeOfNAK(syndrome, n.psn))
	}
}

func (s *Analysis) judgeRequests(flow *Flow) {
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
	if o := flow.owner; o != nil && c == nil && flow.started && len(flow.back.responders) == 0 {
		s.find("wrong_source", flow.first, "the requests %v name a queue pair of the connection from %v to %v",
			flow, o.Client, o.Server)
	}
	s.judgeOversized(flow)
	s.findAny("gap", flow.gaps, "gap", "in the PSNs %v: frames were lost before the capture point, "+
		"skipped by the sender or missed by the sniffer", flow)
	s.findAny("resend", flow.resends, "frame", "%v resent, with a PSN behind the latest", flow)
	s.findAny("reordered", flow.reordered, "frame", "%v reordered: first seen just after a later PSN", flow)
	s.findAny("psn_inside_read", flow.insideRead, "new request",
		"%v on a PSN that a READ used up: a READ takes one for each frame of its response", flow)
}
