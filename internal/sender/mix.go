package sender

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
)

// A stream sends a mix through further streams that have joined it, one for each other
// primitive. They share its runs, its counts and its end.

// ForMix fits a request to the primitives that have a weight, if any has: its own is then one of them.
// It returns the mix if that has several.
func ForMix(r connect.Request, mix workload.Mix) (connect.Request, workload.Mix) {
	primitives := mix.Primitives()
	if len(primitives) > 0 {
		// The stream's own primitive decides on its queue pairs, and a list has no say in those.
		i := slices.IndexFunc(primitives, func(p dta.Primitive) bool { return !p.Traits().Lists })
		r.Primitive = primitives[max(0, i)].Name()
	}
	if len(primitives) < 2 {
		mix = workload.Mix{}
	}
	return r, mix
}

// joining returns the request of the stream that joins for another primitive.
func joining(r connect.Request, p dta.Primitive) connect.Request {
	r.Primitive = p.Name()
	r.Settle = -1 // they wait together
	if p.Traits().Lists {
		r.QueuePairs = 0
	}
	return r
}

// Check says what is wrong with a request and the other primitives of a mix, as far as that is known
// without the collector.
func Check(d *connect.Dialer, r connect.Request, mix workload.Mix) error {
	err := d.Check(&r)
	own := dta.PrimitiveOf(r.Primitive)
	for _, p := range mix.Primitives() {
		if p != own && r.NamesOneStore() {
			return usage.Errorf("%v and %v reports each need their store; drop %v, %v, %v, %v and %v, which name one, "+
				"and give each %v its port",
				own, p, option.Port, option.LocalQPN, option.Region, option.Resume, option.Peer, option.Remote)
		}
		if joined := joining(r, p); p != own {
			err = cmp.Or(err, d.Check(&joined))
		}
	}
	return err
}

// Join connects to the stores of a mix that the stream does not have yet. A run may be going on.
func (st *Stream) Join(ctx context.Context, mix workload.Mix) error {
	d := st.dialer
	if err := Check(d, st.request, mix); err != nil {
		return err
	}
	var settle time.Duration
	for _, p := range mix.Primitives() {
		if st.member(p) != nil {
			continue
		}
		joined, err := open(ctx, d, joining(st.request, p), workload.Mix{})
		if err != nil {
			return err
		}
		settle = max(settle, cmp.Or(st.request.Settle, joined.group.Settle))
		st.regions = append(st.regions, joined.regions...)
		st.mutex.Lock()
		st.joined = append(st.joined, joined)
		st.mutex.Unlock()
	}
	if settle == 0 {
		return nil
	}
	d.Tell("waiting %v for the collector's other stores to settle", settle)
	return d.Sleep(ctx, settle)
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
		if dta.PrimitiveOf(member.request.Primitive) == p {
			return member
		}
	}
	return nil
}

// Layouts is Layout for each primitive of a mix that has joined. Records are in no mix, so theirs
// is known even where the reports of a pipe are not.
func (st *Stream) Layouts(mix workload.Mix) (layouts []dta.Layout) {
	if own := st.Layout(); own.Records != nil {
		return []dta.Layout{own}
	}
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
