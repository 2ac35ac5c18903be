package scenario

// StoreOptions names one store, and says how it was written.
type StoreOptions struct {
	// Dir is the directory of a collector, which may be running.
	Dir string
	// Image, in place of Dir, is a file with the raw memory of another collector's store.
	Image string
	// Primitive is KeyWrite by default. List is for Append, from 0.
	Primitive Primitive
	List      int
	// Redundancy is what the senders used. By default it is what the store has recorded. Where
	// that is not known, a query relies on the first copy alone, which every report has.
	Redundancy int
	// MaxValue, if set, is the highest value that a hop can have, in place of what the store has recorded, or 2^18.
	// It is how another flow's slot is told apart.
	MaxValue *uint32

	// Hash, Size and EntrySize describe an Image: HashDTA, 4 and 4 by default. A Dir
	// knows its own, and they must agree with those.
	Hash            Hash
	Size, EntrySize int
	// Head is the slot of an Image's list that is written next.
	Head uint64

	// Log is told what is worth knowing and no error.
	Log func(message string)
}

// Answer is what a store holds for a key, or one entry of a list.
type Answer struct {
	// Key is for Append the list.
	Key   uint32
	Found bool
	// Value is the most that a sum can be, a list's entry of four bytes, or Data of four bytes read as big-endian.
	Value uint64
	// Data is for KeyWrite, and for a list's entry of more than four bytes.
	Data []byte
	// Hops is for Postcard, from hop 1, and HasHop tells which were reported.
	Hops   [5]uint32
	HasHop [5]bool
}
