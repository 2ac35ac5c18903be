package endpoint

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// target is a server with one connection to a region, which follows its WRITEs.
type target struct {
	*pair
	conn    *Conn
	region  rc.Region
	watched []int // the offset of each byte that the watcher was told of

	received []string
	receives int // that are posted
}

func (g *target) Request(clock.Time, uint16, Peer, []byte) (*Offer, *cm.Rejection) {
	return &Offer{Region: &g.region, Receiver: g}, nil
}

func (g *target) Ready(clock.Time) bool {
	g.receives = max(-1, g.receives-1)
	return g.receives >= 0
}

func (g *target) Receive(p *roce.Packet) {
	text := fmt.Sprintf("%+v %x", p.BTH, p.Payload)
	if p.Opcode.Is(roce.HasImmediate) {
		text += fmt.Sprint(" ", p.Immediate)
	}
	g.received = append(g.received, text)
}

func (g *target) Writing(offset, length int) {
	for i := range length {
		g.watched = append(g.watched, offset+i)
	}
}

func (*target) Written() {}

const regionAddr, regionKey, regionLen = 0x10000, 7, 4096

// newTarget returns a target that takes runs at once, or with plain each frame by itself.
func newTarget(t *testing.T, f roce.Flow, plain, lenient, watched bool) *target {
	g := &target{pair: newPair(t)}
	access := rc.RemoteWrite | rc.RemoteAtomic
	g.region = rc.Region{Addr: regionAddr, RKey: regionKey, Access: access, Mem: make([]byte, regionLen)}
	if watched {
		g.region.Watcher = g
	}
	first := roce.PSN(roce.Mask24 - 50)
	g.server.config.Listen.Listener = g
	g.server.config.Listen.FirstPSN = &first
	g.server.config.Lenient = lenient
	g.server.config.Plain = plain
	g.client.config.Plain = plain
	params := reliable
	params.Flow = f
	var err error
	g.conn, err = g.client.Connect(g.now, params, 1337, cm.DefaultProfile(), time.Second)
	check(t, err)
	g.exchange()
	return g
}

// hostileFrames returns runs of good frames, with now and then one that is wrong
// or merely different.
func hostileFrames(random *rand.Rand, f roce.Flow, dest roce.QPN, psn roce.PSN, service roce.Opcode) (frames [][]byte) {
	rarely := func() bool { return random.IntN(150) == 0 }
	for range 1 + random.IntN(5) {
		size := [...]int{1, 4, 7, 8, 8, 20, 68, 69, 72, 73}[random.IntN(10)]
		opcode := [...]roce.Opcode{
			roce.WriteOnly, roce.WriteOnly, roce.WriteOnlyImmediate, roce.SendOnly, roce.SendOnlyImmediate,
		}[random.IntN(5)]
		atomic := random.IntN(4) == 0 && service == roce.RC
		atomicOpcode := roce.CompareSwap + roce.Opcode(random.IntN(2))
		var offset uint64
		for range random.IntN(200) {
			offset += uint64(size)
			if random.IntN(4) == 0 || offset > regionLen-80 {
				offset = 8 * random.Uint64N(regionLen/8-10)
			}
			p := roce.Packet{
				BTH:     roce.BTH{Opcode: service | opcode, DestQP: dest, PKey: roce.DefaultPKey, PSN: psn},
				RETH:    roce.RETH{Addr: regionAddr + offset, RKey: regionKey, Length: uint32(size)},
				Payload: make([]byte, size),
			}
			for i := range p.Payload {
				p.Payload[i] = byte(random.Uint32())
			}
			p.AckReq, p.Immediate = random.IntN(40) == 0, random.Uint32()
			if atomic {
				p.Opcode = atomicOpcode
				p.Payload = nil
				p.Atomic = roce.AtomicETH{Addr: regionAddr + offset&^7, RKey: regionKey, SwapAdd: random.Uint64()}
			}
			good := roce.Encode(nil, &f, &p)
			if rarely() {
				frames = append(frames, spoil(random, f, p))
			}
			frames = append(frames, good)
			psn = psn.Add(1)
		}
	}
	return frames
}

// spoil returns a frame with one thing changed, under a valid ICRC or not.
func spoil(random *rand.Rand, f roce.Flow, p roce.Packet) []byte {
	switch random.IntN(8) {
	case 0:
		p.RETH.Addr = regionAddr + regionLen - random.Uint64N(9)
		p.Atomic.Addr = p.RETH.Addr
	case 1:
		p.RETH.Addr = regionAddr - 1 - random.Uint64N(8)
		p.Atomic.Addr = p.RETH.Addr
	case 2:
		f.TrafficClass |= 3
	case 3:
		p.PSN = p.PSN.Add(random.IntN(5) - 2)
	case 4, 5:
		frame := roce.Encode(nil, &f, &p)
		frame[random.IntN(len(frame))] ^= 1 << random.IntN(8)
		return frame
	default:
		frame := roce.Encode(nil, &f, &p)
		end := len(frame) - 4
		frame[f.HeaderLen()+random.IntN(end-f.HeaderLen())] ^= 1 << random.IntN(8)
		ip := 14
		if f.VLAN.Present {
			ip += 4
		}
		return binary.LittleEndian.AppendUint32(frame[:end], roce.ICRC(frame[ip:end], false))
	}
	return roce.Encode(nil, &f, &p)
}

func checkRunsEqualSingleFrames(t *testing.T, seed uint64) (service roce.Opcode, executed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	simd.Use(simd.Levels[random.IntN(len(simd.Levels))])
	f := flow
	f.VLAN.Present = random.IntN(2) == 0
	if random.IntN(2) == 0 {
		f.Src = netip.MustParseAddr("2001:db8::1")
		f.Dst = netip.MustParseAddr("2001:db8::2")
	}
	lenient := random.IntN(4) == 0
	watched := random.IntN(2) == 0
	quick := newTarget(t, f, false, lenient, watched)
	plain := newTarget(t, f, true, lenient, watched)
	dest, service := quick.conn.RemoteQPN, roce.RC
	if random.IntN(4) == 0 {
		dest, service = 17, roce.UC
		for _, g := range []*target{quick, plain} {
			responder := rc.ResponderConfig{Service: roce.UC, Region: &g.region, Receiver: g}
			_, err := g.server.Expect(g.now, Fixed{QPN: dest, Peer: Peer{Addr: f.Src}, Responder: responder})
			check(t, err)
		}
	}
	quick.receives = random.IntN(1500)
	plain.receives = quick.receives
	frames := hostileFrames(random, f, dest, quick.conn.Requester.PSN(), service)
	for batch := range slices.Chunk(frames, 1+random.IntN(250)) {
		for _, g := range []*target{quick, plain} {
			g.serverPort.inbox = batch
			g.server.Poll(g.now)
		}
	}
	switch {
	case !bytes.Equal(quick.region.Mem, plain.region.Mem) || !slices.Equal(quick.watched, plain.watched):
		t.Errorf("seed %d: the regions were written differently", seed)
	case !slices.Equal(quick.received, plain.received):
		t.Errorf("seed %d: the receives differ", seed)
	case quick.server.counters != plain.server.counters:
		t.Errorf("seed %d: counters\n%+v, not\n%+v", seed, quick.server.counters, plain.server.counters)
	case !slices.EqualFunc(quick.serverPort.sent, plain.serverPort.sent, bytes.Equal):
		t.Errorf("seed %d: the answers differ", seed)
	}
	for _, answer := range quick.serverPort.sent {
		parse(t, answer)
	}
	if matched := quick.server.byQPN[dest].matcher != (stamp.Matcher{}); matched {
		return service, quick.server.counters.Outcomes[rc.Executed]
	}
	return service, 0
}

func TestRunsAreReceivedAsSingleFramesAre(t *testing.T) {
	executed := map[roce.Opcode]uint64{}
	for seed := range uint64(1000) {
		service, n := checkRunsEqualSingleFrames(t, seed)
		executed[service] += n
	}
	if executed[roce.RC] < 75_000 || executed[roce.UC] < 25_000 {
		t.Errorf("only %v frames were executed where runs were matched", executed)
	}
}

func TestRunsOfAtomicAnswersAreReceivedAsSingleOnesAre(t *testing.T) {
	const frames = 200
	for seed := range uint64(200) {
		var counts [2]string
		for i := range counts {
			g := newTarget(t, flow, i == 1, false, false)
			random := rand.New(rand.NewPCG(seed, 0))
			q := g.conn.Requester
			first := q.PSN()
			g.conn.SetRKey(regionKey)
			clear(q.Reserve(stamp.Shape{Opcode: roce.WriteOnly, Size: 8}, frames))
			g.client.Poll(g.now)
			back := g.server.conns[0].Flow
			for n := range frames + 3 {
				p := roce.Packet{Original: random.Uint64(), AETH: roce.AETH{Syndrome: roce.ACK, MSN: roce.MSN(n)}}
				p.BTH = roce.BTH{
					Opcode: roce.AtomicAcknowledge, PKey: roce.DefaultPKey, DestQP: g.conn.LocalQPN, PSN: first.Add(n),
				}
				frame := roce.Encode(nil, &back, &p)
				if random.IntN(100) == 0 {
					frame = spoil(random, back, p)
				}
				g.clientPort.inbox = append(g.clientPort.inbox, frame)
			}
			g.client.Poll(g.now)
			counts[i] = fmt.Sprint(q.Counters, q.Err(), g.client.counters.Drops, g.client.counters.Malformed)
			if q.Acked == 0 && q.Err() == nil {
				t.Errorf("seed %d: nothing was acknowledged", seed)
			}
		}
		if counts[0] != counts[1] {
			t.Errorf("seed %d: %s, not %s", seed, counts[0], counts[1])
		}
	}
}

func FuzzRuns(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(func(t *testing.T, seed uint64) { checkRunsEqualSingleFrames(t, seed) })
}

// Whatever a message is made into on its way out, its frames are the plain encoder's.
func TestMessagesLeaveAsThePlainEncoderWouldSendThem(t *testing.T) {
	const mtu = int(roce.MinMTU)
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := newPair(t)
		c := p.blind(5, 0)
		c.SetRKey(regionKey)
		p.client.Poll(p.now)
		p.clientPort.take()
		var want []roce.Packet
		for range 10 {
			m := rc.Message{
				Operation: rc.Operation(random.IntN(2)), HasImmediate: random.IntN(3) == 0,
				Length: 1 + random.IntN(mtu<<random.IntN(4)),
			}
			own := random.IntN(2) == 0
			for range 1 + random.IntN(8) {
				m.Addr = random.Uint64()
				m.Word = random.Uint64()
				m.Immediate = uint32(m.Word)
				payload := bytes.Repeat(binary.LittleEndian.AppendUint64(nil, m.Word), m.Length/8+1)[:m.Length]
				if own {
					payload[random.IntN(m.Length)]++
					m.Data = payload
				}
				c.Requester.Post(&m)
				want = append(want, plainPackets(&m, payload)...)
			}
		}
		for range want {
			p.clientPort.room = 1 + random.IntN(12)
			p.client.Poll(p.now)
		}
		for i, packet := range want {
			packet.PSN = roce.PSN(i + 1)
			if frame := roce.Encode(nil, &flow, &packet); !bytes.Equal(p.clientPort.sent[i], frame) {
				t.Fatalf("seed %d, frame %d:\n got %x\nwant %x", seed, i, p.clientPort.sent[i], frame)
			}
		}
	}
}

func plainPackets(m *rc.Message, payload []byte) (packets []roce.Packet) {
	opcodes := map[rc.Operation][6]roce.Opcode{
		rc.Send: {roce.SendMiddle, roce.SendFirst, roce.SendLast, roce.SendOnly, roce.SendLastImmediate,
			roce.SendOnlyImmediate},
		rc.Write: {
			roce.WriteMiddle, roce.WriteFirst, roce.WriteLast, roce.WriteOnly, roce.WriteLastImmediate,
			roce.WriteOnlyImmediate,
		},
	}[m.Operation]
	pieces := slices.Collect(slices.Chunk(payload, int(roce.MinMTU)))
	for i, piece := range pieces {
		kind := 0
		if i == 0 {
			kind++
		}
		last := i == len(pieces)-1
		if last {
			kind += 2
		}
		if last && m.HasImmediate {
			kind += 2
		}
		packets = append(packets, roce.Packet{
			BTH: roce.BTH{
				Opcode: opcodes[kind], DestQP: 5, PKey: roce.DefaultPKey, MigReq: true,
				Solicited: last && m.HasImmediate,
			},
			RETH:      roce.RETH{Addr: m.Addr, RKey: regionKey, Length: uint32(m.Length)},
			Immediate: m.Immediate,
			Payload:   piece,
		})
	}
	return packets
}
