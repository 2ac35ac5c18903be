package dta

// Form is what the datagrams of a run of reports have in common: the length, the
// header but for the sequence number, the redundancy and the list. It writes and
// reads the rest much faster than Report.Append and ParseReport do.
type Form struct {
	// start is the first eight bytes, little-endian, of which mask has those that count.
	start, mask           uint64
	length, keyAt, dataAt int
	paths, numbered       bool
}

const sequenceAt = 1

// FormOf returns the form of a valid report.
func FormOf(r *Report) Form {
	var buffer [MaxReportLen]byte
	b := r.Append(buffer[:0])
	traits := r.Primitive.Traits()
	f := Form{length: len(b), dataAt: len(b) - len(r.Data), paths: traits.Paths, numbered: r.Long && r.Retransmittable}
	f.keyAt = f.dataAt - keyLen
	if f.paths {
		f.keyAt--
	}
	f.mask = 1<<(8*f.keyAt) - 1
	if traits.Lists {
		f.mask = 1<<(8*f.dataAt) - 1
	}
	if r.Long {
		f.mask &^= 0xff << (8 * sequenceAt)
	}
	f.start = le.Uint64(b) & f.mask
	return f
}

// Len returns the length of a datagram.
func (f *Form) Len() int { return f.length }

// Put writes report i of a batch at the start of b. Only a retransmittable report
// gets the sequence number.
func (f *Form) Put(b []byte, from *Reports, i int, sequence uint8) {
	le.PutUint64(b, f.start)
	if f.numbered {
		b[sequenceAt] = sequence
	}
	be.PutUint32(b[f.keyAt:], from.Keys[i])
	if f.paths {
		b[f.dataAt-1] = from.Hops[i]
	}
	copy(b[f.dataAt:f.length], from.Data[i*from.Width:])
}

// Fits reports whether a datagram has the form. It is then a report, unless its hop is
// out of range, and the methods below may read it.
func (f *Form) Fits(b []byte) bool { return len(b) == f.length && le.Uint64(b)&f.mask == f.start }

// Sequence returns the sequence number of a datagram in the long form.
func (*Form) Sequence(b []byte) uint8 { return b[sequenceAt] }

// Key returns a datagram's key.
func (f *Form) Key(b []byte) uint32 { return be.Uint32(b[f.keyAt : f.keyAt+keyLen]) }

// HasHop reports whether the datagrams have a hop.
func (f *Form) HasHop() bool { return f.paths }

// Hop returns a datagram's hop.
func (f *Form) Hop(b []byte) uint8 { return b[f.dataAt-1] }

// Data returns a datagram's data.
func (f *Form) Data(b []byte) []byte { return b[f.dataAt:] }
