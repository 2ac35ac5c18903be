package reporter

import (
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
)

const (
	// The window is halved by each resend, and grows by a step when a whole round arrives.
	leastWindow, windowStep = 4, 8
	// askAfter is the shortest wait for an answer, and resendAfter the shortest time that
	// the answers to one gap are given to come in. Both double while nothing is confirmed.
	askAfter, resendAfter = 20 * time.Millisecond, time.Millisecond
	longestPause          = time.Second
	// longestPoll is the longest wait to ask again, once an answer says that reports are pending.
	longestPoll = 50 * time.Millisecond
)

// Delivery is what became of the reports that a confirmer was offered.
type Delivery struct {
	Reports uint64
	// Taken reports went into the translator's queue, once, and rejected ones never.
	Taken, Rejected uint64
	// Confirmed is 0 until the collector has acknowledged all that a whole run had taken.
	Confirmed uint64
	Resent    uint64
	// Unproven says that the translator does not tell what the collector acknowledges, so that
	// Confirmed is only what it took. Without receipts that rests on eight bits, and includes
	// what was rejected.
	Unproven bool
}

// Unconfirmed returns how many reports the collector may or may not have.
func (l *Delivery) Unconfirmed() uint64 { return l.Reports - l.Confirmed - l.Rejected }

func (l *Delivery) settled() uint64 { return l.Taken + l.Rejected }

// Confirmer sends reports until a translator has taken or rejected each. It does no I/O
// and reads no clock.
//
// A translator answers only a report that is out of sequence. So a run starts with an
// opening report, whose answer tells what kind of translator there is. The reports then
// go in rounds of one window, and the last of each round goes twice. At the end a closing report
// asks whether the collector has acknowledged them all.
type Confirmer struct {
	Delivery
	run      uint64
	patience time.Duration

	opened     bool
	tagged     bool   // the translator gives receipts
	translator uint32 // its ID, if so
	base       uint8  // the sequence number before the run's first
	err        error

	closing  bool     // the run's fate is being asked for
	last     Datagram // of those that were settled
	progress uint32   // of the last answer to a closing report

	waiting []Datagram // not settled, oldest first
	sent    int        // of waiting, at any time
	round   int        // of waiting, in the last round
	window  int
	gap     bool // an answer has shown that the round did not all arrive
	out     []Datagram

	roundTrip               time.Duration
	fruitless               int // polls that sent something since a report was last settled
	roundAt, movedAt, dueAt clock.Time
}

// NewConfirmer starts a run, whose ID must be random. The translator may settle nothing
// for as long as patience.
func NewConfirmer(run uint64, patience time.Duration) *Confirmer {
	return &Confirmer{run: max(1, run), patience: patience, window: mostUnconfirmed}
}

// Idle reports whether all that was offered is settled, and after Finish confirmed.
func (c *Confirmer) Idle() bool { return len(c.waiting) == 0 && !c.closing }

// Finish tells an idle confirmer that the run has no more reports.
func (c *Confirmer) Finish(now clock.Time) {
	c.closing = c.Confirmed < c.Taken
	c.movedAt = now
	c.dueAt = now
}

// Offer lends an idle confirmer some retransmittable reports, until it is idle again.
func (c *Confirmer) Offer(now clock.Time, batch []Datagram) {
	c.waiting = batch
	c.Reports += uint64(len(batch))
	c.movedAt = now
	c.roundAt = now
	c.dueAt = now
}

// Hurry shortens the patience.
func (c *Confirmer) Hurry(patience time.Duration) { c.patience = min(c.patience, patience) }

// Wake returns when a confirmer that is not idle is next to be polled.
func (c *Confirmer) Wake() clock.Time { return min(c.dueAt, c.movedAt.Add(c.patience)) }

// Poll returns what to send now, which is valid until the next poll. An error ends the
// run, and reads on from the translator's name.
func (c *Confirmer) Poll(now clock.Time) ([]Datagram, error) {
	switch {
	case c.err != nil || c.Idle():
		return nil, c.err
	case now.Sub(c.movedAt) >= c.patience && c.closing:
		return nil, fmt.Errorf("took %d reports, and has not told for %v that the collector acknowledges any, so "+
			"they are %w; it may yet write them, so check that both run before you send them again",
			c.Taken, c.patience, connect.ErrUnconfirmed)
	case now.Sub(c.movedAt) >= c.patience:
		return nil, fmt.Errorf("has confirmed no report for %v, and %d are %w; "+
			"check that it runs, has not restarted, has its collector, and can reach UDP port %d here",
			c.patience, c.Unconfirmed(), connect.ErrUnconfirmed, dta.GapPort)
	case now < c.dueAt:
		return nil, nil
	}
	c.out = c.out[:0]
	if c.closing {
		c.out = append(c.out, c.closingReport())
	} else {
		if c.opened && (c.round == 0 || c.gap) {
			c.startRound(now)
		}
		c.out = append(c.out, c.numbered(max(0, c.round-1)))
	}
	c.dueAt = now.Add(c.pause(max(askAfter, 2*c.roundTrip)))
	c.fruitless++
	return c.out, nil
}

func (c *Confirmer) startRound(now clock.Time) {
	if c.gap {
		c.window = max(leastWindow, c.window/2)
	}
	c.gap = false
	c.roundAt = now
	c.round = min(c.window, len(c.waiting))
	c.Resent += uint64(min(c.round, c.sent))
	c.sent = max(c.sent, c.round)
	for i := range c.round {
		c.out = append(c.out, c.numbered(i))
	}
}

// pause backs a wait off, but leaves several tries within the patience.
func (c *Confirmer) pause(first time.Duration) time.Duration {
	const mostDoublings, leastTries = 10, 8
	return min(first<<min(c.fruitless, mostDoublings), longestPause, c.patience/leastTries)
}

// numbered returns a waiting report as it is sent.
func (c *Confirmer) numbered(i int) Datagram {
	var r dta.Report
	_ = dta.ParseReport(c.waiting[i].Bytes(), &r) // it was made from a report
	if !c.opened {
		// A translator that is new to us expects 1, so it answers this and does not take it.
		r.Sequence = 0
		r.Opening = true
		return DatagramOf(&r)
	}
	number := c.settled() + uint64(i) + 1
	r.Sequence = c.base + uint8(number)
	r.Tagged = c.tagged
	r.Tag = dta.Tag{Translator: c.translator, Run: c.run, Number: uint32(number)}
	return DatagramOf(&r)
}

// closingReport returns the run's last report again, as the question for its fate.
func (c *Confirmer) closingReport() Datagram {
	var r dta.Report
	_ = dta.ParseReport(c.last.Bytes(), &r) // it was made from a report
	r.Sequence = c.base + uint8(c.settled())
	r.Tagged = true
	r.Closing = true
	r.Tag = dta.Tag{Translator: c.translator, Run: c.run, Number: uint32(c.settled())}
	return DatagramOf(&r)
}

// Hear is given each datagram that arrives at dta.GapPort.
func (c *Confirmer) Hear(now clock.Time, payload []byte) {
	a, ok := dta.ParseReply(payload)
	switch {
	case !ok || c.Idle() || c.err != nil:
	case !c.opened:
		c.open(now, a)
	case !c.tagged:
		if !a.Receipt {
			c.settle(now, uint32(a.LastGood-c.base-uint8(c.settled())), 0)
		}
	case a.Last.Run != c.run: // it is for an earlier run, or for the opening
	case a.Last.Translator != c.translator:
		c.err = fmt.Errorf("has restarted; %d reports are %w, and were not sent again, "+
			"since it may have taken them before", c.Unconfirmed(), connect.ErrUnconfirmed)
		c.dueAt = now
	case c.closing:
		c.hearFate(now, a)
	default:
		c.settle(now, a.Last.Number-uint32(c.settled()), a.Rejected-uint32(c.Rejected))
	}
}

func (c *Confirmer) hearFate(now clock.Time, a dta.Reply) {
	switch a.Fate {
	case dta.FateAcknowledged:
		c.Confirmed = c.Taken
		c.closing = false
	case dta.FateDoubtful:
		c.err = fmt.Errorf("took %d reports, and lost frames or its connection to the collector meanwhile, "+
			"so they are %w; read its summary", c.Taken, connect.ErrUnconfirmed)
		c.dueAt = now
	case dta.FatePending:
		if a.Progress != c.progress {
			c.progress = a.Progress
			c.movedAt = now
		}
		c.dueAt = min(c.dueAt, now.Add(min(longestPoll, c.pause(resendAfter))))
	}
}

func (c *Confirmer) open(now clock.Time, a dta.Reply) {
	if a.Last.Run != 0 {
		return // it is for an earlier run
	}
	c.opened = true
	c.tagged = a.Receipt
	c.Unproven = a.Last.Number < dta.TellsFate
	c.translator = a.Last.Translator
	c.base = a.LastGood
	c.roundTrip = now.Sub(c.roundAt)
	c.fruitless = 0
	c.movedAt = now
	c.dueAt = now
}

// settle takes an answer that covers so many more reports, of which some were rejected.
func (c *Confirmer) settle(now clock.Time, reports, rejected uint32) {
	if reports > uint32(c.sent) || rejected > reports {
		return // an old answer
	}
	n := int(reports)
	c.Taken += uint64(reports - rejected)
	c.Rejected += uint64(rejected)
	if c.Unproven {
		c.Confirmed = c.Taken
	}
	if n > 0 {
		c.last = c.waiting[n-1]
		c.movedAt = now
		c.fruitless = 0
	}
	c.waiting = c.waiting[n:]
	c.sent -= n
	c.round = max(0, c.round-n)
	c.gap = c.round > 0
	switch {
	case c.gap:
		c.dueAt = min(c.dueAt, now.Add(c.pause(max(resendAfter, c.roundTrip))))
	case n > 0:
		// A sample may include the wait for a lost answer, so the estimate rises slowly.
		sample := now.Sub(c.roundAt)
		c.roundTrip = min(sample, c.roundTrip+(sample-c.roundTrip)/8)
		c.window = min(mostUnconfirmed, c.window+windowStep)
		c.dueAt = now
	}
}
