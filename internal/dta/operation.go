package dta

import (
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// Operation is an RDMA operation that the Write primitive can use.
type Operation uint8

// The operations.
const (
	OpWrite Operation = iota
	OpWriteImmediate
	OpSend
	OpRead
	OpFetchAdd
)

// Effect is a row of the table of operations.
type Effect struct {
	Name string
	// Opcode is that of the frame which carries the whole of a short payload.
	Opcode roce.Opcode
	// Changes says that the region changes, and Adds that it does so by a sum.
	Changes, Adds bool
	// NeedsResources says that a collector has to grant it in its REP.
	NeedsResources bool
	// NeedsResending says that the payload comes back, and is asked for again.
	NeedsResending bool
	// Size, if not 0, is the only length that it takes.
	Size int

	message rc.Operation // what it is posted as, if it does not fit a record
}

var effects = [...]Effect{
	OpWrite:          {Name: "write", Opcode: roce.WriteOnly, Changes: true},
	OpWriteImmediate: {Name: "write-imm", Opcode: roce.WriteOnlyImmediate, Changes: true},
	OpSend:           {Name: "send", Opcode: roce.SendOnly, message: rc.Send},
	OpRead: {
		Name: "read", Opcode: roce.ReadResponseOnly, NeedsResources: true, NeedsResending: true, message: rc.Read,
	},
	OpFetchAdd: {
		Name: "fetch-add", Opcode: roce.FetchAdd, Changes: true, Adds: true, NeedsResources: true, Size: counterLen,
	},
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
