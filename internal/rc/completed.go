package rc

// Completed reports whether the requester is done with the work up to a position that Posted gave. A READ
// then has its data.
func (r *Requester) Completed(position uint64) bool {
	from, _ := r.policy.kept(r)
	return from >= position
}
