package roce

import "fmt"

// Opcode is the first byte of the BTH: a transport plus an operation. The RC
// transport is zero, so the operations below are also the RC opcodes.
type Opcode uint8

// The transports. Add an operation to get an opcode, as in UD|SendOnly.
const (
	RC Opcode = 0x00
	UC Opcode = 0x20
	RD Opcode = 0x40
	UD Opcode = 0x60

	// CNP is the congestion notification packet, which has no operation.
	CNP Opcode = 0x81
)

// The operations.
const (
	SendFirst Opcode = iota
	SendMiddle
	SendLast
	SendLastImmediate
	SendOnly
	SendOnlyImmediate
	WriteFirst
	WriteMiddle
	WriteLast
	WriteLastImmediate
	WriteOnly
	WriteOnlyImmediate
	ReadRequest
	ReadResponseFirst
	ReadResponseMiddle
	ReadResponseLast
	ReadResponseOnly
	Acknowledge
	AtomicAcknowledge
	CompareSwap
	FetchAdd
	Resync
	SendLastInvalidate
	SendOnlyInvalidate
)

// Traits is a set of facts about an opcode: which headers follow the BTH, and
// what part a frame plays in a message.
type Traits uint16

// The headers are listed in the order in which they stand in a frame.
const (
	HasRDETH Traits = 1 << iota
	HasDETH
	HasRETH
	HasAtomicETH
	HasAETH
	HasAtomicAckETH
	HasImmediate
	HasIETH
	HasPayload

	StartsMessage
	EndsMessage
	IsSend
	IsWrite
	IsResponse

	whole = StartsMessage | EndsMessage
)

const (
	bthLen          = 12
	rdethLen        = 4
	dethLen         = 8
	rethLen         = 16
	atomicETHLen    = 28
	aethLen         = 4
	atomicAckETHLen = 8
	immediateLen    = 4
	iethLen         = 4
	icrcLen         = 4

	// CNPPayloadLen is the number of zero bytes that follow the BTH of a CNP.
	CNPPayloadLen = 16
)

type opcodeInfo struct {
	name      string
	traits    Traits
	headerLen int // BTH and extension headers
}

var opcodes = buildOpcodes()

func buildOpcodes() (table [256]opcodeInfo) {
	const (
		send     = IsSend | HasPayload
		write    = IsWrite | HasPayload
		response = IsResponse | HasPayload
	)
	connected := []Opcode{RC, UC, RD}
	reliable := []Opcode{RC, RD}
	all := []Opcode{RC, UC, RD, UD}
	operations := [...]struct {
		name       string
		traits     Traits
		transports []Opcode
	}{
		SendFirst:          {"SEND_FIRST", send | StartsMessage, connected},
		SendMiddle:         {"SEND_MIDDLE", send, connected},
		SendLast:           {"SEND_LAST", send | EndsMessage, connected},
		SendLastImmediate:  {"SEND_LAST_WITH_IMMEDIATE", send | EndsMessage | HasImmediate, connected},
		SendOnly:           {"SEND_ONLY", send | whole, all},
		SendOnlyImmediate:  {"SEND_ONLY_WITH_IMMEDIATE", send | whole | HasImmediate, all},
		WriteFirst:         {"RDMA_WRITE_FIRST", write | StartsMessage | HasRETH, connected},
		WriteMiddle:        {"RDMA_WRITE_MIDDLE", write, connected},
		WriteLast:          {"RDMA_WRITE_LAST", write | EndsMessage, connected},
		WriteLastImmediate: {"RDMA_WRITE_LAST_WITH_IMMEDIATE", write | EndsMessage | HasImmediate, connected},
		WriteOnly:          {"RDMA_WRITE_ONLY", write | whole | HasRETH, connected},
		WriteOnlyImmediate: {"RDMA_WRITE_ONLY_WITH_IMMEDIATE", write | whole | HasRETH | HasImmediate, connected},
		ReadRequest:        {"RDMA_READ_REQUEST", whole | HasRETH, reliable},
		ReadResponseFirst:  {"RDMA_READ_RESPONSE_FIRST", response | StartsMessage | HasAETH, reliable},
		ReadResponseMiddle: {"RDMA_READ_RESPONSE_MIDDLE", response, reliable},
		ReadResponseLast:   {"RDMA_READ_RESPONSE_LAST", response | EndsMessage | HasAETH, reliable},
		ReadResponseOnly:   {"RDMA_READ_RESPONSE_ONLY", response | whole | HasAETH, reliable},
		Acknowledge:        {"ACKNOWLEDGE", IsResponse | whole | HasAETH, reliable},
		AtomicAcknowledge:  {"ATOMIC_ACKNOWLEDGE", IsResponse | whole | HasAETH | HasAtomicAckETH, reliable},
		CompareSwap:        {"COMPARE_SWAP", whole | HasAtomicETH, reliable},
		FetchAdd:           {"FETCH_ADD", whole | HasAtomicETH, reliable},
		Resync:             {"RESYNC", whole, []Opcode{RD}},
		SendLastInvalidate: {"SEND_LAST_WITH_INVALIDATE", send | EndsMessage | HasIETH, []Opcode{RC}},
		SendOnlyInvalidate: {"SEND_ONLY_WITH_INVALIDATE", send | whole | HasIETH, []Opcode{RC}},
	}
	prefixes := map[Opcode]string{RC: "RC_", UC: "UC_", RD: "RD_", UD: "UD_"}
	for operation, row := range operations {
		for _, transport := range row.transports {
			traits := row.traits
			if transport == RD {
				traits |= HasRDETH
			}
			if transport == UD || transport == RD && traits&IsResponse == 0 {
				traits |= HasDETH
			}
			table[transport|Opcode(operation)] = opcodeInfo{prefixes[transport] + row.name, traits, traits.headerLen()}
		}
	}
	table[CNP] = opcodeInfo{"CNP", whole | HasPayload, bthLen}
	return table
}

func (t Traits) headerLen() int {
	n := bthLen
	lengths := [...]int{rdethLen, dethLen, rethLen, atomicETHLen, aethLen, atomicAckETHLen, immediateLen, iethLen}
	for bit, length := range lengths {
		if t&(1<<bit) != 0 {
			n += length
		}
	}
	return n
}

// Known reports whether o is in the opcode table.
func (o Opcode) Known() bool { return opcodes[o].headerLen != 0 }

// Is reports whether o has any of the traits.
func (o Opcode) Is(traits Traits) bool { return opcodes[o].traits&traits != 0 }

// Transport returns RC, UC, RD or UD for the opcodes of those transports.
func (o Opcode) Transport() Opcode { return o & 0xe0 }

// HeaderLen returns the length of the BTH and the extension headers of o. An
// unknown opcode has the BTH alone.
func (o Opcode) HeaderLen() int { return max(bthLen, opcodes[o].headerLen) }

// String returns a name such as RC_RDMA_WRITE_ONLY.
func (o Opcode) String() string {
	if !o.Known() {
		return fmt.Sprintf("UNKNOWN_0x%02x", uint8(o))
	}
	return opcodes[o].name
}
