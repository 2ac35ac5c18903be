// Package claim owns what a datapath.Claim is made of. It is a package of its own so
// that datapath can hide these parts from its users, and the hub and the XDP program
// can still read them.
package claim

import "fmt"

// Kind says which field of a frame a claim looks at.
type Kind uint32

// The kinds. The zero Key has none of them.
const (
	QP         Kind = iota + 1 // the number is a queue pair's
	Connection                 // the number is a local communication ID
	Requests
	Rest
)

// Key is a datapath.Claim; either converts to the other.
type Key struct {
	code uint64
}

// New returns the key of a kind and a number, which is 0 for a kind that has none.
func New(kind Kind, number uint32) Key { return Key{uint64(kind)<<32 | uint64(number)} }

// Code returns the key as the XDP program's map holds it: the kind in the upper half
// and the number in the lower.
func (k Key) Code() uint64 { return k.code }

// Kind returns the key's kind.
func (k Key) Kind() Kind { return Kind(k.code >> 32) }

// Shared reports whether several ports may hold the claim. A frame then stays with
// the port on whose queue it arrived.
func (k Key) Shared() bool { return k.Kind() == Requests || k.Kind() == Rest }

func (k Key) String() string {
	number := uint32(k.code)
	switch k.Kind() {
	case QP:
		return fmt.Sprintf("queue pair %d", number)
	case Connection:
		return fmt.Sprintf("connection %#x", number)
	case Requests:
		return "connect requests"
	case Rest:
		return "all other frames"
	}
	return "nothing"
}
