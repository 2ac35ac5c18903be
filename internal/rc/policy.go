package rc

import "github.com/rocegen/rocegen/internal/clock"

// Transport is what a requester does about loss.
type Transport uint8

// The transports.
const (
	// Reliable keeps a window of frames and goes back to the first one lost.
	Reliable Transport = iota
	// Tofino never resends. It follows the responder's PSN and counts the losses.
	Tofino
	// Blind expects no answer.
	Blind
)

// transports has a row for each Transport.
var transports = [...]struct {
	name       string
	awaitsAcks bool
	resends    bool
	policy     policy
}{
	Reliable: {name: "reliable", awaitsAcks: true, resends: true, policy: reliable{}},
	Tofino:   {name: "tofino", awaitsAcks: true, policy: tofino{}},
	Blind:    {name: "blind", policy: blind{}},
}

// TransportNames lists the names of the transports, by value.
var TransportNames = func() (names []string) {
	for _, row := range transports {
		names = append(names, row.name)
	}
	return names
}()

func (t Transport) String() string { return transports[t].name }

// AwaitsAcks reports whether the transport learns what became of its frames.
func (t Transport) AwaitsAcks() bool { return transports[t].awaitsAcks }

// Resends reports whether the transport mends a loss. Only one that does can READ.
func (t Transport) Resends() bool { return transports[t].resends }

// policy is the part of a Requester that differs between transports. The send
// queue, the timer and the checks of each response are the same for all.
type policy interface {
	// window returns the most frames that may be in flight.
	window(r *Requester) int
	// kept returns the part of the queue that has been sent and may be sent again.
	kept(r *Requester) (from, to uint64)
	// sent is told that a burst has left, and returns how many of its frames did
	// so for the first time. The requester's counts have not moved yet.
	sent(r *Requester, now clock.Time, b *Burst) (fresh int)
	// executed is told that the responder has carried out every PSN before to.
	executed(r *Requester, now clock.Time, to uint64)
	// wentBack is told that the responder has dropped all that was in flight, and
	// that the next frame will have the PSN that it waits for.
	wentBack(r *Requester)
	// timedOut is told that no answer has come in time.
	timedOut(r *Requester)
	// settle is told that nothing more will be posted. It reports whether that
	// gave the requester something to do.
	settle(r *Requester, now clock.Time) bool
}

// unbounded is the window of a transport that has none. It stays far enough from
// half the PSN space to tell old from new.
const unbounded = 1 << 22

// forgetful is what the policies that never resend have in common.
type forgetful struct{}

func (forgetful) kept(r *Requester) (from, to uint64) { return r.queue.pos, r.queue.pos }

// blind takes a frame for done with as soon as it has left.
type blind struct{ forgetful }

func (blind) window(*Requester) int { return unbounded }

func (blind) sent(r *Requester, _ clock.Time, b *Burst) int {
	r.acked += uint64(b.psns)
	return b.Frames
}

func (blind) executed(*Requester, clock.Time, uint64) {}
func (blind) wentBack(*Requester)                     {}
func (blind) timedOut(*Requester)                     {}
func (blind) settle(*Requester, clock.Time) bool      { return false }
