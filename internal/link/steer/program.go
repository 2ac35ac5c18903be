package steer

import (
	"math/bits"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/link/claim"
)

// Fields of struct xdp_md, and the verdict that leaves a frame to the host.
const (
	contextData    = 0
	contextDataEnd = 4
	contextQueue   = 16
	xdpPass        = 2
)

// Registers that live across helper calls, and the stack slots for map keys.
const (
	context = asm.R6 // the struct xdp_md
	cursor  = asm.R7
	end     = asm.R8

	addressKey = -16
	claimKey   = -24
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

// redirectIfClaimed looks up the claim of that kind with the number in R2.
func (a *assembler) redirectIfClaimed(claims *ebpf.Map, kind claim.Kind) {
	a.emit(
		asm.LoadImm(asm.R3, int64(claim.New(kind, 0).Code()), asm.DWord),
		asm.Or.Reg(asm.R2, asm.R3),
		asm.StoreMem(asm.RFP, claimKey, asm.R2, asm.DWord),
	)
	a.lookUp(claims, claimKey)
	a.emit(asm.JNE.Imm(asm.R0, 0, "redirect"))
}

func (a *assembler) copyAddress(from, to, n int16) {
	for i := int16(0); i < n; i += 4 {
		a.emit(asm.LoadMem(asm.R2, cursor, from+i, asm.Word), asm.StoreMem(asm.RFP, to+i, asm.R2, asm.Word))
	}
}

// assemble writes the program. It is link.Classify, in eBPF.
func assemble(addresses, claims, sockets *ebpf.Map) asm.Instructions {
	var a assembler
	a.emit(
		asm.Mov.Reg(context, asm.R1),
		asm.LoadMem(cursor, context, contextData, asm.Word),
		asm.LoadMem(end, context, contextDataEnd, asm.Word),
	)
	a.findUDP()
	a.need(link.UDPLen, "pass")
	a.expect(2, asm.Half, asLoaded(link.UDPPort), "datagram")
	a.lookUp(addresses, addressKey)
	a.emit(
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.LoadMem(asm.R2, asm.R0, 0, asm.Word),
		asm.JEq.Imm(asm.R2, everything, "redirect"),
	)

	a.need(link.BTHEnd, "pass")
	a.loadWord(link.OffsetQP)
	a.emit(asm.And.Imm(asm.R2, 0xffffff), asm.JNE.Imm(asm.R2, link.CMQP, "queue pair"))
	a.need(link.CMEnd, "pass")
	a.expect(link.OffsetCMType, asm.Half, asLoaded(link.CMTypeREQ), "connection")
	a.emit(asm.Mov.Imm(asm.R2, 0))
	a.redirectIfClaimed(claims, claim.Requests)
	a.emit(asm.Ja.Label("pass"))

	a.label("connection")
	a.loadWord(link.OffsetCMID)
	a.redirectIfClaimed(claims, claim.Connection)
	a.expect(link.OffsetCMType, asm.Half, asLoaded(link.CMTypeDREQ), "pass")
	a.loadWord(link.OffsetDREQQP)
	a.emit(asm.RSh.Imm(asm.R2, 8))

	a.label("queue pair")
	a.redirectIfClaimed(claims, claim.QP)
	a.emit(asm.Ja.Label("pass"))

	a.label("datagram")
	a.lookUp(addresses, addressKey)
	a.emit(asm.JEq.Imm(asm.R0, 0, "pass"))
	a.loadWord(0) // both ports
	a.emit(asm.And.Imm(asm.R2, 0xffff))
	a.redirectIfClaimed(claims, claim.Datagrams)

	a.label("pass")
	a.emit(asm.Mov.Imm(asm.R0, xdpPass), asm.Return())

	a.label("redirect") // or pass, on a queue that has no socket
	a.emit(
		asm.LoadMapPtr(asm.R1, sockets.FD()),
		asm.LoadMem(asm.R2, context, contextQueue, asm.Word),
		asm.Mov.Imm(asm.R3, xdpPass),
		asm.FnRedirectMap.Call(),
		asm.Return(),
	)
	return a.Instructions
}

// findUDP moves the cursor to the UDP header and leaves the destination address,
// IPv4 mapped into IPv6, in its stack slot.
func (a *assembler) findUDP() {
	const ethernet, tag, ipv4, ipv6 = 14, 4, 20, 40
	a.need(ethernet+tag, "pass")
	a.expect(ethernet-2, asm.Half, asLoaded(link.EtherTypeVLAN), "untagged")
	a.emit(asm.Add.Imm(cursor, tag))
	a.label("untagged")
	a.need(ethernet+ipv4, "pass")
	a.expect(ethernet-2, asm.Half, asLoaded(link.EtherTypeIPv4), "ipv6")
	a.expect(ethernet, asm.Byte, 0x45, "pass")
	a.expect(ethernet+9, asm.Byte, link.ProtocolUDP, "pass")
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
	a.emit(asm.Add.Imm(cursor, ethernet+ipv4), asm.Ja.Label("udp"))

	a.label("ipv6")
	a.expect(ethernet-2, asm.Half, asLoaded(link.EtherTypeIPv6), "pass")
	a.need(ethernet+ipv6, "pass")
	a.expect(ethernet+6, asm.Byte, link.ProtocolUDP, "pass")
	a.copyAddress(ethernet+24, addressKey, 16)
	a.emit(asm.Add.Imm(cursor, ethernet+ipv6))
	a.label("udp")
}
