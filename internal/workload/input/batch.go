package input

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
)

// batchLen is the most reports in a batch.
const batchLen = 4096

var errEnough = errors.New("the count is reached")

// BatchVisitor takes a batch, which is valid until it returns.
type BatchVisitor func(p dta.Primitive, batch *dta.Reports) error

// batch is some reports of one kind.
type batch struct {
	dta.Reports
	primitive dta.Primitive
	// dues has the time of each from the start of a replay, and is empty where the timing is not kept.
	dues []time.Duration
}

func (b *batch) Reset() {
	b.Reports.Reset()
	b.dues = b.dues[:0]
}

// batcher gathers reports of one kind in columns, and hands them over when they are
// a full batch or another kind comes.
type batcher struct {
	visit func(*batch) error
	// left is how many more reports may be handed over.
	left uint64
	// due, if not nil, is the time of the report that is added next.
	due *time.Duration
	batch
}

// room returns how many more reports the batch takes, which is at least 1.
func (b *batcher) room() int { return int(min(batchLen, b.left)) - b.Len() }

// begin makes the batch one of a report's kind.
func (b *batcher) begin(r *dta.Report) error {
	if r.Primitive == b.primitive && len(r.Data) == b.Width && int(r.Redundancy) == b.Redundancy &&
		r.Immediate == b.Immediate {
		return nil
	}
	err := b.flush()
	b.primitive, b.Width, b.Redundancy, b.Immediate = r.Primitive, len(r.Data), int(r.Redundancy), r.Immediate
	return err
}

func (b *batcher) add(r *dta.Report) error {
	if err := b.begin(r); err != nil {
		return err
	}
	b.Keys = append(b.Keys, r.Key)
	b.Data = append(b.Data, r.Data...)
	if r.Primitive.Traits().Paths {
		b.Hops = append(b.Hops, r.Hop)
	}
	if b.due != nil {
		b.dues = append(b.dues, *b.due)
	}
	return b.flushIfFull()
}

// addRun adds reports of the kind of another, which have no times to keep.
func (b *batcher) addRun(like *dta.Report, r run) error {
	err := b.begin(like)
	for at, end := r.first, r.first+r.count; at < end && err == nil; err = b.flushIfFull() {
		n := min(end-at, b.room())
		b.Keys = append(b.Keys, r.keys[at:][:n]...)
		b.Data = appendWidened(b.Data, r.values[at*r.width:][:n*r.width], r.width, b.Width)
		if len(r.hops) > 0 {
			b.Hops = append(b.Hops, r.hops[at:][:n]...)
		}
		at += n
	}
	return err
}

// appendWidened appends values, each with zeros in front up to a greater width.
func appendWidened(to, values []byte, width, wider int) []byte {
	if width == wider {
		return append(to, values...)
	}
	start, length := len(to), len(values)/width*wider
	to = slices.Grow(to, length)[:start+length]
	added := to[start:]
	clear(added)
	for at, end := 0, wider; at < len(values); at, end = at+width, end+wider {
		if width == 4 { // the usual one, for which a call of copy is slow
			binary.NativeEndian.PutUint32(added[end-4:], binary.NativeEndian.Uint32(values[at:]))
		} else {
			copy(added[end-width:end], values[at:])
		}
	}
	return to
}

// setReporter names the reporter of what is added next.
func (b *batcher) setReporter(number uint16) error {
	if number == b.Reporter {
		return nil
	}
	err := b.flush()
	b.Reporter = number
	return err
}

func (b *batcher) flushIfFull() error {
	if b.room() > 0 {
		return nil
	}
	return b.flush()
}

// flush returns errEnough once no more reports are wanted.
func (b *batcher) flush() error {
	if b.Len() == 0 {
		return nil
	}
	b.left -= uint64(b.Len())
	err := b.visit(&b.batch)
	if b.Reset(); err != nil || b.left > 0 {
		return err
	}
	return errEnough
}
