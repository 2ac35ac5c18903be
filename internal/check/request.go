package check

import (
	"crypto/rand"
	"encoding/binary"
	"net/netip"

	"github.com/rocegen/rocegen/roce"
)

// request is a frame that a rule makes, right or wrong.
type request struct {
	roce.Packet
	// source, if valid, takes the place of our address.
	source netip.Addr
	// version is that of the transport header, and badICRC spoils the checksum.
	version uint8
	badICRC bool
	// marked sets the ECN bits to say that the frame met congestion.
	marked bool
}

// Every rule has leastRoom bytes of the region, and none uses more than mostRoom.
const leastRoom = 128

func mostRoom(mtu roce.MTU) int { return 3*int(mtu) + 8 }

// start is the address of the rules' part of the region, which is aligned for atomics.
func (c *connection) start() uint64 { return (c.Region.Addr + 7) &^ 7 }

func (c *connection) room() int {
	skipped := c.start() - c.Region.Addr
	return int(min(max(c.Region.Len, skipped)-skipped, uint64(mostRoom(c.MTU))))
}

// psns returns how many PSNs the request takes.
func (r *request) psns(mtu roce.MTU) int {
	if r.Opcode == roce.ReadRequest && r.RETH.Length <= uint32(mostRoom(mtu)) {
		return mtu.Frames(int(r.RETH.Length))
	}
	return 1
}

func (r *request) encode(flow roce.Flow) []byte {
	const ethernet, vlan, icrc, congested = 14, 4, 4, 3
	if r.source.IsValid() {
		flow.Src = r.source
	}
	if r.marked {
		flow.TrafficClass |= congested
	}
	frame := roce.Encode(nil, &flow, &r.Packet)
	frame[flow.HeaderLen()+1] |= r.version
	network := ethernet
	if flow.VLAN.Present {
		network += vlan
	}
	end := len(frame) - icrc
	sum := roce.ICRC(frame[network:end], false)
	if r.badICRC {
		sum ^= 1
	}
	return binary.LittleEndian.AppendUint32(frame[:end], sum)
}

// fresh returns bytes that the region has not held before.
func fresh(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // it never fails
	return b
}

// frame returns a valid request for the range at an offset of the rules' part of the
// region, which asks for an ACK. The opcode decides which of its headers are sent.
func (t *attempt) frame(op roce.Opcode, offset, length int, payload []byte) request {
	c := t.conn
	if offset+length > c.room() {
		t.skip("it needs a region of %d bytes; a lower --mtu needs less", offset+length)
	}
	addr := c.start() + uint64(offset)
	return request{Packet: roce.Packet{
		BTH:     roce.BTH{Opcode: op, MigReq: true, AckReq: true, PKey: t.peer.pkey(), DestQP: c.RemoteQPN},
		RETH:    roce.RETH{Addr: addr, RKey: c.Region.RKey, Length: uint32(length)},
		Atomic:  roce.AtomicETH{Addr: addr, RKey: c.Region.RKey},
		Payload: payload,
	}}
}

func (t *attempt) mtu() int { return int(t.conn.MTU) }

func (t *attempt) write(offset int, data []byte) request {
	return t.frame(roce.WriteOnly, offset, len(data), data)
}

// filler is a WRITE that only moves the PSN on. It has the last bytes of leastRoom to itself.
func (t *attempt) filler() request { return t.write(leastRoom-8, fresh(8)) }

// writes returns WRITEs of 8 bytes each, which lay data out from the start.
func (t *attempt) writes(data []byte) (requests []request) {
	for at := 0; at < len(data); at += 8 {
		requests = append(requests, t.write(at, data[at:at+8]))
	}
	return requests
}

// message returns the frames of a WRITE of more than the MTU. Only its last asks for an ACK.
func (t *attempt) message(data []byte) (requests []request) {
	for at := 0; at < len(data); at += t.mtu() {
		r := t.frame(roce.WriteMiddle, 0, len(data), data[at:min(len(data), at+t.mtu())])
		r.AckReq = false
		requests = append(requests, r)
	}
	last := &requests[len(requests)-1]
	requests[0].Opcode = roce.WriteFirst
	last.Opcode = roce.WriteLast
	last.AckReq = true
	return requests
}

// first returns the valid first frame of a WRITE of so many MTUs, which asks for no ACK.
func (t *attempt) first(mtus int) request { return t.message(fresh(mtus * t.mtu()))[0] }

// part returns a frame with so much payload and, if its opcode has a RETH, that length too.
func (t *attempt) part(op roce.Opcode, payload int) request {
	r := t.frame(op, 0, 0, fresh(payload))
	if op.Is(roce.HasRETH) {
		r = t.frame(op, 0, payload, r.Payload)
	}
	return r
}

func (t *attempt) read(offset, length int) request {
	return t.frame(roce.ReadRequest, offset, length, nil)
}

func (t *attempt) atomic(op roce.Opcode, swapAdd, compare uint64) request {
	r := t.frame(op, 0, 8, nil)
	r.Atomic.SwapAdd = swapAdd
	r.Atomic.Compare = compare
	return r
}

// with returns the request after a change.
func (r request) with(change func(r *request)) request {
	change(&r)
	return r
}

func wrongKey(r *request) { r.RETH.RKey ^= 1 }
