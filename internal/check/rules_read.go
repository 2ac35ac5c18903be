package check

import (
	"math/rand/v2"

	"github.com/rocegen/rocegen/roce"
)

// readRules need READ, as their subject or to see what was written.
var readRules = []*rule{{
	name: readRule, after: writeRule, uses: "read", sent: "a WRITE, and a READ of its bytes",
	expected: "one READ response Only with those bytes",
	try: func(t *attempt) {
		t.offered("read", func() {
			data := fresh(64)
			t.perform(t.write(0, data))
			frames := t.response(t.conn.PSN, t.read(0, len(data)))
			t.require(opcodes(frames) == "ONLY", "%s", frames[0].describe())
			t.equal(payloads(frames), data)
			t.saw("%s", frames[0].describe())
		})
	},
}, {
	name: "read_padded", after: readRule, sent: "a READ of 5 bytes", expected: "those bytes, and 3 of padding",
	try: func(t *attempt) {
		data := fresh(8)
		t.perform(t.write(0, data))
		t.stored(data[:5])
	},
}, {
	name: "read_frames", after: readRule, sent: "a READ of more than two MTUs",
	expected: "First, Middle and Last, with a PSN for each",
	try: func(t *attempt) {
		length := 2*t.mtu() + 8
		frames := t.response(t.conn.PSN, t.read(0, length))
		t.require(opcodes(frames) == "FIRST, MIDDLE, LAST", "the responses are %s", opcodes(frames))
		t.require(len(frames[0].Payload) == t.mtu() && len(payloads(frames)) == length,
			"%d bytes, of which %d in the first frame", len(payloads(frames)), len(frames[0].Payload))
		t.saw("%s", opcodes(frames))
		t.acknowledged(t.filler())
	},
}, {
	name: "read_msn", after: readRule, sent: "a WRITE, and a READ",
	expected: "a response whose MSN counts the READ (C9-148)",
	try: func(t *attempt) {
		before := t.perform(t.filler()).AETH.MSN
		after := t.response(t.conn.PSN, t.read(0, 8))[0].AETH.MSN
		if (after-before)&roce.Mask24 != 1 {
			t.miss("MSN %d follows %d", after, before) // the response to a repeat may have another
		}
		t.saw("MSN %d follows %d", after, before)
	},
}, {
	name: "gap_unwritten", after: readRule, sent: "WRITEs whose PSNs are ahead", expected: "nothing written",
	try: func(t *attempt) {
		data := fresh(64)
		t.send(t.conn.PSN.Add(2), t.writes(data)...)
		t.unwritten(data)
	},
}, {
	name: "duplicate_unwritten", after: readRule, sent: "WRITEs with old PSNs and new payloads",
	expected: "nothing written",
	try: func(t *attempt) {
		psn := t.conn.PSN
		t.perform(t.writes(fresh(64))...)
		data := fresh(64)
		t.send(psn, t.writes(data)...)
		t.unwritten(data)
	},
}, {
	name: "duplicate_read", after: readRule, sent: "a READ with the last PSN again", expected: "the data again",
	try: func(t *attempt) {
		read := t.read(0, 8)
		psn, first := t.quiet(read)
		again := t.repeated(psn, read)
		t.equal(again.Payload, first.Payload)
		t.saw("%s", again.describe())
	},
}, {
	name: "read_empty", after: readRule, sent: "a READ of 0 bytes with a wrong rkey",
	expected: "an empty response (C9-88)",
	try: func(t *attempt) {
		a := t.perform(t.read(0, 0).with(wrongKey))
		t.require(len(a.Payload) == 0, "%s", a.describe())
		t.saw("%s", a.describe())
	},
}}

// add performs a FETCH_ADD, and returns the earlier value.
func (t *attempt) add(amount uint64) uint64 {
	return t.perform(t.atomic(roce.FetchAdd, amount, 0)).Original
}

// counts requires that an atomic returned a value.
func (t *attempt) counts(got, want uint64, what string) {
	t.require(got == want, "%s returns %#x, not %#x", what, got, want)
}

var atomicRules = []*rule{{
	name: atomicRule, after: writeRule, uses: "atomic", sent: "two FETCH_ADDs",
	expected: "each returns the earlier value",
	try: func(t *attempt) {
		t.offered("atomic", func() {
			amount := rand.Uint64() | 1
			first := t.add(amount)
			t.counts(t.add(1), first+amount, "the second")
			t.saw("the second returns the sum")
		})
	},
}, {
	name: "compare_swap", after: atomicRule, sent: "a COMPARE_SWAP that does not match, and one that does",
	expected: "each returns the earlier value; only the second swaps",
	try: func(t *attempt) {
		value := t.add(0)
		other := ^value
		t.counts(t.perform(t.atomic(roce.CompareSwap, other, value+1)).Original, value, "the first")
		t.counts(t.perform(t.atomic(roce.CompareSwap, other, value)).Original, value, "the second")
		t.counts(t.add(0), other, "a FETCH_ADD after them")
		t.saw("only the second swapped")
	},
}, {
	name: "duplicate_atomic", after: atomicRule, sent: "a FETCH_ADD with the last PSN again",
	expected: "the saved result, and no second sum",
	try: func(t *attempt) {
		add := t.atomic(roce.FetchAdd, 1, 0)
		psn, first := t.quiet(add)
		t.counts(t.repeated(psn, add).Original, first.Original, "the duplicate")
		t.counts(t.add(0), first.Original+1, "a FETCH_ADD after it")
		t.saw("the same result, added once")
	},
}}

var sendRules = []*rule{{
	name: "rnr", after: writeRule, uses: "send", sent: "an empty SEND", expected: "an RNR NAK if no receive is posted",
	try: func(t *attempt) {
		var final answer
		psn := t.conn.PSN
		answered := t.insist(psn, []request{t.part(roce.SendOnly, 0)}, func(a *answer) bool {
			final = *a
			return a.Opcode == roce.Acknowledge && a.PSN.Sub(psn) >= 0
		})
		switch syndrome := final.AETH.Syndrome; {
		case !answered:
			t.miss("no answer")
		case syndrome.IsACK():
			t.skip("the peer has a receive posted")
		case syndrome == roce.NAKInvalidRequest:
			t.skip("the peer takes no SEND: %v ended the queue pair, which --without send spares", syndrome)
		default:
			t.require(syndrome.IsRNR() && final.PSN == psn, "%s", final.describe())
			t.saw("an RNR NAK that asks for %v", syndrome.RNRDelay())
		}
	},
}}
