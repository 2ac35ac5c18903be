package check

import (
	"time"

	"github.com/rocegen/rocegen/internal/cm"
)

var managerRules = ofStage(managing, []*rule{{
	name: "cm_transaction", sent: "a REQ", expected: "a REP with the REQ's transaction ID",
	try: func(t *attempt) {
		t.alone()
		h := t.request()
		rep := t.accepted(h)
		t.require(rep.Transaction == h.req.Transaction, "%#x, not %#x", rep.Transaction, h.req.Transaction)
		t.saw("the same ID")
	},
}, {
	name: "cm_duplicate_req", sent: "a REQ, and the same again after its REP", expected: "no second connection",
	try: func(t *attempt) {
		t.alone()
		h := t.request()
		start := time.Now()
		t.accepted(h)
		for range 3 {
			t.tell(h.req)
		}
		t.listen(t.peer.patience()+2*time.Since(start), func(*answer) bool { return len(h.replies) > 1 })
		t.require(len(h.replies) <= 1, "REPs for %d connections", len(h.replies))
		t.saw("one connection")
	},
}, {
	name: "cm_lost_rtu", sent: "a REQ, and no RTU", expected: "the REP again",
	try: func(t *attempt) {
		t.alone()
		h := t.request()
		t.accepted(h)
		if t.hear(h, 2*replyTimeout.Duration()+t.briefly(), cm.REP) == nil {
			t.miss("no second REP")
		}
		t.saw("the REP again")
	},
}, {
	name: "cm_stale_qpn", sent: "a new REQ from the QPN of a connection", expected: "REJ 10",
	try: func(t *attempt) {
		t.alone()
		old := t.request()
		t.established(old)
		t.linger()
		h := t.request()
		h.req.Request.QPN = old.req.Request.QPN
		t.tell(h.req) // only once: the first one ends the old connection, and a second may be accepted
		switch m := t.hear(h, t.briefly(), cm.REP, cm.REJ); {
		case m == nil:
			t.miss("no answer to the REQ")
		case m.Type == cm.REP:
			t.miss("a REP") // the old connection may have ended for a lost frame
		default:
			t.require(m.Rejection.Reason == cm.StaleConnection, "%v", m.Rejection.Reason)
			t.saw("%v", m.Rejection.Reason)
		}
	},
}, {
	name: "cm_disconnect", sent: "a DREQ", expected: "a DREP",
	try: func(t *attempt) {
		t.alone()
		h := t.request()
		if t.disconnect(h, t.established(h), t.briefly()) == nil {
			t.miss("no DREP")
		}
		t.saw("a DREP")
	},
}, {
	name: "cm_no_listener", sent: "a REQ for a port that is not open", expected: "REJ 8",
	try: func(t *attempt) {
		if t.peer.exhausted != "" && t.number > 0 {
			t.skip("the peer may have ended after its only connection")
		}
		h := t.request()
		unlikely := []uint16{1, 9, 19, 17, 13}
		h.req.Request.Service = cm.Service(unlikely[t.number])
		m := t.decision(h, t.briefly())
		if m.Type == cm.REP {
			t.miss("a REP") // something may really listen there
		}
		t.require(m.Rejection.Reason == cm.InvalidService, "%v", m.Rejection.Reason)
		t.saw("%v", m.Rejection.Reason)
	},
}})
