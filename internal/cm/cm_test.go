package cm

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

func samples() []Message {
	request := func(src, dst string) Message {
		from, to := netip.MustParseAddr(src), netip.MustParseAddr(dst)
		return Message{
			Type:        REQ,
			Transaction: 1 << 60,
			LocalID:     1,
			Request: Request{
				Profile: Profile{1, 2, 3, 4, 5, 6, 7, 3, true, 9, 10, true}, Service: Service(1337), GUID: 11,
				QPN: 0xabcdef, PSN: 0x123456, PKey: 0xffff, MTU: 4096,
				LocalGID: from, RemoteGID: to, FlowLabel: 0xfedcb, TrafficClass: 12, HopLimit: 13,
				Src: netip.AddrPortFrom(from, 14), Dst: to, Private: [56]byte{55: 15},
			},
		}
	}
	return []Message{
		request("192.0.2.1", "192.0.2.2"), request("2001:db8::1", "2001:db8::2"),
		{Type: REP, LocalID: 2, RemoteID: 1, Reply: Reply{3, 4, 5, 6, 7, true, 7, 9, [196]byte{195: 10}}},
		{Type: MRA, LocalID: 2, RemoteID: 1, ServiceTimeout: 24},
		{Type: REJ, LocalID: 2, RemoteID: 1, Rejection: Rejection{1, StaleConnection, [148]byte{147: 1}}},
		{Type: RTU, LocalID: 2, RemoteID: 1},
		{Type: DREQ, Transaction: 77, LocalID: 2, RemoteID: 1, RemoteQPN: 0xabcdef},
		{Type: DREP, LocalID: 2, RemoteID: 1},
	}
}

func sample(t Type) *Message {
	for _, m := range samples() {
		if m.Type == t {
			return &m
		}
	}
	return nil
}

func TestMessagesSurviveARoundTrip(t *testing.T) {
	for _, want := range samples() {
		var b [MessageLen]byte
		var got Message
		want.Encode(&b)
		if got.Decode(b[:]) != nil || got != want {
			t.Errorf("\n got %+v\nwant %+v", got, want)
		}
	}
}

// sends returns the types of the messages that m sends at a time.
func sends(m *Machine, now clock.Time) string {
	var types []string
	for out := new(Message); m.Next(now, out); {
		types = append(types, out.Type.String())
	}
	return strings.Join(types, " ")
}

func TestActiveSide(t *testing.T) {
	const (
		ms     = clock.Time(time.Millisecond)
		hangUp = Type(1)
	)
	type step struct {
		at    clock.Time
		hears Type
		sends string
	}
	for name, c := range map[string]struct {
		steps []step
		state State
	}{
		"silence": {[]step{{0, 0, "REQ"}, {249 * ms, 0, ""}, {250 * ms, 0, "REQ"}, {1000 * ms, 0, ""}}, TimedOut},
		"RTU lost": {[]step{
			{0, 0, "REQ"}, {ms, REP, "RTU"}, {300 * ms, REP, "RTU"}, {3_600_000 * ms, 0, ""},
		}, Established},
		"slow accept": {[]step{
			{0, 0, "REQ"}, {900 * ms, MRA, ""}, {1500 * ms, 0, ""}, {1800 * ms, REP, "RTU"},
		}, Established},
		"endless MRAs": {[]step{
			{0, 0, "REQ"}, {900 * ms, MRA, ""}, {1800 * ms, MRA, ""}, {1900 * ms, 0, ""},
		}, TimedOut},
		"rejected":      {[]step{{0, 0, "REQ"}, {ms, REJ, ""}}, Rejected},
		"peer hangs up": {[]step{{ms, REP, "RTU"}, {2 * ms, DREQ, "DREP"}, {3 * ms, DREQ, "DREP"}}, ClosedByPeer},
		"crossed DREQs": {[]step{{ms, REP, "RTU"}, {2 * ms, hangUp, "DREQ"}, {3 * ms, DREQ, "DREP"}}, Closed},
		"DREP lost": {[]step{
			{ms, REP, "RTU"}, {2 * ms, hangUp, "DREQ"}, {102 * ms, 0, "DREQ"}, {502 * ms, 0, ""},
		}, Closed},
	} {
		m := Connect(0, 1, 5, &sample(REQ).Request, time.Second)
		for i, s := range c.steps {
			if s.hears == hangUp {
				m.Disconnect(s.at, 6)
			} else if s.hears != 0 {
				m.Handle(s.at, sample(s.hears))
			}
			if got := sends(m, s.at); got != s.sends {
				t.Errorf("%s, step %d: sent %q, want %q", name, i, got, s.sends)
			}
		}
		if m.State() != c.state {
			t.Errorf("%s: state %d, want %d", name, m.State(), c.state)
		}
	}
}

func TestAnswersCarryTheRightTransaction(t *testing.T) {
	var rtu, drep Message
	m := Connect(0, 1, 5, &sample(REQ).Request, time.Second)
	m.Handle(0, sample(REP))
	m.Next(0, &rtu)
	m.Handle(0, sample(DREQ))
	m.Next(0, &drep)
	if rtu.Transaction != 5 || drep.Transaction != 77 {
		t.Errorf("RTU %d, DREP %d", rtu.Transaction, drep.Transaction)
	}
}

func TestHalfOpenHandshakeTimesOut(t *testing.T) {
	m := Accept(0, 2, sample(REQ), new(Reply))
	got := sends(m, 0) + sends(m, clock.Time(time.Second)) + sends(m, clock.Time(halfOpenFor))
	if got != "REPREP" || m.State() != TimedOut {
		t.Errorf("sent %q, state %d", got, m.State())
	}
}

func TestEveryReasonHasANameAndAdvice(t *testing.T) {
	for r := Reason(1); r <= 33; r++ {
		if strings.Contains(r.String(), "unknown") {
			t.Error(r)
		}
	}
}

// FuzzMessages reads its input as a row of datagrams, which both sides then hear.
func FuzzMessages(f *testing.F) {
	var all []byte
	for _, m := range samples() {
		var b [MessageLen]byte
		m.Encode(&b)
		all = append(all, b[:]...)
		f.Add(b[:])
	}
	f.Add(all)
	f.Fuzz(func(t *testing.T, input []byte) {
		peer := sample(REQ)
		peer.LocalID = 2
		machines := []*Machine{Connect(0, 1, 5, &peer.Request, time.Second), Accept(0, 1, peer, new(Reply))}
		for now := clock.Time(0); len(input) > 0; now, input = now.Add(100*time.Millisecond), input[min(len(input),
			MessageLen):] {
			var first, second Message
			var b [MessageLen]byte
			if first.Decode(input) != nil {
				continue
			}
			first.Encode(&b)
			if second.Decode(b[:]) != nil || first != second {
				t.Fatalf("\n%+v became\n%+v", first, second)
			}
			for _, m := range machines {
				over := m.State().Final()
				m.Handle(now, &first)
				sent := sends(m, now)
				if len(sent) > len("DREP REQ") || over && !m.State().Final() || m.Deadline() <= now {
					t.Fatalf("after %+v: sent %q, state %d, deadline %v", first, sent, m.State(), m.Deadline())
				}
			}
		}
	})
}
