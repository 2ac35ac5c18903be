package own

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/roce"
)

// requester is a peer that sends to collect, from behind a TAP device with a link MTU of 1,500.
type requester struct {
	flags   string // of collect
	service roce.Opcode
	// ops are taken in turn, for messages of size bytes. The WRITEs go round a ring of slots.
	ops                 []roce.Opcode
	size, slots, stride int
	meetsRNR            bool
	// script connects with the same REQ in each run, and sends no DREQ and no ICRC.
	script bool
}

// testBench is a requester at work.
type testBench struct {
	requester
	t    *testing.T
	tap  *os.File
	qpn  roce.QPN
	psn  roce.PSN
	base roce.RETH
	rnrs int

	memory             []byte
	frames, immediates uint64
}

func (p requester) meet(t *testing.T) {
	host, tap := openTAP(t, 1500)
	labtest.Shell(t, host, "ip link set sim0 address 02:00:00:00:00:01; "+
		"ip neigh add 192.0.2.2 lladdr 02:00:00:00:00:02 dev sim0")
	dir := t.TempDir()
	fixed := "--fixed qpn=17,psn=0,peer=192.0.2.2,peer-qpn=18,addr=0,rkey=1"
	if p.service == roce.UC {
		fixed = "--fixed qpn=17,peer=192.0.2.2,addr=0,rkey=1,service=uc"
	}
	collector := labtest.Start(t, host, "collect --json -i sim0 --slots 4Ki --store", dir, fixed, p.flags).Ready()
	b := &testBench{
		requester: p, t: t, tap: tap, qpn: 17, base: roce.RETH{RKey: 1}, memory: make([]byte, p.slots*p.stride),
	}
	const runs, messages = 2, 30
	for run := range runs {
		if p.script {
			b.connect()
		}
		b.deliver(b.compose(run*messages, messages))
	}
	labtest.Eventually(t, "the store holds the ring", func() bool {
		store, _ := os.ReadFile(filepath.Join(dir, "keywrite.store"))
		return bytes.Contains(store, b.memory)
	})
	r := collector.Stop().OK()
	immediates := labtest.Decode[struct{ Immediates uint64 }](r).Immediates
	if r.Summary().Executed != b.frames || immediates != b.immediates || p.meetsRNR != (b.rnrs > 0) {
		t.Errorf("%d frames, %d with immediate data, and %d RNR NAKs: %s", b.frames, b.immediates, b.rnrs, r.Stdout)
	}
}

// compose returns the frames of some messages, and notes what they must leave in memory.
func (b *testBench) compose(from, count int) (frames []roce.Packet) {
	mtu := 1024
	if b.service == roce.UC {
		mtu = 4096
	}
	for n := from; n < from+count; n++ {
		op, data, offset := b.ops[n%len(b.ops)], bytes.Repeat([]byte{byte(n + 1)}, b.size), n%b.slots*b.stride
		if op.Is(roce.IsWrite) {
			copy(b.memory[offset:], data)
		}
		if op.Is(roce.HasImmediate) {
			b.immediates++
		}
		first := op / roce.WriteFirst * roce.WriteFirst // each kind has First, Middle, two Lasts and two Onlys
		for at := 0; at < b.size; at += mtu {
			p := roce.Packet{Immediate: uint32(n), Payload: data[at:min(b.size, at+mtu)]}
			p.RETH = roce.RETH{Addr: b.base.Addr + uint64(offset), RKey: b.base.RKey, Length: uint32(b.size)}
			p.BTH = roce.BTH{Opcode: op, DestQP: b.qpn, PSN: b.psn.Add(len(frames)), AckReq: at+mtu >= b.size}
			switch {
			case b.size <= mtu:
			case at == 0:
				p.Opcode = first
			case p.AckReq:
				p.Opcode = op - (roce.SendOnly - roce.SendLast)
			default:
				p.Opcode = first + roce.SendMiddle
			}
			p.Opcode |= b.service
			frames = append(frames, p)
		}
	}
	b.psn = b.psn.Add(len(frames))
	b.frames += uint64(len(frames))
	return frames
}

// deliver loses one RC frame, and goes back on each NAK. It has no timer, so each answer has to come.
func (b *testBench) deliver(frames []roce.Packet) {
	const lost = 5
	for i, p := range frames {
		if i != lost || b.service == roce.UC {
			b.send(p)
		}
	}
	for b.service == roce.RC {
		a := b.next(roce.Acknowledge)
		switch syndrome := a.AETH.Syndrome; {
		case syndrome.IsACK() && a.PSN == b.psn.Add(-1):
			return
		case syndrome.IsACK():
			continue
		case syndrome.IsRNR():
			b.rnrs++
			time.Sleep(syndrome.RNRDelay())
		case syndrome != roce.NAKSequence:
			b.t.Fatalf("%v at PSN %d", syndrome, a.PSN)
		}
		for _, p := range frames[a.PSN.Sub(frames[0].PSN):] {
			b.send(p)
		}
	}
}

func (b *testBench) connect() {
	req := cm.Message{Type: cm.REQ, LocalID: 1, Request: cm.Request{
		Service: cm.Service(1337), QPN: 18, MTU: 1024, Profile: cm.Profile{LocalTimeout: 22},
	}}
	b.send(req.Packet(0, new([cm.MessageLen]byte)))
	var rep cm.Message
	labtest.Check(b.t, rep.Decode(b.next(roce.UD|roce.SendOnly).Payload))
	rtu := rep.Answer(cm.RTU)
	b.send(rtu.Packet(1, new([cm.MessageLen]byte)))
	region := b.next(roce.SendOnly)
	b.qpn, b.psn = rep.Reply.QPN, rep.Reply.PSN
	b.base.Addr = binary.LittleEndian.Uint64(region.Payload)
	b.base.RKey = roce.RKey(binary.LittleEndian.Uint32(region.Payload[12:]))
	b.send(roce.Packet{BTH: roce.BTH{Opcode: roce.Acknowledge, DestQP: b.qpn, PSN: region.PSN}})
}

func (b *testBench) send(p roce.Packet) {
	p.PKey = roce.DefaultPKey
	frame := roce.Encode(nil, &roce.Flow{
		SrcMAC: roce.MAC{2, 0, 0, 0, 0, 2}, DstMAC: roce.MAC{2, 0, 0, 0, 0, 1},
		Src: hostAddr.Next(), Dst: hostAddr, HopLimit: 64, SrcPort: 50000,
	}, &p)
	if b.script {
		clear(frame[len(frame)-4:])
	}
	_, err := b.tap.Write(frame)
	labtest.Check(b.t, err)
}

func (b *testBench) next(op roce.Opcode) (f roce.Frame) {
	labtest.Check(b.t, b.tap.SetReadDeadline(time.Now().Add(20*time.Second)))
	for frame := make([]byte, 2048); ; {
		n, err := b.tap.Read(frame)
		if err != nil {
			b.t.Fatalf("no %v: %v", op, err)
		}
		if roce.Parse(frame[:n], &f) == roce.Accepted && f.ValidICRC() && f.Opcode == op {
			return f
		}
	}
}
