package check

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/roce"
)

// outcome is how an attempt went.
type outcome uint8

const (
	held    outcome = iota // nothing has gone wrong so far
	broken                 // the peer did what no loss or delay explains
	missed                 // something did not come, or came in a way that the network explains
	skipped                // the rule does not apply
)

// attempt is one run of a rule. The first outcome other than held is final: after
// it the steps do nothing and return zeros, so a rule reads straight down.
type attempt struct {
	peer *peer
	conn *connection
	// number counts the misses before it, and weight is how many this one counts as.
	number, weight    int
	canRead, wasBlind bool

	outcome  outcome
	observed string
	evidence []string
	// answers are those of this attempt, in order. resent says that a request went out twice.
	answers []answer
	resent  bool
	// forbidden is a WRITE that was refused, and must have left the region alone.
	forbidden *request
	// hung says that the queue pair took no valid WRITE afterwards, though the rule should have left it working.
	hung bool
	// handshakes are those that the attempt has begun.
	handshakes []*handshake
}

func (t *attempt) over() bool { return t.outcome != held || t.peer.err != nil }

func (t *attempt) conclude(o outcome, format string, args ...any) {
	if !t.over() {
		t.outcome = o
		t.observed = fmt.Sprintf(format, args...)
	}
}

func (t *attempt) fail(format string, args ...any) { t.conclude(broken, format, args...) }
func (t *attempt) miss(format string, args ...any) { t.conclude(missed, format, args...) }
func (t *attempt) skip(format string, args ...any) { t.conclude(skipped, format, args...) }

// saw adds to what an attempt that holds will report.
func (t *attempt) saw(format string, args ...any) {
	if !t.over() {
		t.observed = strings.TrimPrefix(t.observed+"; "+fmt.Sprintf(format, args...), "; ")
	}
}

// require fails the attempt unless something holds.
func (t *attempt) require(holds bool, format string, args ...any) {
	if !holds {
		t.fail(format, args...)
	}
}

func (t *attempt) record(line string) {
	const mostLines = 60
	if len(t.evidence) < mostLines {
		t.evidence = append(t.evidence, line)
	}
}

// connect gives the attempt a queue pair, or skips it.
func (t *attempt) connect() (err error) {
	if t.conn, err = t.peer.connection(); t.conn == nil {
		t.skip("%s", t.peer.exhausted)
	} else {
		t.peer.noteChange(t.conn)
	}
	return err
}

// send sends requests with consecutive PSNs, and returns the PSN of the last.
func (t *attempt) send(psn roce.PSN, requests ...request) (last roce.PSN) {
	if t.over() {
		return psn
	}
	c := t.conn
	var frames [][]byte
	for _, r := range requests {
		r.PSN = psn
		last = psn
		psn = psn.Add(r.psns(c.MTU))
		frames = append(frames, r.encode(c.Flow))
		t.record("> " + r.describe())
	}
	if psn.Sub(c.unused) > 0 {
		c.unused = psn
	}
	t.peer.send(frames)
	return last
}

// listen takes answers until done says so or the time is up. It reports whether done said so.
func (t *attempt) listen(patience time.Duration, done func(a *answer) bool) bool {
	const mostAnswers = 10_000
	deadline := time.Now().Add(patience)
	for !t.over() && time.Now().Before(deadline) {
		a, ok := t.peer.receive(deadline)
		if !ok || !t.concerns(&a) {
			continue
		}
		t.record("< " + a.describe())
		if t.inspect(&a); a.verdict != roce.Accepted && a.verdict != roce.MissingPad {
			continue
		}
		t.answers = append(t.answers, a)
		if a.fatal() {
			t.conn.dead = true
		}
		if done(&a) {
			return true
		}
		t.require(len(t.answers) < mostAnswers, "more than %d answers", mostAnswers)
	}
	return false
}

func (t *attempt) concerns(a *answer) bool {
	if a.message != nil {
		return t.handshakeOf(a.message) != nil
	}
	return t.conn != nil && (t.conn.LocalQPN == 0 || a.DestQP == t.conn.LocalQPN)
}

// linger takes the answers that are already on their way.
func (t *attempt) linger() {
	t.listen(5*time.Millisecond+3*t.peer.roundTrip, func(*answer) bool { return false })
}

// insist sends requests until done accepts an answer. It gives up sooner on silence than on
// other answers, which a go-back after a loss brings.
func (t *attempt) insist(psn roce.PSN, requests []request, done func(a *answer) bool) bool {
	const mostSends, mostSilences = 8, 3
	for sends, silences := 0, 0; sends < mostSends && silences < mostSilences; sends++ {
		before := len(t.answers)
		t.resent = t.resent || sends > 0
		t.send(psn, requests...)
		if t.listen(t.peer.patience()<<silences, done) {
			return true
		}
		if len(t.answers) == before {
			silences++
		}
	}
	return false
}

// settle sends valid WRITEs with every PSN that the attempt has used, and one with a new
// PSN. Its ACK comes after all other answers, and tells which PSN the peer expects,
// however it acknowledges duplicates. It also times the round trip, as each repeat
// has a PSN of its own.
func (t *attempt) settle(within time.Duration) bool {
	c := t.conn
	p := t.peer
	giveUp := time.Now().Add(within)
	for patience := p.patience(); time.Now().Before(giveUp) && !c.dead && !t.over(); patience *= 2 {
		var requests []request
		for range c.unused.Sub(c.PSN) + 1 {
			requests = append(requests, t.filler())
		}
		sent := time.Now()
		last := t.send(c.PSN, requests...)
		t.listen(min(patience, time.Until(giveUp)), func(a *answer) bool {
			if a.isACK() && a.PSN.Sub(last) >= 0 {
				c.PSN = last.Add(1)
				p.roundTrip = max(a.at.Sub(sent), p.roundTrip*3/4)
			}
			return c.dead || c.PSN == c.unused
		})
		if c.PSN == c.unused {
			return true
		}
	}
	return false
}

// whyUnsettled returns the error for a new queue pair that takes no valid WRITE.
func (t *attempt) whyUnsettled() error {
	if len(t.answers) == 0 {
		return fmt.Errorf("the peer is %w: it has not answered a valid WRITE with PSN %d on its queue pair %#x in %v; "+
			"`rocegen doctor` checks the path", connect.ErrSilent, t.conn.PSN, t.conn.RemoteQPN, t.peer.timeout())
	}
	return fmt.Errorf("the peer %w: to a valid WRITE with PSN %d and AckReq, its last answer was %s; "+
		"check the region and the PSN", connect.ErrRefused, t.conn.PSN, t.answers[len(t.answers)-1].describe())
}

// windUp leaves the connection ready for the next attempt, or drops it. With mayEnd the
// rule was meant to end it, so that silence is no surprise.
func (t *attempt) windUp(mayEnd bool) error {
	p := t.peer
	within := p.timeout()
	if mayEnd {
		within = 3 * p.patience()
	}
	after, before := &attempt{peer: p, conn: t.conn}, p.flaws
	settled := after.settle(within)
	if !settled && mayEnd && len(after.answers) > 0 { // so it has not ended
		settled = after.settle(p.timeout())
	}
	if settled || p.err != nil {
		if p.flaws != before {
			t.evidence = append(t.evidence, after.evidence...)
		}
		return p.err
	}
	p.drop()
	answers := len(after.answers) > 0
	t.hung = !t.conn.dead && (answers || !mayEnd)
	switch {
	case t.hung && (answers || p.model() == nil):
		t.evidence = append(t.evidence, after.evidence[:min(len(after.evidence), 8)]...)
		t.outcome = broken
		t.observed = fmt.Sprintf("the queue pair hung: afterwards it executed no valid WRITE in %v", p.timeout())
	case t.hung:
		t.outcome, t.observed = missed, "the queue pair hung: afterwards it answered no more"
		t.weight = (mostTrials + 1) / 2 // it takes long, and loss hardly explains it
		p.vanished = true
		_, err := p.connection() // tells a dead peer from a dead queue pair
		return err
	case answers:
		t.hung = !mayEnd
		t.miss("the next valid WRITE got %s", after.answers[len(after.answers)-1].describe())
	}
	return nil
}

// summary returns what an attempt that did not miss has observed.
func (t *attempt) summary() string { return cmp.Or(t.observed, "as expected") }

// forget takes back what saw has added.
func (t *attempt) forget() {
	if !t.over() {
		t.observed = ""
	}
}
