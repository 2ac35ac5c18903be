package endpoint

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

func TestPollSaysWhenTheNextIsDue(t *testing.T) {
	p := newPair(t)
	expect := func(when string, want time.Duration) {
		t.Helper()
		if got := p.client.Poll(p.now).Sub(p.now); got != want {
			t.Errorf("%s: in %v, want %v", when, got, want)
		}
	}
	expect("idle", 200*time.Millisecond)
	due := p.now.Add(5 * time.Millisecond)
	p.client.Add(func(now clock.Time) (clock.Time, bool) { return due, now >= due })
	expect("with a task", 5*time.Millisecond)
	p.clientPort.inbox = [][]byte{{1, 2, 3}}
	expect("after a frame came", 0)
	p.now = due
	expect("after the task", 200*time.Millisecond)
	p.blind(5, 1)
	p.clientPort.pending = 1
	expect("after a frame left", 0)
	expect("while the device has just taken it", 0)
	p.now = p.now.Add(time.Second)
	expect("while the device is stalled", time.Millisecond)
}

func TestConnectionsTakeTurns(t *testing.T) {
	p := newPair(t)
	for remote := range roce.QPN(3) {
		p.blind(10+remote, 3*Batch)
	}
	for round := 1; round <= 3; round++ {
		frames := map[roce.QPN]int{}
		for range 3 {
			p.client.Poll(p.now)
			for _, frame := range p.clientPort.take() {
				frames[parse(t, frame).DestQP]++
			}
		}
		if frames[10] != Batch || frames[11] != Batch || frames[12] != Batch {
			t.Errorf("round %d: %v", round, frames)
		}
	}
}

func TestAFullPortLosesNoFrameAndStarvesNobody(t *testing.T) {
	p := newPair(t)
	p.blind(10, 6)
	p.blind(11, 6)
	p.clientPort.room = 0
	if next := p.client.Poll(p.now); next <= p.now {
		t.Error("it spins on a full port")
	}
	p.client.Poll(p.now)
	next := map[roce.QPN]roce.PSN{}
	for poll := 1; poll <= 4; poll++ {
		p.clientPort.room = 3
		p.client.Poll(p.now)
		for _, frame := range p.clientPort.take() {
			f := parse(t, frame)
			if f.PSN != next[f.DestQP] {
				t.Fatalf("PSN %d for %d, after %v", f.PSN, f.DestQP, next)
			}
			next[f.DestQP]++
		}
		if poll%2 == 0 && (int(next[10]) != 3*poll/2 || next[11] != next[10]) {
			t.Errorf("after poll %d: %v", poll, next)
		}
	}
}

func TestTimersRepeatARequestAndGiveUp(t *testing.T) {
	const patience = 5 * time.Second
	p := newPair(t)
	began := p.now
	c := p.request(patience)
	for next := p.now; c.State() == cm.Requesting && p.now.Sub(began) < 2*patience; next = p.client.Poll(p.now) {
		p.now = max(next, p.now+1)
	}
	types := cmTypes(t, p.clientPort.take())
	if c.State() != cm.TimedOut || p.now.Sub(began) != patience || len(types) < 2 || types[1] != cm.REQ {
		t.Errorf("%v after %v and %v", c.State(), p.now.Sub(began), types)
	}
}

func TestErrWaitsForPatience(t *testing.T) {
	for name, spoil := range map[string]func(*testPort){
		"down":    func(p *testPort) { p.status = datapath.ErrLinkDown },
		"stalled": func(p *testPort) { p.pending = 1 },
	} {
		p := newPair(t)
		spoil(p.clientPort)
		p.client.Poll(p.now)
		early := p.client.Err(p.now.Add(time.Second-1), time.Second)
		if late := p.client.Err(p.now.Add(time.Second), time.Second); early != nil || late == nil {
			t.Errorf("%s: %v, and then %v", name, early, late)
		}
	}
	p := newPair(t)
	p.clientPort.pending = 1
	p.client.Poll(p.now)
	p.client.Poll(p.now.Add(time.Second / 5))
	p.clientPort.status = datapath.ErrLinkDown // it is noticed after the frames have stopped
	if err := p.client.Err(p.now.Add(time.Second), time.Second); !errors.Is(err, datapath.ErrLinkDown) {
		t.Error(err)
	}
	p = newPair(t)
	p.clientPort.status = datapath.ErrLinkGone
	p.client.Poll(p.now)
	if err := p.client.Err(p.now, time.Hour); !errors.Is(err, datapath.ErrLinkGone) {
		t.Error(err)
	}
}

func TestTheOldestHalfOpenConnectionGivesWay(t *testing.T) {
	p := newPair(t)
	for range MostHalfOpen + 1 {
		p.now = p.now.Add(strangerEvery)
		p.request(time.Minute)
		p.toServer()
	}
	if p.server.Len() != MostHalfOpen || !p.accepted[0].State().Final() || p.accepted[1].State() != cm.Replying {
		t.Errorf("%d connections, from %v and %v", p.server.Len(), p.accepted[0].State(), p.accepted[1].State())
	}
}

func TestAStrangersDREQIsAnsweredAtABoundedRate(t *testing.T) {
	p := newPair(t)
	c := p.request(time.Minute)
	p.exchange()
	p.server.Remove(p.accepted[0])
	c.Disconnect(p.now)
	p.clientPort.sent = slices.Repeat(p.clientPort.sent, 1000)
	p.toServer()
	answers := cmTypes(t, p.serverPort.sent)
	flood := p.server.Counters().Drops[Flood]
	if len(answers) != strangerBurst || answers[0] != cm.DREP || int(flood) != 1000-len(answers) {
		t.Errorf("%d answers, and %d dropped", len(answers), flood)
	}
	p.toClient()
	if !c.State().Final() {
		t.Error(c.State())
	}
}

func TestADREQFromAnotherAddressEndsNothing(t *testing.T) {
	p := newPair(t)
	c := p.request(time.Minute)
	p.exchange()
	c.Flow.Src = netip.MustParseAddr("192.0.2.9")
	c.Disconnect(p.now)
	p.toServer()
	if counters := p.server.Counters(); counters.Open != 1 || counters.Drops[WrongSource] != 1 {
		t.Errorf("%+v", counters)
	}
}

func TestAnUnnumberedConnectionLearnsItsQPN(t *testing.T) {
	p := newPair(t)
	earlier := p.request(time.Minute)
	p.exchange()
	p.client.Remove(earlier)
	params := reliable
	params.Transport.PSN = earlier.Requester.PSN()
	c, err := p.client.Attach(p.now, params, earlier.RemoteQPN, 0, nil)
	check(t, err)
	if !p.clientPort.Claimed(datapath.ClaimRest()) {
		t.Error("it would not hear the first ACK")
	}
	c.Requester.Post(&rc.Message{})
	p.client.Poll(p.now)
	p.exchange()
	if c.LocalQPN != earlier.LocalQPN || c.Requester.Acked != 1 {
		t.Errorf("QPN %#x, want %#x; %+v", c.LocalQPN, earlier.LocalQPN, c.Requester.Counters)
	}
	if len(p.clientPort.claims) != 1 || !p.clientPort.Claimed(datapath.ClaimQP(uint32(c.LocalQPN))) {
		t.Errorf("claims: %v", p.clientPort.claims)
	}
	params.LocalQPN = c.LocalQPN
	if _, err := p.client.Attach(p.now, params, 5, 0, nil); !errors.Is(err, datapath.ErrBusy) {
		t.Errorf("the same QPN again: %v", err)
	}
}

func TestAFloodOfREQsIsAnsweredAtABoundedRate(t *testing.T) {
	const requests = 1000
	p := newPair(t)
	for range requests {
		p.request(time.Minute)
	}
	p.toServer()
	answers := len(p.serverPort.sent)
	flood := p.server.Counters().Drops[Flood]
	if answers != strangerBurst+1 || int(flood) != requests-answers || dropNames[Flood] != "cm_flood" {
		t.Errorf("%d answers, and %d dropped as %s", answers, flood, dropNames[Flood])
	}
}
