package endpoint

import (
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// testPort keeps what is sent, and receives what a test puts in its inbox.
type testPort struct {
	room        int // how many more frames it takes
	pending     int
	status      error
	sent, inbox [][]byte
	claims      map[datapath.Claim]bool
	slots       datapath.Slots
	size        int
}

func newPort() *testPort { return &testPort{room: math.MaxInt, claims: map[datapath.Claim]bool{}} }

func (p *testPort) Reserve(n, size int) datapath.Slots {
	if p.room == 0 {
		return datapath.Slots{}
	}
	stride := max(128, size+datapath.Slack)
	p.size = size
	p.slots = datapath.Slots{Mem: make([]byte, min(n, p.room)*stride), Stride: stride}
	return p.slots
}

func (p *testPort) Commit(n int) {
	p.room -= n
	for i := range n {
		p.sent = append(p.sent, p.slots.At(i)[:p.size])
	}
}

func (p *testPort) Receive() [][]byte {
	frames := p.inbox
	p.inbox = nil
	return frames
}

func (p *testPort) Claim(c datapath.Claim) error {
	if p.claims[c] {
		return datapath.ErrBusy
	}
	p.claims[c] = true
	return nil
}

func (p *testPort) Release(c datapath.Claim)      { delete(p.claims, c) }
func (p *testPort) Claimed(c datapath.Claim) bool { return p.claims[c] }
func (p *testPort) Flush() (int, error)           { return p.pending, nil }
func (p *testPort) Status() error                 { return p.status }
func (*testPort) Counters() datapath.Counters     { return datapath.Counters{} }
func (*testPort) Wait(time.Duration)              {}
func (*testPort) Wake()                           {}

// take returns the frames that were sent since the last call.
func (p *testPort) take() [][]byte {
	frames := p.sent
	p.sent = nil
	return frames
}

var (
	flow = roce.Flow{
		Src: netip.MustParseAddr("192.0.2.1"), Dst: netip.MustParseAddr("192.0.2.2"), HopLimit: 64, SrcPort: 0xc001,
	}
	reliable = Params{Flow: flow, Transport: rc.Config{MTU: roce.MinMTU, Patience: time.Minute}}
)

// pair is a client and a listening server, whose frames cross only when told to.
type pair struct {
	t                      *testing.T
	now                    clock.Time
	client, server         *Endpoint
	clientPort, serverPort *testPort
	accepted               []*Conn
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPair(t *testing.T) *pair {
	p := &pair{t: t, now: clock.Time(time.Second), clientPort: newPort(), serverPort: newPort()}
	var err error
	p.client, err = New(p.now, 1, Config{Port: p.clientPort})
	check(t, err)
	listen := &Listen{Flow: roce.Flow{HopLimit: 64}, MTU: roce.MinMTU, MostConnections: 8, Listener: p}
	p.server, err = New(p.now, 2, Config{Port: p.serverPort, Listen: listen})
	check(t, err)
	return p
}

func (p *pair) Request(clock.Time, uint16, Peer, []byte) (*Offer, *cm.Rejection) {
	return &Offer{OnChange: func(_ clock.Time, c *Conn) {
		if c.State() == cm.Replying {
			p.accepted = append(p.accepted, c)
		}
	}}, nil
}

func (p *pair) toServer() {
	p.serverPort.inbox = p.clientPort.take()
	p.server.Poll(p.now)
}

func (p *pair) toClient() {
	p.clientPort.inbox = p.serverPort.take()
	p.client.Poll(p.now)
}

// exchange passes frames until neither side has any.
func (p *pair) exchange() {
	for more := true; more; more = len(p.clientPort.sent) > 0 {
		p.toServer()
		p.toClient()
	}
}

func (p *pair) request(patience time.Duration) *Conn {
	c, err := p.client.Connect(p.now, reliable, 1337, cm.DefaultProfile(), patience)
	check(p.t, err)
	return c
}

// blind returns a connection with a message of so many frames to send, which no window holds back.
func (p *pair) blind(remote roce.QPN, frames int) *Conn {
	params := reliable
	params.Transport.Transport = rc.Blind
	c, err := p.client.Attach(p.now, params, remote, 0, nil)
	check(p.t, err)
	data := make([]byte, frames*int(roce.MinMTU))
	c.Requester.Post(&rc.Message{Length: len(data), Data: data})
	return c
}

func parse(t *testing.T, frame []byte) (f roce.Frame) {
	t.Helper()
	if verdict := roce.Parse(frame, &f); verdict != roce.Accepted || !f.ValidICRC() {
		t.Fatalf("%v: %x", verdict, frame)
	}
	return f
}

func cmTypes(t *testing.T, frames [][]byte) (types []cm.Type) {
	t.Helper()
	for _, frame := range frames {
		var m cm.Message
		check(t, m.Decode(parse(t, frame).Payload))
		types = append(types, m.Type)
	}
	return types
}
