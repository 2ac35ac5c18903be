package input

import (
	"context"
	"encoding/binary"
	"math"
	"net/netip"

	"github.com/rocegen/rocegen/internal/dta"
)

// Visitor takes the keys that are read. An error from it ends the reading and is returned.
type Visitor struct {
	// Key's argument is valid until it returns.
	Key func(key *Key) error
	// Preview is shown all the keys of a regular file, before Key is given any.
	Preview func(key *Key)
	// Pause, if set, is called before each read that may have to wait.
	Pause func() error
}

// ReadKeys visits the keys of the file's reports, until it or ctx ends. Of a regular file that has a fault, it
// visits none.
func (f *File) ReadKeys(ctx context.Context, spec Spec, v Visitor) (Stats, error) {
	spec.KeysOnly = true
	if !f.Regular {
		return f.parseKeys(ctx, spec, v.Key, v.Pause)
	}
	var kept spool
	defer kept.close()
	out := &batcher{left: math.MaxUint64, visit: kept.add}
	var report dta.Report
	stats, err := f.parseKeys(ctx, spec, func(key *Key) error {
		v.Preview(key)
		report.Key, report.Data = key.Number, key.appendFlow(report.Data[:0])
		return out.add(&report)
	}, nil)
	if err == nil {
		err = out.flush()
	}
	if err != nil {
		return Stats{}, err
	}
	var key Key
	return stats, kept.each(ctx, func(b *batch) (err error) {
		for i := 0; i < b.Len() && err == nil; i++ {
			key.restore(b.Keys[i], b.Data[i*b.Width:][:b.Width])
			err = v.Key(&key)
		}
		return err
	})
}

func (f *File) parseKeys(ctx context.Context, spec Spec, visit func(*Key) error, pause func() error) (Stats, error) {
	var refused error
	s := f.open(ctx, pause)
	r := f.newReading(spec)
	r.visit = func(report *dta.Report) error {
		r.stats.Reports[report.Primitive]++
		r.key.Number = report.Key
		refused = visit(&r.key)
		return refused
	}
	err := r.read(s)
	return r.stats, s.close(refused, err)
}

// appendFlow appends the protocol, and the port and the address of each end, if the key is a flow.
func (k *Key) appendFlow(b []byte) []byte {
	if !k.IsFlow {
		return b
	}
	b = append(b, k.Flow.Protocol)
	for _, end := range [...]netip.AddrPort{k.Flow.Src, k.Flow.Dst} {
		b, _ = end.Addr().AppendBinary(binary.BigEndian.AppendUint16(b, end.Port())) // it never fails
	}
	return b
}

// restore makes the key of a number and of what appendFlow wrote.
func (k *Key) restore(number uint32, flow []byte) {
	end := func(b []byte) netip.AddrPort {
		addr, _ := netip.AddrFromSlice(b[2:])
		return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(b))
	}
	*k = Key{Number: number, IsFlow: len(flow) > 0}
	if second := 1 + len(flow)/2; k.IsFlow {
		k.Flow = dta.Flow{Protocol: flow[0], Src: end(flow[1:second]), Dst: end(flow[second:])}
	}
}
