package check

import (
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

var (
	invalid = []roce.Syndrome{roce.NAKInvalidRequest}
	denied  = []roce.Syndrome{roce.NAKRemoteAccess}
)

const (
	nakInvalid   = "NAK 0x61"
	nakUnwritten = "NAK 0x62, and nothing written"
)

// aimed returns a WRITE of 16 bytes to an address.
func (t *attempt) aimed(addr uint64) request {
	if t.peer.dialer.Options.Peer == scenario.PeerPerftest {
		t.skip("perftest advertises only a part of the memory that it has registered")
	}
	return t.write(0, fresh(16)).with(func(r *request) { r.RETH.Addr = addr })
}

// endingRules have the gravest first, for a peer that has few queue pairs to spend.
var endingRules = ofStage(ending, []*rule{{
	name: "wrong_rkey", sent: "a WRITE with a wrong rkey", expected: nakUnwritten, leavesRegion: true,
	try: func(t *attempt) { t.refused(denied, t.write(0, fresh(8)).with(wrongKey)) },
}, {
	name: "range_end", sent: "a WRITE that ends past the region", expected: nakUnwritten, leavesRegion: true,
	try: func(t *attempt) { t.refused(denied, t.aimed(t.conn.Region.Addr+t.conn.Region.Len-8)) },
}, {
	name: "range_start", sent: "a WRITE that starts before the region", expected: nakUnwritten, leavesRegion: true,
	try: func(t *attempt) {
		if t.conn.Region.Addr < 8 {
			t.skip("the region starts at address 0")
		}
		t.refused(denied, t.aimed(t.conn.Region.Addr-8))
	},
}, {
	name: "read_rkey", after: readRule, sent: "a READ with a wrong rkey", expected: "NAK 0x62",
	try: func(t *attempt) { t.refused(denied, t.read(0, 8).with(wrongKey)) },
}, {
	name: "dma_length", sent: "a WRITE Only of 16 bytes whose DMA length is 8", expected: nakInvalid,
	try: func(t *attempt) {
		t.refused(invalid, t.write(0, fresh(16)).with(func(r *request) { r.RETH.Length = 8 }))
	},
}, {
	name: "length_limit", sent: "a WRITE First with a DMA length above 2^31", expected: "NAK 0x61 or 0x62 (C9-94)",
	try: func(t *attempt) {
		t.refused([]roce.Syndrome{roce.NAKInvalidRequest, roce.NAKRemoteAccess},
			t.part(roce.WriteFirst, t.mtu()).with(func(r *request) { r.RETH.Length = 1<<31 + 4 }))
	},
}, {
	name: "only_too_long", sent: "a WRITE Only of more than the MTU", expected: nakInvalid + " (C9-92)",
	try: func(t *attempt) { t.refused(invalid, t.part(roce.WriteOnly, t.mtu()+4)) },
}, {
	name: "first_too_short", sent: "a WRITE First of less than the MTU", expected: nakInvalid + " (C9-92)",
	try: func(t *attempt) { t.refused(invalid, t.frame(roce.WriteFirst, 0, 2*t.mtu(), fresh(t.mtu()-4))) },
}, {
	name: "middle_too_short", sent: "a WRITE First, and a Middle of less than the MTU",
	expected: nakInvalid + " (C9-92)",
	try:      func(t *attempt) { t.refused(invalid, t.first(3), t.part(roce.WriteMiddle, t.mtu()-4)) },
}, {
	name: "middle_alone", sent: "a WRITE Middle with no First", expected: nakInvalid,
	try: func(t *attempt) { t.refused(invalid, t.part(roce.WriteMiddle, t.mtu())) },
}, {
	name: "last_alone", sent: "a WRITE Last with no First", expected: nakInvalid,
	try: func(t *attempt) { t.refused(invalid, t.part(roce.WriteLast, 8)) },
}, {
	name: "first_twice", sent: "a WRITE First, and another", expected: nakInvalid,
	try: func(t *attempt) {
		t.refused(invalid, t.first(2), t.first(2).with(func(r *request) { r.AckReq = true }))
	},
}, {
	name: "mixed_kinds", sent: "a WRITE First, and a SEND Last", expected: nakInvalid,
	try: func(t *attempt) { t.refused(invalid, t.first(2), t.part(roce.SendLast, t.mtu())) },
}, {
	name: "atomic_unaligned", after: atomicRule, sent: "a FETCH_ADD at an address that is no multiple of 8",
	expected: nakInvalid,
	try:      func(t *attempt) { t.refused(invalid, t.frame(roce.FetchAdd, 4, 8, nil)) },
}})

// ofStage completes rows that have a stage in common.
func ofStage(s stage, rows []*rule) []*rule {
	for _, r := range rows {
		r.stage = s
		if r.after == "" && s == ending {
			r.after = writeRule
		}
	}
	return rows
}
