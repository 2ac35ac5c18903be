package rc

import (
	"errors"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

var small = stamp.Shape{Opcode: roce.WriteOnly, Size: 8}

// drain sends what the requester allows now, and returns how many frames that was.
func drain(r *Requester, now clock.Time) (frames int) {
	for b := r.Next(now, 256); b != nil; b = r.Next(now, 256) {
		frames += b.Frames
		r.Sent(now)
	}
	return frames
}

func answer(r *Requester, now clock.Time, syndrome roce.Syndrome, psn roce.PSN) {
	r.Handle(now, &roce.Packet{BTH: roce.BTH{Opcode: roce.Acknowledge, PSN: psn}, AETH: roce.AETH{Syndrome: syndrome}})
}

func sending(c Config, frames int) *Requester {
	c.MTU = 1024
	c.PSN = 100
	c.Patience = 8 * time.Second
	r := NewRequester(c)
	r.Reserve(small, frames)
	drain(r, 0)
	return r
}

func TestEveryACKsPSNIsChecked(t *testing.T) {
	r := sending(Config{}, 10)
	answer(r, 1, roce.ACK, 110) // as from a collector that is ahead, and has written nothing
	answer(r, 1, roce.ACK, 99)
	if r.Acked != 0 || r.Strays != 1 {
		t.Errorf("%+v", r.Counters)
	}
	const noCredits = 0 // what hardware sends
	answer(r, 1, noCredits, 104)
	r.Reserve(small, 5)
	if r.Acked != 5 || drain(r, 2) != 5 {
		t.Errorf("%+v", r.Counters)
	}
}

func TestFatalNAKTellsWhatWasDelivered(t *testing.T) {
	for _, transport := range []Transport{Reliable, Tofino} {
		r := sending(Config{Transport: transport}, 10)
		answer(r, 1, roce.NAKRemoteAccess, 103)
		var nak *NAKError
		if !errors.As(r.Err(), &nak) || nak.PSN != 103 || r.Acked != 3 || r.Lost != 7 ||
			drain(r, clock.Time(time.Hour)) != 0 {
			t.Errorf("%v: %v, %+v", transport, r.Err(), r.Counters)
		}
	}
}

func TestABlindSenderCountsOnlyNAKsThatTellOfLoss(t *testing.T) {
	r := sending(Config{Transport: Blind}, 10)
	if answer(r, 1, roce.NAKSequence, 110); r.NAKs != 0 {
		t.Errorf("the answer to a probe: %+v", r.Counters)
	}
	if answer(r, 1, roce.NAKSequence, 109); r.NAKs != 1 {
		t.Errorf("the last frame is missing: %+v", r.Counters)
	}
}

func TestSilenceEndsOnTime(t *testing.T) {
	for _, transport := range []Transport{Reliable, Tofino} {
		r := sending(Config{Transport: transport}, 10)
		now := clock.Time(0)
		for r.Err() == nil {
			now = r.Deadline(now)
			r.Tick(now)
			drain(r, now)
		}
		if now.Sub(0) != 8*time.Second || !errors.Is(r.Err(), ErrNoAnswer) || r.Unconfirmed() != 10 {
			t.Errorf("%v: %v at %v, %+v", transport, r.Err(), now, r.Counters)
		}
	}
}

func TestAtomicsKeepWithinTheGrant(t *testing.T) {
	r := NewRequester(Config{MTU: 1024, Outstanding: 8})
	r.Reserve(stamp.Shape{Opcode: roce.FetchAdd, Size: 8}, 20)
	first := drain(r, 0)
	answer(r, 1, roce.ACK, 2)
	if second := drain(r, 1); first != 8 || second != 3 {
		t.Errorf("sent %d, then %d", first, second)
	}
}

func TestLatencyIsFromTheDueTimeAndNeverFromAResentFrame(t *testing.T) {
	var samples []time.Duration
	r := NewRequester(Config{MTU: 1024})
	r.OnLatency = func(d time.Duration) { samples = append(samples, d) }
	for due := range clock.Time(2) {
		r.Reserve(small, 2)
		r.Time(due)
	}
	drain(r, 10)
	answer(r, 20, roce.NAKSequence, 3)
	drain(r, 20)
	answer(r, 30, roce.ACK, 3)
	if len(samples) != 1 || samples[0] != 20 {
		t.Errorf("%v", samples)
	}
}

func TestCNPsSlowDownAndTheRateRecovers(t *testing.T) {
	// rates returns the frames of each 10 ms, with a CNP each 50 µs of the second.
	rates := func(dcqcn bool) (frames [10]int) {
		r := NewRequester(Config{Transport: Blind, MTU: 1024, DCQCN: dcqcn})
		for elapsed := time.Duration(0); elapsed < 100*time.Millisecond; elapsed += 10 * time.Microsecond {
			now := clock.Time(elapsed)
			period := elapsed / (10 * time.Millisecond)
			if period == 1 && elapsed%notifyEvery == 0 {
				r.Handle(now, &roce.Packet{BTH: roce.BTH{Opcode: roce.CNP}})
			}
			if r.Unsent() == 0 {
				r.Reserve(small, 10)
			}
			frames[period] += drain(r, now)
		}
		return frames
	}
	on, off := rates(true), rates(false)
	if on[0] != off[0] || on[1] > off[1]/2 || on[9] != off[9] || off[1] != off[0] {
		t.Errorf("with DCQCN %v, without %v", on, off)
	}
}

// A ConnectX sends a CNP with each NAK, so a loss of one frame in 100,000 brings them this far apart.
func TestLoneCNPsCostLittle(t *testing.T) {
	const apart, step = 10 * time.Millisecond, 10 * time.Microsecond
	r := NewRequester(Config{Transport: Blind, MTU: 1024, DCQCN: true})
	var sent, offered int
	for elapsed := step; elapsed < time.Second; elapsed += step {
		now := clock.Time(elapsed)
		if elapsed%apart == 0 {
			r.Handle(now, &roce.Packet{BTH: roce.BTH{Opcode: roce.CNP}})
		}
		if r.Unsent() == 0 {
			r.Reserve(small, 100)
		}
		sent += drain(r, now)
		offered += 100
	}
	if r.CNPs != 99 || sent < offered*97/100 {
		t.Errorf("%d of %d frames went out, with %d CNPs", sent, offered, r.CNPs)
	}
}

func TestWindowFollowsTheRoundTrip(t *testing.T) {
	// The path takes 5 ms and the responder a microsecond a frame, so 5,000 frames fill it.
	r := NewRequester(Config{MTU: 1024, Patience: time.Minute})
	var sent roce.PSN
	var free clock.Time
	due := map[clock.Time]roce.PSN{}
	const step = 50 * time.Microsecond
	for now := clock.Time(0); now.Sub(0) < time.Second; now = now.Add(step) {
		if psn, ok := due[now]; ok {
			answer(r, now, roce.ACK, psn)
		}
		for frames := 1; frames > 0; {
			if r.HasRoom() {
				r.Reserve(small, 50)
			}
			frames = drain(r, now)
			if frames > 0 {
				sent = sent.Add(frames)
				free = max(free, now).Add(time.Duration(frames) * time.Microsecond)
				due[clock.Time((free.Sub(0) + 5*time.Millisecond).Truncate(step))] = sent.Add(-1)
			}
		}
	}
	if r.Acked < 950_000 || r.Window() > 6*5000 {
		t.Errorf("%d frames in a second, with a window of %d", r.Acked, r.Window())
	}
}

func TestLocateFindsAnyPSN(t *testing.T) {
	for _, expected := range []roce.PSN{
		100, 99, 101, 5000, 1<<22 + 99, 1<<22 + 100, 1 << 23, 1<<23 + 100, 3<<22 + 99, roce.Mask24,
	} {
		for _, spent := range []bool{false, true} {
			peer := NewResponder(ResponderConfig{MTU: 1024, PSN: expected})
			peer.nakSent = spent
			r := NewRequester(Config{MTU: 1024, PSN: 100, Patience: time.Second})
			now := clock.Time(0)
			for r.Locate(now, true); !r.Idle() && r.Err() == nil; r.Tick(now) {
				for b := r.Next(now, 1); b != nil; b = r.Next(now, 1) {
					peer.Handle(now, &b.Packet, false)
					r.Sent(now)
				}
				for p := new(roce.Packet); peer.Next(p); peer.Sent() {
					r.Handle(now, p)
				}
				now = min(r.Deadline(now), now.Add(time.Second))
			}
			if r.PSN() != peer.config.PSN || r.Err() != nil {
				t.Errorf("from %d: found %d, and the peer expects %d; %v", expected, r.PSN(), peer.config.PSN, r.Err())
			}
		}
	}
}
