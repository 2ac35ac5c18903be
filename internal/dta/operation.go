package dta

import (
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// Operation is an RDMA operation that plain messages and records can use.
type Operation uint8

// The operations.
const (
	OpWrite Operation = iota
	OpWriteImmediate
	OpSend
	OpRead
	OpFetchAdd
	OpCompareSwap
	OpSendImmediate
)

// Effect is a row of the table of operations.
type Effect struct {
	Name string
	// Opcode is that of the frame which carries the whole of a short payload.
	Opcode roce.Opcode
	// Changes says that the region changes, and Atomic that the result depends on what it held.
	Changes, Atomic bool
	// Regionless says that the frames name no memory.
	Regionless bool
	// NeedsResources says that a collector has to grant it in its REP.
	NeedsResources bool
	// NeedsResending says that the payload comes back, and is asked for again.
	NeedsResending bool
	// Size, if not 0, is the only length that it takes.
	Size int

	message rc.Operation             // what it is posted as, if it does not fit a record
	operand func(word uint64) uint64 // of an atomic
}

var effects = [...]Effect{
	OpWrite:          {Name: "write", Opcode: roce.WriteOnly, Changes: true},
	OpWriteImmediate: {Name: "write-imm", Opcode: roce.WriteOnlyImmediate, Changes: true},
	OpSend:           {Name: "send", Opcode: roce.SendOnly, Regionless: true, message: rc.Send},
	OpRead: {
		Name: "read", Opcode: roce.ReadResponseOnly, NeedsResources: true, NeedsResending: true, message: rc.Read,
	},
	OpFetchAdd: {
		Name: "fetch-add", Opcode: roce.FetchAdd, Changes: true, Atomic: true, NeedsResources: true, Size: counterLen,
		operand: func(uint64) uint64 { return 1 },
	},
	OpCompareSwap: {
		Name: "compare-swap", Opcode: roce.CompareSwap, Changes: true, Atomic: true, NeedsResources: true,
		Size: counterLen, operand: func(word uint64) uint64 { return word + 1 },
	},
	OpSendImmediate: {Name: "send-imm", Opcode: roce.SendOnlyImmediate, Regionless: true, message: rc.Send},
}

// OperationNames lists the names of the operations, by value.
var OperationNames = func() (names []string) {
	for _, effect := range effects {
		names = append(names, effect.Name)
	}
	return names
}()

// Effect returns the operation's row, which the caller does not change.
func (o Operation) Effect() *Effect { return &effects[o] }

func (o Operation) String() string { return nameOf(OperationNames, o) }
