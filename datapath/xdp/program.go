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
	flowKey     = tupleKey - flowLen
	flowValue   = flowKey - 8
	indexKey    = flowValue - 8 // of an array
	roundState  = indexKey - 8
	headers     = roundState - headersLen
)

// asLoaded returns a big-endian 16-bit field as a little-endian load of it reads.
func asLoaded(v uint16) int32 { return int32(bits.ReverseBytes16(v)) }

type assembler struct {
	asm.Instructions
	source source
}

func (a *assembler) emit(instructions ...asm.Instruction) {
	a.Instructions = append(a.Instructions, instructions...)
}

// label names the place of the next instruction.
func (a *assembler) label(name string) { a.emit(asm.Mov.Imm(asm.R0, 0).WithSymbol(name)) }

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

// assemble writes the program.
func (p *steeringProgram) assemble() asm.Instructions {
	var a assembler
	a.emit(
		asm.Mov.Reg(metadata, asm.R1),
		asm.LoadMem(cursor, metadata, contextData, asm.Word),
		asm.LoadMem(end, metadata, contextDataEnd, asm.Word),
	)
	if p.config.Fragments {
		a.source = linear
		p.classify(&a)
		a.copyHeaders()
	}
	p.classify(&a)

	if p.Requests != nil {
		a.label("request")
		a.copyRequest(p.Requests)
	}
	a.label("pass")
	a.emit(asm.Mov.Imm(asm.R0, xdpPass), asm.Return())

	a.label("mark")
	a.writeMark()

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

// classify is datapath.Classify, in eBPF. It goes to "pass", "request", "mark" or "redirect".
func (p *steeringProgram) classify(a *assembler) {
	claims := p.claims
	unclaimed := a.own("unclaimed")
	a.findUDP()
	a.need(wire.UDPLen, "pass")
	a.expect(2, asm.Half, asLoaded(wire.UDPPort), a.own("datagram"))
	a.lookUp(p.addresses, addressKey)
	a.emit(
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.LoadMem(scope, asm.R0, 0, asm.Word),
	)
	request := "request"
	if p.Requests == nil {
		request = "redirect"
		a.emit(asm.JEq.Imm(scope, everything, "redirect"))
	}

	a.need(wire.BTHEnd, unclaimed)
	a.loadWord(wire.OffsetQP)
	a.emit(asm.And.Imm(asm.R2, 0xffffff), asm.JNE.Imm(asm.R2, wire.CMQP, a.own("queue pair")))
	a.need(wire.CMEnd, unclaimed)
	a.expect(wire.OffsetCMType, asm.Half, asLoaded(wire.CMTypeREQ), a.own("connection"))
	a.emit(asm.Mov.Imm(asm.R2, 0))
	a.goIfClaimed(claims, datapath.ClaimRequests(), request)
	a.emit(asm.Ja.Label(unclaimed))

	a.label(a.own("connection"))
	a.loadWord(wire.OffsetCMID)
	a.goIfClaimed(claims, datapath.ClaimConnection(0), "redirect")
	a.expect(wire.OffsetCMType, asm.Half, asLoaded(wire.CMTypeDREQ), unclaimed)
	a.loadWord(wire.OffsetDREQQP)
	a.emit(asm.RSh.Imm(asm.R2, 8))

	a.label(a.own("queue pair"))
	a.goIfClaimed(claims, datapath.ClaimQP(0), "redirect")

	a.label(unclaimed)
	a.emit(asm.JEq.Imm(scope, everything, "redirect"))
	if p.config.Yield {
		a.emit(asm.JNE.Imm(scope, unlessHeard, "pass"))
		a.redirectUnlessHeard()
	}
	a.emit(asm.Ja.Label("pass"))

	a.label(a.own("datagram"))
	a.loadWord(0) // both ports
	a.emit(asm.And.Imm(asm.R2, 0xffff), asm.LSh.Imm(asm.R2, 32))
	a.store(divertedKey-4, asm.R2)
	a.lookUp(p.diverted, divertedKey)
	a.emit(
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.LoadMem(asm.R2, asm.R0, 0, asm.Byte),
		asm.JEq.Imm(asm.R2, onceAdmitted, a.own("admission")),
		asm.Mov.Imm(mark, 0),
		asm.Ja.Label("mark"),
	)
	a.label(a.own("admission"))
	a.markIfAdmitted(&p.admission)
}

// writeMark puts the mark in the frame's first byte, and goes on.
func (a *assembler) writeMark() {
	otherwise := "pass"
	if a.source != whole {
		otherwise = "mark a fragment"
	}
	a.emit(
		asm.LoadMem(cursor, metadata, contextData, asm.Word),
		asm.LoadMem(end, metadata, contextDataEnd, asm.Word),
		asm.Mov.Reg(asm.R2, cursor),
		asm.Add.Imm(asm.R2, 1),
		asm.JGT.Reg(asm.R2, end, otherwise),
		asm.StoreMem(cursor, 0, mark, asm.Byte),
	)
	if a.source == whole {
		return
	}
	a.emit(asm.Ja.Label("redirect"))
	a.label(otherwise)
	a.store(indexKey, mark)
	a.emit(
		asm.Mov.Reg(asm.R1, metadata),
		asm.Mov.Imm(asm.R2, 0),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, indexKey),
		asm.Mov.Imm(asm.R4, 1),
		asm.FnXdpStoreBytes.Call(),
	)
}

// copyRequest copies the frame into the ring, as far as a connect request goes, and goes on. Without
// fragments it reads two bytes at a time, as Linux has a helper for this only from 5.18.
func (a *assembler) copyRequest(ring *spillRing) {
	if a.source != whole {
		a.measure(length, wire.LargestRequest, "request measured")
	}
	a.emit(
		asm.LoadMapPtr(asm.R1, ring.Records.FD()),
		asm.Mov.Imm(asm.R2, recordFrame+wire.LargestRequest),
		asm.Mov.Imm(asm.R3, 0),
		asm.FnRingbufReserve.Call(),
		asm.JNE.Imm(asm.R0, 0, "copy request"),
	)
	a.countDrop(ring, "pass")
	if a.source != whole {
		a.fillRecord("copy request")
		return
	}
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
	a.clear(indexKey, 8)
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
	a.clear(tupleKey, portsAt)
	a.set(tupleKey+portsAt, int64(asLoaded(wire.UDPPort))<<16)
	a.emit(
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
	a.fillRecord("copy")
	a.emit(asm.Mov.Imm(asm.R0, xdpDrop).WithSymbol("drop"))
}

// fillRecord copies so much of the frame as the register length says to the record in R0, and submits that.
func (a *assembler) fillRecord(label string) {
	a.emit(
		asm.Mov.Reg(record, asm.R0).WithSymbol(label),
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
	)
}

// findUDP moves the cursor to the UDP header and leaves the destination address,
// IPv4 mapped into IPv6, in its stack slot, and its family in that register.
func (a *assembler) findUDP() {
	const ethernet, tag, ipv4, ipv6 = 14, 4, 20, 40
	a.need(ethernet+tag, "pass")
	a.expect(ethernet-2, asm.Half, asLoaded(wire.EtherTypeVLAN), a.own("untagged"))
	a.advance(tag)
	a.label(a.own("untagged"))
	a.need(ethernet+ipv4, "pass")
	a.expect(ethernet-2, asm.Half, asLoaded(wire.EtherTypeIPv4), a.own("ipv6"))
	a.expect(ethernet, asm.Byte, 0x45, "pass")
	a.expect(ethernet+9, asm.Byte, wire.ProtocolUDP, "pass")
	a.emit(
		asm.LoadMem(asm.R2, cursor, ethernet+6, asm.Half),
		asm.JSet.Imm(asm.R2, asLoaded(0x3fff), "pass"),
	)
	a.clear(addressKey, 8)
	a.emit(asm.Mov.Imm32(asm.R2, -1<<16))
	a.copyWord(ethernet+16, addressKey+8)
	a.advance(ethernet + ipv4)
	a.emit(asm.Mov.Imm(family, unix.AF_INET), asm.Ja.Label(a.own("udp")))

	a.label(a.own("ipv6"))
	a.expect(ethernet-2, asm.Half, asLoaded(wire.EtherTypeIPv6), "pass")
	a.need(ethernet+ipv6, "pass")
	a.expect(ethernet+6, asm.Byte, wire.ProtocolUDP, "pass")
	a.copySlots(ethernet+24, addressKey, 16)
	a.advance(ethernet + ipv6)
	a.emit(asm.Mov.Imm(family, unix.AF_INET6))
	a.label(a.own("udp"))
}
