package xdp

import (
	"fmt"
	"math/bits"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/internal/wire"
)

// Fields of struct xdp_md, and the verdicts.
const (
	contextData    = 0
	contextDataEnd = 4
	contextQueue   = 16

	xdpDrop = 1
	xdpPass = 2
)

// Registers that live across helper calls, and the stack slots for map keys.
const (
	metadata = asm.R6 // the struct xdp_md
	cursor   = asm.R7
	end      = asm.R8
	scope    = asm.R9 // the address's value in its map

	// A diverted datagram has no scope.
	family = scope // of its addresses, as findUDP leaves it
	mark   = scope

	// Once the frame is judged, two of them are free again.
	length = cursor
	record = end

	addressKey  = -16
	divertedKey = addressKey - 4 // a destination, which ends with the address
	claimKey    = -32
	tupleKey    = -72 // a struct bpf_sock_tuple for IPv6
	flowKey     = tupleKey - 4 - headerLen
	flowValue   = flowKey - 8
	indexKey    = flowValue - 4 // of an array
	roundState  = indexKey - 4
)

// asLoaded returns a big-endian 16-bit field as a little-endian load of it reads.
func asLoaded(v uint16) int32 { return int32(bits.ReverseBytes16(v)) }

type assembler struct{ asm.Instructions }

func (a *assembler) emit(instructions ...asm.Instruction) {
	a.Instructions = append(a.Instructions, instructions...)
}

// label names the place of the next instruction.
func (a *assembler) label(name string) { a.emit(asm.Mov.Imm(asm.R0, 0).WithSymbol(name)) }

// need goes to otherwise unless the frame has n bytes from the cursor.
func (a *assembler) need(n int32, otherwise string) {
	a.emit(
		asm.Mov.Reg(asm.R2, cursor),
		asm.Add.Imm(asm.R2, n),
		asm.JGT.Reg(asm.R2, end, otherwise),
	)
}

// expect goes to otherwise unless the field at the offset has the value.
func (a *assembler) expect(offset int16, size asm.Size, value int32, otherwise string) {
	a.emit(asm.LoadMem(asm.R2, cursor, offset, size), asm.JNE.Imm(asm.R2, value, otherwise))
}

// loadWord puts a big-endian word of the frame in R2.
func (a *assembler) loadWord(offset int16) {
	a.emit(asm.LoadMem(asm.R2, cursor, offset, asm.Word), asm.HostTo(asm.BE, asm.R2, asm.Word))
}

func (a *assembler) lookUp(m *ebpf.Map, key int32) {
	a.emit(
		asm.LoadMapPtr(asm.R1, m.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, key),
		asm.FnMapLookupElem.Call(),
	)
}

// goIfClaimed looks up the claim of that kind with the number in R2.
func (a *assembler) goIfClaimed(claims *ebpf.Map, kind datapath.Claim, label string) {
	a.emit(
		asm.LoadImm(asm.R3, int64(kind.Key()), asm.DWord),
		asm.Or.Reg(asm.R2, asm.R3),
		asm.StoreMem(asm.RFP, claimKey, asm.R2, asm.DWord),
	)
	a.lookUp(claims, claimKey)
	a.emit(asm.JNE.Imm(asm.R0, 0, label))
}

func (a *assembler) copyAddress(from, to, n int16) {
	for i := int16(0); i < n; i += 4 {
		a.emit(asm.LoadMem(asm.R2, cursor, from+i, asm.Word), asm.StoreMem(asm.RFP, to+i, asm.R2, asm.Word))
	}
}

// assemble writes the program. It is datapath.Classify, in eBPF.
func (p *steeringProgram) assemble() asm.Instructions {
	addresses := p.addresses
	claims := p.claims
	var a assembler
	a.emit(
		asm.Mov.Reg(metadata, asm.R1),
		asm.LoadMem(cursor, metadata, contextData, asm.Word),
		asm.LoadMem(end, metadata, contextDataEnd, asm.Word),
	)
	a.findUDP()
	a.need(wire.UDPLen, "pass")
	a.expect(2, asm.Half, asLoaded(wire.UDPPort), "datagram")
	a.lookUp(addresses, addressKey)
	a.emit(
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.LoadMem(scope, asm.R0, 0, asm.Word),
	)
	request := "request"
	if p.Requests == nil {
		request = "redirect"
		a.emit(asm.JEq.Imm(scope, everything, "redirect"))
	}

	a.need(wire.BTHEnd, "unclaimed")
	a.loadWord(wire.OffsetQP)
	a.emit(asm.And.Imm(asm.R2, 0xffffff), asm.JNE.Imm(asm.R2, wire.CMQP, "queue pair"))
	a.need(wire.CMEnd, "unclaimed")
	a.expect(wire.OffsetCMType, asm.Half, asLoaded(wire.CMTypeREQ), "connection")
	a.emit(asm.Mov.Imm(asm.R2, 0))
	a.goIfClaimed(claims, datapath.ClaimRequests(), request)
	a.emit(asm.Ja.Label("unclaimed"))

	a.label("connection")
	a.loadWord(wire.OffsetCMID)
	a.goIfClaimed(claims, datapath.ClaimConnection(0), "redirect")
	a.expect(wire.OffsetCMType, asm.Half, asLoaded(wire.CMTypeDREQ), "unclaimed")
	a.loadWord(wire.OffsetDREQQP)
	a.emit(asm.RSh.Imm(asm.R2, 8))

	a.label("queue pair")
	a.goIfClaimed(claims, datapath.ClaimQP(0), "redirect")

	a.label("unclaimed")
	a.emit(asm.JEq.Imm(scope, everything, "redirect"))
	if p.config.Yield {
		a.emit(asm.JNE.Imm(scope, unlessHeard, "pass"))
		a.redirectUnlessHeard()
	}
	a.emit(asm.Ja.Label("pass"))

	a.label("datagram")
	a.loadWord(0) // both ports
	a.emit(asm.And.Imm(asm.R2, 0xffff), asm.StoreMem(asm.RFP, divertedKey, asm.R2, asm.Word))
	a.lookUp(p.diverted, divertedKey)
	a.emit(
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.LoadMem(asm.R2, asm.R0, 0, asm.Byte),
		asm.JEq.Imm(asm.R2, onceAdmitted, "admission"),
		asm.Mov.Imm(mark, 0),
		asm.Ja.Label("mark"),
	)
	a.label("admission")
	a.markIfAdmitted(&p.admission)

	if p.Requests != nil {
		a.label("request")
		a.copyRequest(p.Requests)
	}
	a.label("pass")
	a.emit(asm.Mov.Imm(asm.R0, xdpPass), asm.Return())

	a.emit(asm.LoadMem(cursor, metadata, contextData, asm.Word).WithSymbol("mark"))
	a.need(1, "pass")
	a.emit(asm.StoreMem(cursor, 0, mark, asm.Byte))

	a.label("redirect")
	a.emit(
		asm.LoadMapPtr(asm.R1, p.sockets.FD()),
		asm.LoadMem(asm.R2, metadata, contextQueue, asm.Word),
		asm.Mov.Imm(asm.R3, xdpPass),
		asm.FnRedirectMap.Call(),
	)
	if p.Spill != nil {
		a.emit(asm.JNE.Imm(asm.R0, xdpPass, "return")) // the queue has a socket
		a.spill(p.Spill)
	}
	a.emit(asm.Return().WithSymbol("return"))
	return a.Instructions
}

// copyRequest copies the frame into the ring, as far as a connect request goes, and goes on. It reads
// two bytes at a time, as Linux has a helper for this only from 5.18.
func (a *assembler) copyRequest(ring *spillRing) {
	a.emit(
		asm.LoadMapPtr(asm.R1, ring.Records.FD()),
		asm.Mov.Imm(asm.R2, recordFrame+wire.LargestRequest),
		asm.Mov.Imm(asm.R3, 0),
		asm.FnRingbufReserve.Call(),
		asm.JNE.Imm(asm.R0, 0, "copy request"),
	)
	a.countDrop(ring, "pass")
	a.emit(
		asm.LoadMem(asm.R1, metadata, contextQueue, asm.Word).WithSymbol("copy request"),
		asm.StoreMem(asm.R0, recordQueue, asm.R1, asm.Word),
		asm.StoreImm(asm.R0, recordLength, 0, asm.Word),
		asm.LoadMem(cursor, metadata, contextData, asm.Word),
	)
	for at := int16(0); at < wire.LargestRequest; at += 2 {
		a.need(int32(at+2), "copied")
		a.emit(
			asm.LoadMem(asm.R2, cursor, at, asm.Half),
			asm.StoreMem(asm.R0, recordFrame+at, asm.R2, asm.Half),
			asm.StoreImm(asm.R0, recordLength, int64(at+2), asm.Word),
		)
	}
	a.emit(asm.Mov.Reg(asm.R1, asm.R0).WithSymbol("copied"), asm.Mov.Imm(asm.R2, 0), asm.FnRingbufSubmit.Call())
}

// countDrop counts a frame that found the ring full, and goes to the label.
func (a *assembler) countDrop(ring *spillRing, label string) {
	a.emit(asm.StoreImm(asm.RFP, indexKey, 0, asm.Word))
	a.lookUp(ring.Drops, indexKey)
	a.emit(
		asm.JEq.Imm(asm.R0, 0, label),
		asm.Mov.Imm(asm.R1, 1),
		asm.StoreXAdd(asm.R0, asm.R1, asm.DWord),
		asm.Ja.Label(label),
	)
}

// redirectUnlessHeard goes on if a socket of the host has UDP port 4791 on any address.
// It asks for IPv6, as such a socket serves both families or has a twin that does.
func (a *assembler) redirectUnlessHeard() {
	const tupleLen, portsAt, ownNamespace = 36, 32, -1
	for at := int16(0); at < tupleLen; at += 4 {
		a.emit(asm.StoreImm(asm.RFP, tupleKey+at, 0, asm.Word))
	}
	a.emit(
		asm.StoreImm(asm.RFP, tupleKey+portsAt+2, int64(asLoaded(wire.UDPPort)), asm.Half),
		asm.Mov.Reg(asm.R1, metadata),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, tupleKey),
		asm.Mov.Imm(asm.R3, tupleLen),
		asm.Mov.Imm(asm.R4, ownNamespace),
		asm.Mov.Imm(asm.R5, 0),
		asm.FnSkLookupUdp.Call(),
		asm.JEq.Imm(asm.R0, 0, "redirect"),
		asm.Mov.Reg(asm.R1, asm.R0),
		asm.FnSkRelease.Call(),
	)
}

// spill copies the frame into the ring, or counts it as dropped, and leaves the verdict
// in R0. The verifier wants a record's size to be a constant, so there is a branch for
// each of a few: an ACK or a small WRITE, a CM message, and the path MTUs.
func (a *assembler) spill(ring *spillRing) {
	a.emit(
		asm.Mov.Reg(asm.R1, metadata),
		asm.FnXdpGetBuffLen.Call(),
		asm.Mov.Reg(length, asm.R0),
		asm.JLT.Imm(length, wire.EthernetLen, "drop"),
	)
	for _, size := range []int32{128, 384, 640, 1152, 2176, 4224, hub.LargestFrame} {
		larger := fmt.Sprint("over ", size)
		a.emit(
			asm.JGT.Imm(length, size, larger),
			asm.LoadMapPtr(asm.R1, ring.Records.FD()),
			asm.Mov.Imm(asm.R2, recordFrame+size),
			asm.Mov.Imm(asm.R3, 0),
			asm.FnRingbufReserve.Call(),
			asm.JEq.Imm(asm.R0, 0, "full"),
			asm.Ja.Label("copy"),
		)
		a.label(larger)
	}

	a.label("full")
	a.countDrop(ring, "drop")
	a.emit(
		asm.Mov.Reg(record, asm.R0).WithSymbol("copy"),
		asm.StoreMem(record, recordLength, length, asm.Word),
		asm.LoadMem(asm.R1, metadata, contextQueue, asm.Word),
		asm.StoreMem(record, recordQueue, asm.R1, asm.Word),
		asm.Mov.Reg(asm.R1, metadata),
		asm.Mov.Imm(asm.R2, 0),
		asm.Mov.Reg(asm.R3, record),
		asm.Add.Imm(asm.R3, recordFrame),
		asm.Mov.Reg(asm.R4, length),
		asm.FnXdpLoadBytes.Call(), // it cannot fail for the frame's own length
		asm.Mov.Reg(asm.R1, record),
		asm.Mov.Imm(asm.R2, 0),
		asm.FnRingbufSubmit.Call(),

		asm.Mov.Imm(asm.R0, xdpDrop).WithSymbol("drop"),
	)
}

// findUDP moves the cursor to the UDP header and leaves the destination address,
// IPv4 mapped into IPv6, in its stack slot, and its family in that register.
func (a *assembler) findUDP() {
	const ethernet, tag, ipv4, ipv6 = 14, 4, 20, 40
	a.need(ethernet+tag, "pass")
	a.expect(ethernet-2, asm.Half, asLoaded(wire.EtherTypeVLAN), "untagged")
	a.emit(asm.Add.Imm(cursor, tag))
	a.label("untagged")
	a.need(ethernet+ipv4, "pass")
	a.expect(ethernet-2, asm.Half, asLoaded(wire.EtherTypeIPv4), "ipv6")
	a.expect(ethernet, asm.Byte, 0x45, "pass")
	a.expect(ethernet+9, asm.Byte, wire.ProtocolUDP, "pass")
	a.emit(
		asm.LoadMem(asm.R2, cursor, ethernet+6, asm.Half),
		asm.JSet.Imm(asm.R2, asLoaded(0x3fff), "pass"),
	)
	a.emit(
		asm.StoreImm(asm.RFP, addressKey, 0, asm.Word),
		asm.StoreImm(asm.RFP, addressKey+4, 0, asm.Word),
		asm.StoreImm(asm.RFP, addressKey+8, 0, asm.Half),
		asm.StoreImm(asm.RFP, addressKey+10, 0xffff, asm.Half),
	)
	a.copyAddress(ethernet+16, addressKey+12, 4)
	a.emit(asm.Mov.Imm(family, unix.AF_INET), asm.Add.Imm(cursor, ethernet+ipv4), asm.Ja.Label("udp"))

	a.label("ipv6")
	a.expect(ethernet-2, asm.Half, asLoaded(wire.EtherTypeIPv6), "pass")
	a.need(ethernet+ipv6, "pass")
	a.expect(ethernet+6, asm.Byte, wire.ProtocolUDP, "pass")
	a.copyAddress(ethernet+24, addressKey, 16)
	a.emit(asm.Mov.Imm(family, unix.AF_INET6), asm.Add.Imm(cursor, ethernet+ipv6))
	a.label("udp")
}
