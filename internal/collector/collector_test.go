package collector

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

const slots = 1 << 14

// site is a collector on a network in memory.
type site struct {
	*Collector
	t       *testing.T
	network scenario.Network
}

func newSite(t *testing.T, o scenario.CollectorOptions) *site {
	s := &site{t: t}
	o.Link.Network = &s.network
	o.Link.Address = lab.CollectorIPv4
	o.Slots = slots
	var err error
	s.Collector, err = Start(t.Context(), o, rc.Quirks{})
	labtest.Check(t, err)
	t.Cleanup(func() { labtest.Check(t, s.Close()) })
	return s
}

func (s *site) connect(faults string, o scenario.Options) *sender.Stream {
	o.Link = scenario.Link{Network: &s.network, Address: lab.SenderIPv4, Timeout: time.Minute, Inject: faults}
	from, err := connect.New(lab.CollectorIPv4.String(), o)
	labtest.Check(s.t, err)
	labtest.Check(s.t, from.Open(s.t.Context(), node.Options{}))
	stream, err := sender.Connect(s.t.Context(), from, from.Request(connect.Deliver), workload.Mix{})
	labtest.Check(s.t, err)
	s.t.Cleanup(func() { labtest.Check(s.t, errors.Join(stream.Close(), from.Close())) })
	return stream
}

func (s *site) send(stream *sender.Stream, reports uint64) error {
	defer s.Quiesce()
	return stream.Run(s.t.Context(), sender.Load{Workload: &workload.Generated{Count: reports}})
}

// stranger sends frames of its own making.
type stranger struct {
	port datapath.Port
	flow roce.Flow
}

func (s *site) stranger(addr string) *stranger {
	from := netip.MustParseAddr(addr)
	link, err := s.network.Open([]netip.Addr{from}, 1)
	labtest.Check(s.t, err)
	s.t.Cleanup(func() { labtest.Check(s.t, link.Close()) })
	labtest.Check(s.t, link.Ports()[0].Claim(datapath.ClaimRest()))
	return &stranger{link.Ports()[0], roce.Flow{Src: from, Dst: lab.CollectorIPv4}}
}

func (s *stranger) send(p roce.Packet, change func(frame []byte)) {
	p.PKey = roce.DefaultPKey
	frame := roce.Encode(nil, &s.flow, &p)
	if change != nil {
		change(frame)
	}
	copy(s.port.Reserve(1, len(frame)).Mem, frame)
	s.port.Commit(1)
	_, _ = s.port.Flush() // it cannot fail in memory
}

func (s *stranger) next(t *testing.T) *roce.Frame {
	t.Helper()
	var f roce.Frame
	labtest.Eventually(t, "an answer comes", func() bool {
		frames := s.port.Receive()
		return len(frames) > 0 && roce.Parse(bytes.Clone(frames[len(frames)-1]), &f) == roce.Accepted
	})
	return &f
}

func request(id uint32) roce.Packet {
	m := cm.Message{
		Type:    cm.REQ,
		LocalID: cm.CommID(id),
		Request: cm.Request{
			Service: cm.Service(1337), QPN: roce.QPN(id), PSN: 1100, MTU: 1024, Profile: cm.Profile{LocalTimeout: 22},
		},
	}
	return m.Packet(0, new([cm.MessageLen]byte))
}

// handshake connects as DTA's script does, with change applied to every frame.
func (s *stranger) handshake(t *testing.T, srcQP roce.QPN, change func([]byte)) (reply cm.Reply, region dta.Region) {
	t.Helper()
	req := request(1337)
	rep := cm.Message{}
	req.DETH.SrcQP = srcQP
	s.send(req, change)
	labtest.Check(t, rep.Decode(s.next(t).Payload))
	rtu := rep.Answer(cm.RTU)
	s.send(rtu.Packet(1, new([cm.MessageLen]byte)), change)
	greeting := s.next(t)
	region, ok := dta.ParseAdvertisement(greeting.Payload)
	if !ok || greeting.PSN != 1100 {
		t.Fatalf("%+v", greeting)
	}
	return rep.Reply, region
}

func writeTo(reply cm.Reply, region dta.Region) roce.Packet {
	return roce.Packet{
		BTH:     roce.BTH{Opcode: roce.WriteOnly, DestQP: reply.QPN, PSN: reply.PSN},
		RETH:    roce.RETH{Addr: region.Addr, RKey: region.RKey, Length: 4},
		Payload: []byte("data"),
	}
}

func TestTooManyListsLeaveNoFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "stores")
	link := scenario.Link{Network: new(scenario.Network), Address: lab.CollectorIPv4}
	_, err := Start(t.Context(), scenario.CollectorOptions{Link: link, Dir: dir, Lists: 257}, rc.Quirks{})
	if _, missing := os.Stat(dir); !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), "Lists") ||
		missing == nil {
		t.Errorf("%v, and the directory: %v", err, missing)
	}
}

func TestHeavyFaultsAcrossAPSNWrap(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes several seconds")
	}
	first := roce.PSN(roce.Mask24 - 1000)
	s := newSite(t, scenario.CollectorOptions{FirstPSN: &first})
	const faults = "all:drop=10%,all:duplicate=10%,all:reorder=10%"
	labtest.Check(t, s.send(s.connect(faults, scenario.Options{}), 1500))
	labtest.Check(t,
		s.send(s.connect(faults, scenario.Options{Primitive: scenario.KeyIncrement}), 1500))
	if !bytes.Equal(s.Stores.ByPort[1337].Mem, model.KeyWrite("independent", slots, 4, 2, 1500)) ||
		!bytes.Equal(s.Stores.ByPort[1335].Mem, model.KeyIncrement("independent", slots, 2, 1500)) {
		t.Error("the stores are not the model's")
	}
}

func TestOnlyTheOwnerWritesAndOnlyWithAValidICRC(t *testing.T) {
	s := newSite(t, scenario.CollectorOptions{})
	owner := s.stranger("192.0.2.5")
	write := writeTo(owner.handshake(t, cm.QP, nil))
	s.stranger("192.0.2.6").send(write, nil)
	owner.send(write, func(frame []byte) { clear(frame[len(frame)-4:]) })
	wrongKey := request(9)
	wrongKey.DETH.QKey++
	owner.send(wrongKey, nil)
	labtest.Eventually(t, "all three are counted", func() bool { return len(s.Summary().Dropped) == 3 })
	c := s.Summary()
	if c.FramesExecuted != 0 || c.Dropped["wrong_source"]+c.Dropped["bad_icrc"]+c.Dropped["bad_cm_message"] != 3 {
		t.Errorf("%+v", c)
	}
	owner.send(write, nil)
	labtest.Eventually(t, "the owner's WRITE is executed", func() bool { return s.Summary().FramesExecuted == 1 })
}

func TestIgnoreICRCAcceptsTheScriptAndTheSwitch(t *testing.T) {
	s := newSite(t, scenario.CollectorOptions{IgnoreICRC: true})
	noICRC := func(frame []byte) { clear(frame[len(frame)-4:]) }
	script := s.stranger("192.0.2.5")
	reply, region := script.handshake(t, 1337, noICRC)
	script.send(roce.Packet{BTH: roce.BTH{Opcode: roce.Acknowledge, DestQP: reply.QPN, PSN: 100}}, noICRC)
	script.send(writeTo(reply, region), noICRC)
	labtest.Eventually(t, "the WRITE is executed", func() bool { return s.Summary().FramesExecuted == 1 })
	script.port.Receive()
	time.Sleep(300 * time.Millisecond)
	if again := script.port.Receive(); len(again) != 0 || dta.ParseMark(reply.Private[:]).Hash != dta.HashDTA {
		t.Errorf("the SEND came %d more times; %+v", len(again), dta.ParseMark(reply.Private[:]))
	}
}

// The script sends the same REQ in every run and no DREQ, and takes a second REP for the SEND.
func TestTheScriptConnectsAgainAndAgain(t *testing.T) {
	s := newSite(t, scenario.CollectorOptions{IgnoreICRC: true})
	script := s.stranger("192.0.2.5")
	for run := range uint64(3) {
		reply, region := script.handshake(t, 1337, nil)
		script.send(roce.Packet{BTH: roce.BTH{Opcode: roce.Acknowledge, DestQP: reply.QPN, PSN: 100}}, nil)
		script.send(writeTo(reply, region), nil)
		labtest.Eventually(t, "the WRITE is executed", func() bool { return s.Summary().FramesExecuted == run+1 })
		script.port.Receive()
	}
	script.send(request(1337), nil)
	script.next(t)
	time.Sleep(600 * time.Millisecond)
	if again := script.port.Receive(); len(again) != 0 || s.Summary().Open != 1 {
		t.Errorf("the REP came %d more times; %+v", len(again), s.Summary())
	}
}

func TestAFloodCostsCountersOnly(t *testing.T) {
	s := newSite(t, scenario.CollectorOptions{})
	stream := s.connect("", scenario.Options{})
	flooder := s.stranger("192.0.2.6")
	random := rand.New(rand.NewPCG(1, 2))
	flood := func(from, to uint32) uint64 {
		for id := from; id < to; id++ {
			flooder.send(request(id), nil)
			flooder.send(request(id), func(frame []byte) {
				frame[42+random.IntN(len(frame)-42)] ^= 1 << random.IntN(8)
			})
			flooder.port.Receive()
			if id%100 == 0 {
				time.Sleep(time.Millisecond)
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapObjects
	}
	early := flood(2, 15_000)
	done := make(chan error)
	go func() { done <- s.send(stream, 200_000) }()
	late := flood(15_000, 60_000)
	labtest.Check(t, <-done)
	var conns int
	s.Node.Workers[0].Call(func(clock.Time) { conns = s.Node.Workers[0].Endpoint.Len() })
	c := s.Summary()
	if late > early+early/2 || conns > endpoint.MostHalfOpen+1 || c.Connections != 1 || c.Dropped["bad_icrc"] == 0 {
		t.Errorf("%d objects, then %d; %d connections; %+v", early, late, conns, c)
	}
}

func TestTheLongestIdleGoesFirst(t *testing.T) {
	s := newSite(t, scenario.CollectorOptions{MaxConnections: 2})
	oldest := s.connect("", scenario.Options{})
	idlest := s.connect("", scenario.Options{})
	labtest.Check(t, s.send(idlest, 1)) // or its ACK of the greeting might come last
	labtest.Check(t, s.send(oldest, 1))
	newest := s.connect("", scenario.Options{})
	labtest.Eventually(t, "the idlest is told", func() bool { return errors.Is(idlest.Err(), connect.ErrDisconnected) })
	labtest.Check(t, errors.Join(s.send(oldest, 1), s.send(newest, 1)))
}
