package check

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/roce"
)

// This file has the steps that the rules of the transport are made of.

// perform has the peer execute valid requests, and returns the answer that completes the last.
func (t *attempt) perform(requests ...request) (final answer) {
	c := t.conn
	end := c.PSN
	for _, r := range requests {
		end = end.Add(r.psns(c.MTU))
	}
	final = t.exchange(c.PSN, end.Add(-1), requests)
	if !t.over() {
		c.PSN = end
	}
	return final
}

// exchange sends valid requests until an answer of the right kind has the PSN last, or a later one.
func (t *attempt) exchange(first, last roce.PSN, requests []request) (final answer) {
	request := &requests[len(requests)-1]
	before := len(t.answers)
	answered := t.insist(first, requests, func(a *answer) bool {
		final = *a
		return a.fatal() || a.completes(request.Opcode) && a.PSN.Sub(last) >= 0
	})
	switch {
	case answered && final.fatal():
		t.fail("%s, to a valid request", final.describe())
	case !answered && len(t.answers) > before:
		t.miss("no %s with PSN %d, but %s", answerTo(request.Opcode), last, final.describe())
	case !answered:
		t.miss("no %s", answerTo(request.Opcode))
	}
	return final
}

// acknowledged is perform for requests whose ACK must have exactly the last one's PSN.
func (t *attempt) acknowledged(requests ...request) answer {
	a := t.perform(requests...)
	last := t.conn.PSN.Add(-1)
	t.require(a.PSN == last, "%s, but the request had PSN %d", a.describe(), last)
	t.saw("%s", a.describe())
	return a
}

// offered runs the first use of an operation that a peer need not grant.
func (t *attempt) offered(operation string, use func()) {
	if t.conn.NoResources {
		t.skip("the peer's REP grants no READ or atomic")
	}
	before := len(t.answers)
	use()
	for _, a := range t.answers[before:] {
		if a.refuses() {
			t.outcome = skipped
			t.observed = "the peer grants no " + operation + ": " + a.AETH.Syndrome.String() +
				" ended the queue pair, which --without " + operation + " spares"
		}
	}
}

// response returns the frames that answer a READ with that PSN, which is sent until they are all there.
func (t *attempt) response(psn roce.PSN, read request) (frames []answer) {
	count := read.psns(t.conn.MTU)
	before := len(t.answers)
	t.exchange(psn, psn.Add(count-1), []request{read})
	for i := range count {
		at := slices.IndexFunc(t.answers[before:], func(a answer) bool {
			return a.completes(roce.ReadRequest) && a.PSN == psn.Add(i)
		})
		if at < 0 {
			t.miss("no READ response with PSN %d", psn.Add(i))
			return make([]answer, count)
		}
		frames = append(frames, t.answers[before+at])
	}
	if end := psn.Add(count); end.Sub(t.conn.PSN) > 0 && !t.over() {
		t.conn.PSN = end
	}
	return frames
}

func payloads(frames []answer) (data []byte) {
	for _, frame := range frames {
		data = append(data, frame.Payload...)
	}
	return data
}

// fetch READs the start of the region. It reports false if READs do not work.
func (t *attempt) fetch(length int) (data []byte, ok bool) {
	if !t.canRead {
		t.wasBlind = true
		return nil, false
	}
	return payloads(t.response(t.conn.PSN, t.read(0, length))), true
}

// stored requires that the region starts with data, where READ can tell.
func (t *attempt) stored(data []byte) {
	if held, ok := t.fetch(len(data)); ok {
		t.equal(held, data)
		t.saw("a READ finds the right bytes")
	}
}

func (t *attempt) equal(got, want []byte) {
	for i := range min(len(got), len(want)) {
		t.require(got[i] == want[i], "a READ finds %#02x at offset %d, not %#02x", got[i], i, want[i])
	}
	t.require(len(got) == len(want), "a READ of %d bytes returns %d", len(want), len(got))
}

// unwritten requires that none of the requests that writes made from data was executed, where READ can tell.
func (t *attempt) unwritten(data []byte) {
	held, ok := t.fetch(len(data))
	for at := 0; ok && at+8 <= min(len(held), len(data)); at += 8 {
		t.require(!bytes.Equal(held[at:at+8], data[at:at+8]), "a READ finds its payload at offset %d", at)
	}
	if ok {
		t.saw("nothing written")
	}
}

// ignored requires that WRITEs with a flaw get no answer and use no PSN. There are
// several, so that a lost one hides nothing. A valid WRITE then takes the first one's PSN.
func (t *attempt) ignored(flaw func(r *request)) {
	data := fresh(64)
	flawed := t.writes(data)
	for i := range flawed {
		flaw(&flawed[i])
	}
	psn := t.conn.PSN
	t.send(psn, flawed...)
	// An answer with an earlier PSN is one that the network has held back.
	current := func(a *answer) bool { return a.fatal() || !isCNP(a) && a.PSN.Sub(psn) >= 0 }
	answered := t.insist(psn, []request{t.filler()}, current)
	t.linger()
	for _, a := range t.answers {
		t.require(!current(&a) || a.isACK() && a.PSN == psn, "%s", a.describe())
	}
	if !answered {
		t.miss("no ACK for the valid WRITE that followed")
	}
	t.saw("silence")
	if !t.over() {
		t.conn.PSN = psn.Add(1)
	}
	t.unwritten(data)
}

// gap sends requests from one PSN ahead on, closes the gap with a valid WRITE, and
// returns the NAKs, of which there must be some.
func (t *attempt) gap(requests ...request) (naks []answer) {
	psn := t.conn.PSN
	before := len(t.answers)
	t.send(psn.Add(1), requests...)
	t.listen(t.peer.patience(), func(a *answer) bool { return a.PSN.Sub(psn) >= 0 && a.Opcode != roce.CNP })
	t.perform(t.filler())
	for _, a := range t.answers[before:] {
		switch {
		case a.Opcode == roce.CNP:
		case a.isACK() && a.PSN.Sub(psn) > 0:
			t.miss("%s, although PSN %d was left out", a.describe(), psn) // a late copy may have followed that
		case a.isACK():
		case a.AETH.Syndrome != roce.NAKSequence:
			t.fail("%s", a.describe())
		case a.PSN != psn:
			t.miss("%s, not %d", a.describe(), psn) // it or its cause may have come late
		default:
			naks = append(naks, a)
		}
	}
	if naks == nil {
		t.miss("no NAK")
		return make([]answer, 1)
	}
	t.saw("%s", naks[0].describe())
	return naks
}

// disorder sends a row of WRITEs, and describes the first ACK whose PSN goes back, or returns "".
func (t *attempt) disorder() string {
	before := len(t.answers)
	t.perform(t.writes(fresh(64))...)
	t.linger()
	acks := slices.DeleteFunc(slices.Clone(t.answers[before:]), func(a answer) bool { return !a.isACK() })
	for i := 1; i < len(acks); i++ {
		if acks[i].PSN.Sub(acks[i-1].PSN) < 0 {
			return fmt.Sprintf("an ACK with PSN %d after one with %d", acks[i].PSN, acks[i-1].PSN)
		}
	}
	return ""
}

// repeated sends a request again with a PSN that the peer has executed, and returns the
// answer. Perform it first with quiet, so that no earlier answer is on its way.
func (t *attempt) repeated(psn roce.PSN, r request) answer { return t.exchange(psn, psn, []request{r}) }

// quiet performs a request, and makes sure that it went out only once. It returns its PSN.
func (t *attempt) quiet(r request) (psn roce.PSN, a answer) {
	psn = t.conn.PSN
	a = t.perform(r)
	if t.resent && t.number < mostTrials-1 {
		t.miss("a frame was lost or late")
	}
	return psn, a
}

// refused requires that the last of the requests gets one of the fatal NAKs.
func (t *attempt) refused(naks []roce.Syndrome, requests ...request) {
	last := t.conn.PSN.Add(len(requests) - 1)
	wrong := requests[len(requests)-1]
	var final answer
	answered := t.insist(t.conn.PSN, requests, func(a *answer) bool {
		final = *a
		return a.fatal() || a.completes(wrong.Opcode) && a.PSN.Sub(last) >= 0
	})
	if !answered {
		t.miss("no NAK")
	}
	t.require(final.fatal() && slices.Contains(naks, final.AETH.Syndrome), "%s", final.describe())
	t.require(final.PSN == last, "%s, but the request had PSN %d", final.describe(), last)
	t.saw("%s", final.describe())
	t.forbidden = &wrong
}

// lookAtRegionAgain READs on the next connection what a refused WRITE was aimed at.
func (t *attempt) lookAtRegionAgain() error {
	if t.over() || !t.canRead {
		return nil
	}
	region := t.conn.Region
	write := t.forbidden
	from := max(write.RETH.Addr, region.Addr)
	to := min(write.RETH.Addr+uint64(len(write.Payload)), region.Addr+region.Len)
	next := &attempt{peer: t.peer}
	t.peer.holdCopy = true
	defer func() { t.peer.holdCopy = false }()
	if err := next.connect(); err != nil || next.over() || next.conn.Region != region {
		return err
	}
	read := next.read(0, int(to-from)).with(func(r *request) { r.RETH.Addr = from })
	held := payloads(next.response(next.conn.PSN, read))
	t.evidence = append(t.evidence, next.evidence...)
	if !next.over() {
		t.require(!bytes.Equal(held, write.Payload[from-write.RETH.Addr:][:to-from]),
			"%s, but a READ on the next connection finds its payload", t.observed)
		t.saw("nothing written")
	}
	return cmp.Or(next.windUp(false), t.peer.err)
}

func opcodes(frames []answer) string {
	var names []string
	for _, frame := range frames {
		names = append(names, strings.TrimPrefix(frame.Opcode.String(), "RC_RDMA_READ_RESPONSE_"))
	}
	return strings.Join(names, ", ")
}
