package check

import (
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

func (t *attempt) count(is func(a *answer) bool) (n int) {
	for i := range t.answers {
		if is(&t.answers[i]) {
			n++
		}
	}
	return n
}

func isCNP(a *answer) bool { return a.Opcode == roce.CNP }

// undisturbed asks for another attempt if a count would include the answers to repeats.
func (t *attempt) undisturbed() {
	t.linger()
	if t.resent {
		t.miss("a frame was lost or late")
	}
}

// quirks measure what correct stacks differ in.
var quirks = []*rule{{
	name: "round_trip", quirk: true, after: writeRule, sent: "five WRITEs, one at a time",
	try: func(t *attempt) {
		var times []time.Duration
		for range 5 {
			start := time.Now()
			times = append(times, t.perform(t.filler()).at.Sub(start))
		}
		slices.Sort(times)
		t.saw("an ACK takes %v (the median of 5)", times[2].Round(time.Microsecond))
	},
}, {
	name: "nak_delay", quirk: true, after: "gap_nak", sent: "a WRITE whose PSN is one ahead",
	try: func(t *attempt) {
		start := time.Now()
		nak := t.gap(t.filler())[0]
		t.forget()
		t.saw("a NAK takes %v, and comes with %d CNPs", nak.at.Sub(start).Round(time.Microsecond), t.count(isCNP))
	},
}, {
	name: "duplicate_ack", quirk: true, after: "duplicate_write", sent: "a WRITE with the last PSN but seven",
	try: func(t *attempt) {
		psn := t.conn.PSN
		writes := t.writes(fresh(64))
		t.perform(writes...)
		t.undisturbed()
		if t.repeated(psn, writes[0]).PSN == psn {
			t.saw("a duplicate is acknowledged with its own PSN")
		} else {
			t.saw("a duplicate is acknowledged with the latest PSN")
		}
	},
}, {
	name: "ack_coalescing", quirk: true, after: writeRule,
	sent: "eight WRITEs with AckReq, and eight with it on the last",
	try: func(t *attempt) {
		writes := t.writes(fresh(64))
		t.perform(writes...)
		t.undisturbed()
		asked := t.count((*answer).isACK)
		for i := range len(writes) - 1 {
			writes[i].AckReq = false
		}
		t.perform(writes...)
		t.undisturbed()
		t.saw("ACKs for 8 WRITEs in a row: %d if all ask for one, %d if only the last does",
			asked, t.count((*answer).isACK)-asked)
	},
}, {
	name: "credits", quirk: true, after: writeRule, sent: "a WRITE with AckReq",
	try: func(t *attempt) {
		if syndrome := t.perform(t.filler()).AETH.Syndrome; syndrome == roce.ACK {
			t.saw("ACKs tell no credits")
		} else {
			t.saw("ACKs tell of %d posted receives", rc.Credits(syndrome))
		}
	},
}, {
	name: "cnp", quirk: true, after: writeRule, sent: "eight WRITEs with an ECN mark",
	try: func(t *attempt) {
		writes := t.writes(fresh(64))
		for i := range writes {
			writes[i].marked = true
		}
		t.perform(writes...)
		t.linger()
		t.saw("CNPs for 8 frames with an ECN mark: %d", t.count(isCNP))
	},
}}
