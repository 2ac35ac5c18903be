package analyze

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/roce"
)

// carry returns a request with a payload of size bytes, which names length bytes at address 4.
func (h host) carry(op roce.Opcode, psn roce.PSN, length uint32, size int) []byte {
	return roce.Encode(nil, &h.flow, &roce.Packet{
		BTH:     roce.BTH{Opcode: op, DestQP: h.qp, PSN: psn, PKey: roce.DefaultPKey},
		RETH:    roce.RETH{Addr: 4, Length: length},
		Atomic:  roce.AtomicETH{Addr: 4},
		Payload: make([]byte, size),
	})
}

func connected(frames ...[]byte) [][]byte { return append([][]byte{req, rep, rtu}, frames...) }

func TestTheRulesOfAResponder(t *testing.T) {
	const first, middle, last, only = roce.WriteFirst, roce.WriteMiddle, roce.WriteLast, roce.WriteOnly
	flipped := func(at int) []byte {
		frame := client.send(only, 100)
		frame[at] ^= 1
		return frame
	}
	opening := client.carry(first, 100, 2000, 1024)
	stranger := client
	stranger.flow.Src = clientAddr.Next().Next()
	for _, c := range []struct {
		kinds, text string
		frames      [][]byte
	}{
		{"", "", connected(opening, client.carry(last, 101, 0, 976))},
		{"", "", [][]byte{client.carry(middle, 7, 0, 512), client.carry(last, 8, 0, 1)}},
		{"ip_checksum", "IPv4 header checksum", connected(flipped(25))},
		{"udp_checksum", "UDP checksum", connected(flipped(41))},
		{"wrong_transport", "UC_RDMA_WRITE_ONLY on an RC", connected(client.send(roce.UC|only, 100))},
		{"wrong_source", "from 192.0.2.3", connected(stranger.send(only, 100))},
		{"unacknowledged", "names QP 0x22", connected(host{client.flow, 0x23}.send(only, 100), muchLater)},
		{"opcode_sequence", "no First", connected(client.carry(last, 100, 0, 8))},
		{"opcode_sequence", "still open", connected(opening, client.carry(first, 101, 2000, 1024))},
		{"opcode_sequence", "RC_SEND_LAST while", connected(opening, client.carry(roce.SendLast, 101, 0, 8))},
		{"path_mtu", "at most 1024", connected(client.carry(only, 100, 1028, 1028))},
		{"path_mtu", "512 bytes, where the path MTU is 1024", connected(client.carry(first, 100, 2000, 512))},
		{"path_mtu", "no path MTU", [][]byte{client.carry(middle, 7, 0, 500)}},
		{"uc_payload", "up to 1408 bytes", [][]byte{client.carry(roce.UC|only, 7, 1408, 1408)}},
		{"", "", [][]byte{client.carry(roce.UC|only, 7, 1024, 1024)}},
		{"", "", [][]byte{client.carry(roce.UC|first, 7, 3456, 2048), client.carry(roce.UC|last, 8, 0, 1408)}},
		{"dma_length", "comes to 1032", connected(opening, client.carry(last, 101, 0, 8))},
		{"dma_length", "2^31", connected(client.carry(roce.ReadRequest, 100, 1<<31+1, 0))},
		{"unaligned_atomic nak", "frame 4 came with an atomic at 0x4", connected(
			client.carry(roce.FetchAdd, 100, 0, 0), server.packet(roce.Acknowledge, 100, roce.NAKInvalidRequest, 0))},
		{"wrong_transaction", "transaction ID", [][]byte{
			req, server.message(cm.Message{Type: cm.REP, LocalID: 2, RemoteID: 1, Transaction: 9}), rtu,
		}},
	} {
		expect(t, analysisOf(c.frames...), c.kinds, c.text)
	}
}

func TestBurstsAndKnownShapesChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	opcodes := []roce.Opcode{
		roce.WriteOnly, roce.WriteOnly, roce.WriteFirst, roce.WriteLast, roce.SendOnly, roce.ReadRequest, roce.FetchAdd,
		roce.UC | roce.WriteOnly,
	}
	forget := func(s *Analysis) {
		s.burst.flow = nil
		for _, flow := range s.Flows {
			flow.passedFrame, flow.passedRequest = 0, 0
		}
	}
	inBursts := 0
	count := func(s *Analysis) {
		if s.burst.flow != nil {
			inBursts++
		}
	}
	for range 500 {
		frames := connected(roce.Encode(nil, &server.flow, &roce.Packet{
			BTH:     roce.BTH{Opcode: roce.SendOnly, DestQP: server.qp, PSN: 500, PKey: roce.DefaultPKey},
			Payload: dta.Region{Len: 2000}.Advertisement(),
		}))[4*random.IntN(2):]
		p := roce.Packet{BTH: roce.BTH{Opcode: roce.WriteOnly, DestQP: client.qp, PSN: 100, PKey: roce.DefaultPKey}}
		path := client.flow
		for range 60 {
			switch size := []int{8, 1024, 1028}[random.IntN(3)]; random.IntN(20) {
			case 0, 1:
				p.Opcode = opcodes[random.IntN(len(opcodes))]
			case 2, 3:
				p.Payload, p.RETH.Length = make([]byte, size), uint32(size)
			case 4:
				p.RETH.Length = uint32(size)
			case 5:
				p.RETH.Addr, p.Atomic.Addr = uint64(size), uint64(size)
			case 6:
				p.PKey = []uint16{0, roce.DefaultPKey}[random.IntN(2)]
			case 7:
				p.PSN = p.PSN.Add(random.IntN(5) - 2)
			case 8:
				path.SrcMAC[0], path.TrafficClass = byte(random.IntN(2)), []uint8{0, 0, 3}[random.IntN(3)]
			}
			p.AckReq = random.IntN(8) == 0
			frame := roce.Encode(nil, &path, &p)
			if random.IntN(8) == 0 {
				frame[random.IntN(min(len(frame), 70))] ^= 1 << random.IntN(8)
			}
			frames, p.PSN = append(frames, frame), p.PSN.Add(1)
		}
		got, want := analysisWith(count, frames), analysisWith(forget, frames)
		for _, s := range []*Analysis{got, want} {
			forget(s)
			s.burst = burst{}
			for _, flow := range s.Flows {
				flow.passedLatest = false
				for _, b := range flow.breaches {
					b.rule = &rule{kind: b.kind} // functions cannot be compared
				}
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v, want %+v", got.Flows[len(got.Flows)-1], want.Flows[len(want.Flows)-1])
		}
	}
	if inBursts < 1000 {
		t.Errorf("only %d frames were in bursts", inBursts)
	}
}

func TestARightUDPChecksumIsNoFinding(t *testing.T) {
	packet := gopacket.NewPacket(client.send(roce.WriteOnly, 1), layers.LayerTypeEthernet, gopacket.Default)
	udp := packet.TransportLayer().(*layers.UDP)
	if err := udp.SetNetworkLayerForChecksum(packet.NetworkLayer()); err != nil {
		t.Fatal(err)
	}
	summed := gopacket.NewSerializeBuffer()
	err := gopacket.SerializeLayers(summed, gopacket.SerializeOptions{ComputeChecksums: true},
		udp, gopacket.Payload(udp.Payload))
	if err != nil || udp.Checksum == 0 {
		t.Fatal(err, udp.Checksum)
	}
	expect(t, analysisOf(slices.Concat(packet.Data()[:34], summed.Bytes())), "", "")
}

func TestSilenceAndOrder(t *testing.T) {
	write := func(psn roce.PSN) []byte { return client.send(roce.WriteOnly, psn) }
	ack := func(psn roce.PSN) []byte { return server.send(roce.Acknowledge, psn) }
	nak := func(psn roce.PSN) []byte { return server.packet(roce.Acknowledge, psn, roce.NAKSequence, 0) }
	other := host{client.flow, 0x23}
	otherServer := host{server.flow, 0x12}
	mirrored := capturetest.Tunnelled(write(1))["erspan2"]
	for _, c := range []struct {
		kinds, text string
		frames      [][]byte
	}{
		{"", "", [][]byte{ack(1), write(1), muchLater}},
		{"", "", [][]byte{write(1), ack(1), muchLater, ack(2)}},
		{"", "", [][]byte{client.carry(roce.WriteOnly, 1, 8, 8), muchLater}}, // it asks for no ACK
		{"", "", [][]byte{
			write(0), other.send(roce.WriteOnly, 0), write(1), ack(1), otherServer.send(roce.Acknowledge, 0), muchLater,
		}},
		{"", "", connected(write(100), client.message(cm.Message{Type: cm.DREQ, LocalID: 1, RemoteID: 2}), muchLater)},
		{"unacknowledged", "QP 0x23", [][]byte{write(1), other.send(roce.WriteOnly, 900), ack(1), muchLater}},
		{"unacknowledged", "no frame at all in the other", [][]byte{write(1), muchLater, write(2)}},
		{"unacknowledged resend", "sent 3 times", connected(write(100), write(100), write(100))},
		{"", "", [][]byte{write(1), client.carry(roce.WriteOnly, 1<<22, 0, 0), nak(2), write(2)}},
		{"gap nak", "1 time", [][]byte{client.carry(roce.WriteOnly, 1<<22, 0, 0), nak(2), write(2), write(4), nak(3)}},
		{"reordered", "1 frame", connected(write(101), write(100), ack(101))},
		{"gap reordered", "1 gap", connected(write(100), write(103), write(101))},
		{"gap nak resend", "1 frame", connected(write(101), nak(100), write(100))},
		{"gap resend", "1 frame", connected(write(101), muchLater, write(100), ack(101))},
		{"seen_twice resend", "2 frames recorded again", [][]byte{write(1), mirrored, write(1), mirrored}},
	} {
		expect(t, analysisOf(c.frames...), c.kinds, c.text)
	}
}
