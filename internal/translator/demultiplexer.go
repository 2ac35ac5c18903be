package translator

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/dta"
)

// Demultiplexer sorts datagrams into inlets. It does no I/O and reads no clock.
type Demultiplexer struct {
	id     uint32
	answer func(reporter netip.Addr, a dta.Reply)
	// unacknowledged says that the transport awaits no ACK, so that no run's fate can be told.
	unacknowledged bool

	mutex     sync.Mutex
	inlets    [dta.NumStored][]*Inlet // by primitive and list
	all       []*Inlet                // by their index
	touched   []*Inlet
	reporters memory[netip.AddrPort, sequence] // those without tags
	runs      memory[uint64, receipt]
	told      gap // in this batch; the reports behind one gap need one answer
	// events numbers the closings and the losses, to tell which came first.
	events uint64
	closed bool
	counts demultiplexerCounts
}

// NewDemultiplexer returns a demultiplexer with no store. Its ID must be random, so that reporters can
// tell it from the one before. Take calls answer, which must not wait.
func NewDemultiplexer(id uint32, answer func(reporter netip.Addr, a dta.Reply)) *Demultiplexer {
	return &Demultiplexer{id: id, answer: answer}
}

// Serve adds a primitive's store, or its next list, whose data has that width. It is for
// a caller that keeps the store's connection itself, and comes before Take.
func (in *Demultiplexer) Serve(p dta.Primitive, width int, b *RetryQueue) *Inlet {
	to := in.add(p)
	to.open(b)
	to.width = width
	return to
}

func (in *Demultiplexer) add(p dta.Primitive) *Inlet {
	to := &Inlet{demultiplexer: in, index: len(in.all), sought: make(chan struct{}, 1)}
	in.inlets[p] = append(in.inlets[p], to)
	in.all = append(in.all, to)
	return to
}

// Accepted returns how many reports were queued.
func (in *Demultiplexer) Accepted() (reports uint64) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	for _, to := range in.all {
		reports += to.accepted
	}
	return reports
}

type demultiplexerCounts struct {
	malformed, noStore, wrongSize, tooHigh, noRoom uint64
	// unserved are those of noStore that were to be translated, and whose store the collector withheld.
	unserved uint64
	// foreign reports have the tag of an earlier translator.
	foreign uint64
	// awaited reports are numbered, were turned away, and have not come again yet.
	awaited uint64
	// repeats are the datagrams that ask a question, or bring a report that was counted before.
	repeats uint64
}

// Take handles a batch. Any goroutine may call it.
func (in *Demultiplexer) Take(batch []datapath.Datagram) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	var r dta.Report
	in.told = gap{}
	for len(batch) > 0 {
		d := &batch[0]
		batch = batch[1:]
		switch {
		case dta.ParseReport(d.Payload, &r) != nil:
			in.counts.malformed++
		case r.Tagged:
			in.takeTagged(d.From, &r)
		case r.Opening:
			in.answerOpening(d.From)
		case r.Retransmittable:
			batch = batch[in.takeNumbered(d, &r, batch):]
		default:
			if to, settled := in.place(&r); to != nil {
				batch = batch[to.addAlike(d, &r, batch):]
			} else if !settled {
				in.counts.noRoom++
			}
		}
	}
	for _, to := range in.touched {
		to.touched = false
		to.gatherer.Flush()
	}
	in.touched = in.touched[:0]
}

// place queues a report and returns where, or rejects it. Either settles it, but a
// lack of room does not.
func (in *Demultiplexer) place(r *dta.Report) (_ *Inlet, settled bool) {
	inlets := in.inlets[r.Primitive]
	index := uint32(0)
	if r.Primitive.Traits().Lists {
		index = r.Key
	}
	if index >= uint32(len(inlets)) {
		in.counts.noStore++
		return nil, true
	}
	to := inlets[index]
	switch {
	case to.width == 0:
		in.counts.noStore++
		if to.optional {
			to.seek()
		} else {
			in.counts.unserved++
		}
		return nil, true
	case len(r.Data) != to.width:
		in.counts.wrongSize++
		return nil, true
	case to.exceeds(r.Data):
		in.counts.tooHigh++
		return nil, true
	}
	if !to.touched {
		to.touched = true
		to.room = to.queue.Room()
		in.touched = append(in.touched, to)
	}
	if to.room == 0 || in.closed {
		return nil, false
	}
	to.room--
	to.accepted++
	to.gatherer.Add(r)
	return to, true
}

// addAlike follows a report that was just added, from the datagram first, with those at
// the start of rest that have its form and are in sequence. It returns their number.
func (to *Inlet) addAlike(first *datapath.Datagram, r *dta.Report, rest []datapath.Datagram) int {
	rest = rest[:min(len(rest), to.room)]
	if len(rest) == 0 || len(rest[0].Payload) != len(first.Payload) || rest[0].Payload[0] != first.Payload[0] {
		return 0 // mixed traffic does not pay for a form
	}
	form := dta.FormOf(r)
	if r.Retransmittable {
		for i := range rest {
			if d := &rest[i]; d.From != first.From || !form.Fits(d.Payload) ||
				form.Sequence(d.Payload) != r.Sequence+uint8(i+1) {
				rest = rest[:i]
				break
			}
		}
	}
	n := to.gather(&form, rest)
	to.room -= n
	to.accepted += uint64(n)
	return n
}

// gather appends the datagrams to the batch while they fit a form, and returns how many did.
// It takes a column at a time, as such short loops stay in registers.
func (to *Inlet) gather(form *dta.Form, datagrams []datapath.Datagram) int {
	batch := to.gatherer.Batch()
	for i := range datagrams {
		if !form.Fits(datagrams[i].Payload) {
			datagrams = datagrams[:i]
			break
		}
	}
	for i := 0; form.HasHop() && i < len(datagrams); i++ {
		hop := form.Hop(datagrams[i].Payload)
		if hop < 1 || hop > dta.Hops || to.exceeds(datagrams[i].Payload) {
			datagrams = datagrams[:i]
			break
		}
		batch.Hops = append(batch.Hops, hop)
	}
	keys := extend(&batch.Keys, len(datagrams))
	data := extend(&batch.Data, len(datagrams)*batch.Width)
	for i := range keys {
		keys[i] = form.Key(datagrams[i].Payload)
	}
	if batch.Width == 4 { // the usual length needs no call
		for i := range datagrams {
			b := datagrams[i].Payload
			*(*[4]byte)(data[4*i : 4*i+4]) = [4]byte(b[len(b)-4:])
		}
		return len(datagrams)
	}
	for i := range datagrams {
		copy(data[i*batch.Width:], form.Data(datagrams[i].Payload))
	}
	return len(datagrams)
}

// extend lengthens a column by n, and returns the new part.
func extend[T uint32 | byte](column *[]T, n int) []T {
	at := len(*column)
	*column = slices.Grow(*column, n)[:at+n]
	return (*column)[at:]
}
