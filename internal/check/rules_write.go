package check

import (
	"net/netip"

	"github.com/rocegen/rocegen/roce"
)

const silence = "silence, and nothing written"

// writeRules need nothing but WRITEs.
var writeRules = []*rule{{
	name: writeRule, sent: "a WRITE with AckReq", expected: "an ACK with its PSN",
	try: func(t *attempt) { t.acknowledged(t.filler()) },
}, {
	name: icrcRule, after: writeRule, sent: "a WRITE with AckReq", expected: "an ACK with a valid ICRC",
	try: func(t *attempt) {
		t.perform(t.filler()) // every answer is inspected
		t.saw("a valid ICRC")
	},
}, {
	name: "psn_wrap", after: writeRule, sent: "WRITEs whose PSNs pass 2^24",
	expected: "ACKs, as the PSN goes on from 0",
	try: func(t *attempt) {
		const near, burst = 2000, 8
		distance := func() int { return int(roce.Mask24 - t.conn.PSN) }
		if distance() > near {
			t.skip("the peer chose a first PSN that is far from the wrap")
		}
		for distance() >= burst && distance() <= near && !t.over() {
			t.perform(t.writes(fresh(8 * min(burst, distance())))...)
		}
		t.acknowledged(t.writes(fresh(8 * (burst + 1)))...)
	},
}, {
	name: "ack_order", after: writeRule, sent: "eight WRITEs with AckReq", expected: "ACK PSNs that never go back",
	try: func(t *attempt) {
		// A network may reorder, and the ACK of a repeated frame may have that frame's PSN.
		const rows = 6
		disorder := t.disorder()
		for i := 1; i < rows && disorder != ""; i++ {
			disorder = t.disorder()
		}
		if disorder != "" {
			t.miss("%s", disorder)
		}
		t.saw("in order")
	},
}, {
	name: "write_padded", after: writeRule, sent: "a WRITE of 5 bytes and 3 of padding",
	expected: "an ACK; 5 bytes written",
	try: func(t *attempt) {
		data := fresh(8)
		data[7] |= 1 // unlike the padding
		t.perform(t.write(0, data))
		copy(data, fresh(5))
		t.acknowledged(t.write(0, data[:5]))
		t.stored(data)
	},
}, {
	name: "write_mtu", after: writeRule, sent: "a WRITE Only of exactly the MTU", expected: "an ACK; all of it written",
	try: func(t *attempt) {
		data := fresh(t.mtu())
		t.acknowledged(t.write(0, data))
		t.stored(data)
	},
}, {
	name: "write_frames", after: writeRule, sent: "a WRITE in a First, a Middle and a Last frame",
	expected: "an ACK with the last PSN; all of it written",
	try: func(t *attempt) {
		data := fresh(2*t.mtu() + 8)
		t.acknowledged(t.message(data)...)
		t.stored(data)
	},
}, {
	name: "msn", after: writeRule, sent: "a WRITE of one frame, and one of two",
	expected: "an MSN that rises by one for each message",
	try: func(t *attempt) {
		first := t.perform(t.filler()).AETH.MSN
		second := t.perform(t.filler()).AETH.MSN
		third := (second + 1) & roce.Mask24
		if t.conn.room() >= t.mtu()+8 {
			third = t.perform(t.message(fresh(t.mtu() + 8))...).AETH.MSN
		}
		t.require((second-first)&roce.Mask24 == 1 && (third-second)&roce.Mask24 == 1,
			"the MSNs are %d, %d and %d", first, second, third)
		t.saw("MSN %d, then %d", first, second)
	},
}, {
	name: "wrong_icrc", after: writeRule, sent: "WRITEs with a wrong ICRC", expected: silence,
	try: func(t *attempt) { t.ignored(func(r *request) { r.badICRC = true }) },
}, {
	name: "wrong_version", after: writeRule, sent: "WRITEs with transport version 1", expected: silence,
	try: func(t *attempt) { t.ignored(func(r *request) { r.version = 1 }) },
}, {
	name: "wrong_pkey", after: writeRule, sent: "WRITEs with the P_Key of another partition", expected: silence,
	try: func(t *attempt) { t.ignored(func(r *request) { r.PKey ^= 0x0110 }) },
}, {
	name: "wrong_qpn", after: writeRule, sent: "WRITEs to a QPN with its top bit changed", expected: silence,
	try: func(t *attempt) { t.ignored(func(r *request) { r.DestQP ^= 1 << 23 }) },
}, {
	name: "wrong_source", after: writeRule, sent: "WRITEs from another IP address", expected: silence,
	try: func(t *attempt) { t.ignored(func(r *request) { r.source = stranger(t.conn.Flow.Src) }) },
}, {
	name: "wrong_service", after: writeRule, sent: "UC WRITEs to the RC queue pair", expected: silence,
	try: func(t *attempt) { t.ignored(func(r *request) { r.Opcode |= roce.UC }) },
}, {
	name: "gap_nak", after: writeRule, sent: "a WRITE whose PSN is one ahead",
	expected: "NAK 0x60 with the expected PSN",
	try:      func(t *attempt) { t.gap(t.filler()) },
}, {
	name: "gap_once", after: "gap_nak", sent: "eight WRITEs whose PSNs are ahead", expected: "only one NAK",
	try: func(t *attempt) {
		if naks := t.gap(t.writes(fresh(64))...); len(naks) > 1 {
			t.miss("%d NAKs", len(naks)) // a network may duplicate one
		}
	},
}, {
	name: "gap_again", after: "gap_nak", sent: "a gap, the missing WRITE, and at once another gap",
	expected: "a NAK for each gap",
	try: func(t *attempt) {
		t.gap(t.filler())
		t.gap(t.filler())
	},
}, {
	name: "duplicate_write", after: writeRule, sent: "a WRITE with the last PSN again", expected: "an ACK (C9-105)",
	try: func(t *attempt) {
		write := t.filler()
		psn, _ := t.quiet(write)
		a := t.repeated(psn, write)
		t.require(a.PSN == psn, "%s, but the last request had PSN %d", a.describe(), psn)
		t.saw("%s", a.describe())
	},
}, {
	name: "write_empty", after: writeRule, sent: "a WRITE of 0 bytes with a wrong rkey", expected: "an ACK (C9-88)",
	try: func(t *attempt) { t.acknowledged(t.write(0, nil).with(wrongKey)) },
}}

// stranger returns an address other than ours, from the ranges that are kept for documentation.
func stranger(ours netip.Addr) netip.Addr {
	other := netip.MustParseAddr("2001:db8:ffff::fd")
	if ours.Is4() {
		other = netip.MustParseAddr("203.0.113.253")
	}
	if other == ours {
		return other.Next()
	}
	return other
}
