package sender

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
)

// A stream sends a mix through further streams that have joined it, one for each other
// primitive. They share its runs, its counts and its end.

// Expect fits the options to the primitives that have a weight, if any has. The stream's own
// is then one of them.
func (o *StreamOptions) Expect(mix workload.Mix) {
	primitives := mix.Primitives()
	if len(primitives) > 1 {
		o.Mix = mix
	}
	// The stream's own primitive decides on its queue pairs, and a list has no say in those.
	if i := slices.IndexFunc(primitives, func(p dta.Primitive) bool { return !p.Traits().Lists }); i >= 0 {
		o.Primitive = primitives[i]
	} else if len(primitives) > 0 {
		o.Primitive = primitives[0]
	}
}

// joining returns the options of the stream that joins for another primitive.
func (o *StreamOptions) joining(p dta.Primitive) StreamOptions {
	joined := *o
	joined.Primitive = p
	joined.Mix = workload.Mix{}
	joined.Port = 0
	joined.joins = true
	joined.Settle = new(time.Duration) // they wait together
	if p.Traits().Lists {
		joined.QPs = 0
	}
	return joined
}

// checkJoining is Check for the other primitives of a mix.
func (o *StreamOptions) checkJoining(mix workload.Mix, with *Options) error {
	for _, p := range mix.Primitives() {
		if p == o.Primitive {
			continue
		}
		if o.OneStore {
			return usage.Errorf("%v and %v reports each need their store; drop %v, %v, "+
				"%v, %v and %v, which name one, "+
				"and give each %v its port", o.Primitive, p, option.Port, option.LocalQPN, option.Region,
				option.Resume, option.Peer, option.Remote)
		}
		joined := o.joining(p)
		if err := joined.Check(with); err != nil {
			return err
		}
	}
	return nil
}

// Join connects to the stores of a mix that the stream does not have yet. A run may be going on.
func (st *Stream) Join(ctx context.Context, mix workload.Mix) error {
	s := st.sender
	if err := st.options.checkJoining(mix, &s.options); err != nil {
		return err
	}
	var settle time.Duration
	for _, p := range mix.Primitives() {
		if st.member(p) != nil {
			continue
		}
		joined, err := s.Connect(ctx, st.options.joining(p))
		if err != nil {
			return err
		}
		settle = max(settle, *cmp.Or(st.options.Settle, &joined.settle))
		st.regions = append(st.regions, joined.regions...)
		st.mutex.Lock()
		st.joined = append(st.joined, joined)
		st.mutex.Unlock()
	}
	if settle == 0 {
		return nil
	}
	s.tell("waiting %v for the collector's other stores to settle", settle)
	return s.Sleep(ctx, settle)
}

// all returns the stream and those that have joined it. Any goroutine may call it.
func (st *Stream) all() []*Stream {
	st.mutex.Lock()
	defer st.mutex.Unlock()
	return append([]*Stream{st}, st.joined...)
}

// member returns the stream of a primitive, or nil.
func (st *Stream) member(p dta.Primitive) *Stream {
	for _, member := range st.all() {
		if member.options.Primitive == p {
			return member
		}
	}
	return nil
}

// Layouts is Layout for each primitive of a mix that has joined.
func (st *Stream) Layouts(mix workload.Mix) (layouts []dta.Layout) {
	for _, p := range mix.Primitives() {
		layouts = append(layouts, st.member(p).Layout())
	}
	return layouts
}

// members returns the streams that send a mix. Without one, that is the stream itself.
func (st *Stream) members(mix workload.Mix) (members []*Stream) {
	if mix.Total() == 0 {
		return []*Stream{st}
	}
	for _, p := range mix.Primitives() {
		members = append(members, st.member(p))
	}
	return members
}

// mean returns the mean of some cost over the reports of a mix.
func (st *Stream) mean(mix workload.Mix, cost func(*Stream) float64) (sum float64) {
	if mix.Total() == 0 {
		return cost(st)
	}
	for _, p := range mix.Primitives() {
		sum += cost(st.member(p)) * float64(mix[p])
	}
	return sum / float64(mix.Total())
}

// reshapeJoined is Reshape for the streams that have joined.
func (st *Stream) reshapeJoined(shape Shape) error {
	shape.Mix = workload.Mix{}
	for _, joined := range st.joined {
		shape.Primitive = joined.options.Primitive
		if err := joined.Reshape(shape); err != nil {
			return err
		}
	}
	return nil
}

// merge fills in what the shape leaves 0 from that of another primitive of its mix.
func (s *Shape) merge(other Shape) {
	s.Size = cmp.Or(s.Size, other.Size)
	s.EntrySize = cmp.Or(s.EntrySize, other.EntrySize)
	s.Redundancy = cmp.Or(s.Redundancy, other.Redundancy)
	s.Batch = cmp.Or(s.Batch, other.Batch)
	s.Caching = cmp.Or(s.Caching, other.Caching)
}
