package dta

// SlotOf returns the slot of a key's copy n. It is for the primitives that have a Redundancy.
func (l *Layout) SlotOf(key uint32, n int) uint64 {
	return uint64(primitives[l.Primitive].hashed.place(l.Hash, key, n)) & (l.Slots - 1)
}
