package dta

import (
	"cmp"
	"math"
	"time"
	"unsafe"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/record"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// A report of the Record primitive becomes a record of the user's own format. Its data is that of a
// record.Batch. A message has a batch of records, and is split at the ring's end. A WRITE of the tail
// follows each message on the same queue pair, so no responder executes it before the records.

// MaxRecordBatch is the most records in one message.
const MaxRecordBatch = 1 << 16

// Records is the part of a Layout that a user's own records have. Layout.Size is the length of a batch.
type Records struct {
	Format *record.Format
	Ring   record.Ring
	Fill   func(scenario.Records)
	// QueuePair counts those of all shards, and Sender their source addresses.
	QueuePair, Sender int
	// Timeless leaves the time at 0.
	Timeless bool
}

// ParseRecords returns what some options describe. With an error it returns the text that is at fault.
func ParseRecords(o *scenario.Options) (r *Records, wrong *string, err error) {
	r = &Records{Fill: o.Fill}
	if r.Format, err = record.Parse(o.Record); err != nil {
		return nil, &o.Record, err
	}
	if o.Immediate != "" {
		if err = r.Format.SetImmediate(o.Immediate); err != nil {
			return nil, &o.Immediate, err
		}
	}
	place, parse := &o.Ring, record.ParseRing
	if o.Table != "" {
		place, parse = &o.Table, record.ParseTable
	}
	if r.Ring, err = parse(*place); err == nil {
		err = r.Ring.Settle(r.Format.Len)
	}
	if err != nil {
		return nil, place, err
	}
	return r, nil, nil
}

// width returns the length of a report's data.
func (r *Records) width() int {
	if r.Ring.Table {
		return record.NumberLen + r.Format.ColumnsLen + record.KeyLen
	}
	return record.NumberLen + r.Format.ColumnsLen
}

// HasHead reports whether the layout is a ring whose consumer tells how far it has come.
func (l *Layout) HasHead() bool { return l.Records != nil && l.Records.Ring.Head.Exists() }

// Routes reports whether Route changes keys.
func (l *Layout) Routes() bool { return l.Records != nil && l.Records.Ring.Table }

// Route turns the keys of a table's reports into slots, and keeps them in the data. Reports are divided
// by their keys, so all that meet in a slot then come from one queue pair, in order.
func (l *Layout) Route(r *Reports) {
	if !l.Routes() {
		return
	}
	for i, key := range r.Keys {
		le.PutUint32(r.Data[(i+1)*r.Width-record.KeyLen:], key)
		r.Keys[i] = uint32(uint64(key) % l.Slots)
	}
}

// Place makes a target of records that of one queue pair. Fit has to follow.
func (t *Target) Place(queuePair, sender int) {
	own := *t.Records
	own.Ring = own.Ring.Nth(queuePair)
	own.QueuePair, own.Sender = queuePair, sender
	t.Records = &own
}

type recordKind struct{}

func init() { define(Record, &recordKind{}) }

func (*recordKind) traits() Traits { return Traits{Name: "record", Records: true, Port: 7471} }

func (*recordKind) geometry() geometry { return geometry{} } // the Records have it

func (*recordKind) cost(t *Target, mtu roce.MTU) (frames, bytes float64) {
	tail := t.Records.Ring.Tail.Len
	return float64(mtu.Frames(t.Size)+min(1, tail)) / float64(t.Batch), float64(t.Size+tail) / float64(t.Batch)
}

// sample gives each report its number.
func (*recordKind) sample(l *Layout, data []byte, first, _ uint64) {
	if l.Width() == wordLen {
		countWords(data, first)
		return
	}
	for width := l.Width(); len(data) >= width; data = data[width:] {
		le.PutUint64(data, first)
		first++
	}
}

func (*recordKind) newWriter(t Target, q *rc.Requester) Writer {
	r := t.Records
	ring := r.Ring
	ring.Slots = t.Slots
	return &RecordWriter{
		Encoder: record.NewEncoder(r.Format, &ring, uint64(r.Sender)), Ring: ring, target: t, effect: t.Effect(),
		queue: q, recordLen: r.Format.Len, timed: r.Format.Uses(record.Now) && !r.Timeless,
	}
}

// RecordWriter is the Writer of one ring or table. It knows no head: its caller gives it no more than fits.
type RecordWriter struct {
	*record.Encoder
	Ring record.Ring
	// Produced is the number of the next record that is posted.
	Produced uint64

	target    Target
	effect    *Effect
	queue     *rc.Requester
	recordLen int
	timed     bool

	kept   Reports   // less than a batch
	aged   bool      // kept has seen an Expire
	unsent []posting // oldest first
}

// posting is some records, and the position of their first frame in the send queue.
type posting struct{ position, seq, records uint64 }

// RecordWriterOf returns w if that writes records, and else nil.
func RecordWriterOf(w Writer) *RecordWriter {
	records, _ := w.(*RecordWriter)
	return records
}

// Write implements Writer.
func (w *RecordWriter) Write(r *Reports) {
	batch := w.target.Batch
	at := 0
	if w.Kept() > 0 {
		at = min(r.Len(), batch-w.Kept())
		w.keep(r, 0, at)
		if w.Kept() == batch {
			w.Flush()
		}
	}
	whole := (r.Len() - at) / batch * batch
	w.post(r, at, whole)
	w.keep(r, at+whole, r.Len())
}

func (w *RecordWriter) keep(r *Reports, from, to int) {
	w.kept.Keys = append(w.kept.Keys, r.Keys[from:to]...)
	w.kept.Data = append(w.kept.Data, r.Data[from*r.Width:to*r.Width]...)
	w.kept.Width = r.Width
}

// Kept implements Writer.
func (w *RecordWriter) Kept() int { return w.kept.Len() }

// Expire implements Writer: a partial batch waits out one whole interval.
func (w *RecordWriter) Expire() {
	if w.aged {
		w.Flush()
	}
	w.aged = w.Kept() > 0
}

// Flush implements Writer.
func (w *RecordWriter) Flush() {
	w.post(&w.kept, 0, w.Kept())
	w.kept.Reset()
	w.aged = false
}

// post writes n reports from the index at on, as whole batches or as one that is short.
func (w *RecordWriter) post(r *Reports, at, n int) {
	if n == 0 {
		return
	}
	if w.timed {
		w.SetNow(uint64(time.Now().UnixNano()))
	}
	w.notePosting(n)
	shape := stamp.Shape{Opcode: w.effect.Opcode, Size: uint16(w.recordLen)}
	each := w.target.Batch == 1 && w.recordLen <= stamp.MaxInline && !w.Ring.Tail.Exists() &&
		!w.effect.Opcode.Is(roce.HasImmediate) // a compact work request has no room for that
	most := max(1, encodeLen/w.target.Size) * w.target.Batch
	if each {
		most = rc.MostWorkRequests(shape) &^ 7 // whole vectors
	}
	for done := 0; done < n; done += most {
		b := record.Batch{
			Seq: w.Produced, Keys: r.Keys[at+done:][:min(most, n-done)], Data: r.Data[(at+done)*r.Width:], Width: r.Width,
		}
		if each {
			w.postEach(shape, &b)
		} else {
			w.postMessages(b)
		}
	}
}

// encodeLen is the bytes of the messages that are made together.
const encodeLen = 32 << 10

// messageLen returns the records of the message that starts with record seq, when so many of n are done.
func (w *RecordWriter) messageLen(seq uint64, done, n int) int {
	count := min(n-done, w.target.Batch-done%w.target.Batch)
	if w.effect.Regionless {
		return count
	}
	return int(min(uint64(count), w.Ring.Slots-seq%w.Ring.Slots))
}

// make writes the records of a batch, stride bytes apart.
func (w *RecordWriter) make(to []byte, stride int, b *record.Batch) {
	r := w.target.Records
	w.Encode(to, stride, b)
	if r.Fill != nil {
		r.Fill(scenario.NewRecords(to, w.recordLen, stride, len(b.Keys), b.Seq, r.QueuePair))
	}
	r.Format.Seal(to, stride, len(b.Keys))
}

// postEach posts a message for each record.
func (w *RecordWriter) postEach(shape stamp.Shape, b *record.Batch) {
	requests := w.queue.Reserve(shape, len(b.Keys))
	stride := shape.RecordLen()
	w.make(requests[stamp.RecordBody:], stride, b)
	w.Produced += uint64(len(b.Keys))
	first, step := w.target.Addr+w.Ring.Offset, w.Ring.Stride
	if !w.Ring.Table {
		addressInTurn(requests, stride, first+b.Seq%w.Ring.Slots*step, step, first, first+w.Ring.Slots*step)
		return
	}
	for i, slot := range b.Keys {
		be.PutUint64(requests[i*stride:], first+uint64(slot)*step)
	}
}

// addressInTurn gives work requests the addresses from addr on, in a ring from first to end.
//
//go:noinline
func addressInTurn(requests []byte, stride int, addr, step, first, end uint64) {
	p := unsafe.Pointer(unsafe.SliceData(requests)) // each request starts with its address
	for at := 0; at < len(requests); at += stride {
		be.PutUint64((*[8]byte)(unsafe.Add(p, at))[:], addr)
		if addr += step; addr == end {
			addr = first
		}
	}
}

// postMessages posts the messages of some records, which start with a batch, each with its tail.
func (w *RecordWriter) postMessages(b record.Batch) {
	n := len(b.Keys)
	records := w.queue.Lend(n * w.recordLen)
	w.make(records, w.recordLen, &b)
	m := rc.Message{Operation: w.effect.message, HasImmediate: w.effect.Opcode.Is(roce.HasImmediate)}
	for done := 0; done < n; {
		count := w.messageLen(b.Seq, done, n)
		slot := b.Seq % w.Ring.Slots
		if w.Ring.Table {
			slot = uint64(b.Keys[0])
		}
		m.Addr, m.Length = w.target.Addr+w.Ring.At(slot), count*w.recordLen
		m.Data = records[done*w.recordLen:][:m.Length]
		if m.HasImmediate {
			m.Immediate = w.Immediate(&b, m.Data)
		}
		w.queue.Post(&m)
		done += count
		b.Seq, b.Keys, b.Data = b.Seq+uint64(count), b.Keys[count:], b.Data[count*b.Width:]
		if w.Produced = b.Seq; w.Ring.Tail.Exists() {
			w.postTail()
		}
	}
}

func (w *RecordWriter) postTail() {
	tail := &w.Ring.Tail
	var word [8]byte
	tail.Put(word[:], w.Ring.Value(tail, w.Produced))
	w.queue.Post(&rc.Message{Addr: w.target.Addr + tail.Offset, Length: tail.Len, Word: le.Uint64(word[:])})
}

// notePosting remembers where n records start, and forgets the postings that have been sent.
func (w *RecordWriter) notePosting(n int) {
	sent := w.queue.Posted() - w.queue.Unsent()
	gone := 0
	for gone+1 < len(w.unsent) && w.unsent[gone+1].position <= sent {
		gone++
	}
	if w.queue.Unsent() == 0 {
		gone = len(w.unsent)
	}
	w.unsent = append(w.unsent[:copy(w.unsent, w.unsent[gone:])], posting{w.queue.Posted(), w.Produced, uint64(n)})
}

// Abandon gives up the frames that have never been sent and the reports that are kept. The ring goes back
// to its first record that was not sent whole with its tail, as a later tail would else cover a hole.
// It returns how many reports that loses, and what Requester.Abandon does.
func (w *RecordWriter) Abandon() (reports uint64, broken bool) {
	sent := uint64(math.MaxUint64)
	if w.queue.Unsent() > 0 {
		broken = w.queue.Abandon()
		sent = w.queue.Posted()
	}
	whole := w.Produced
	for _, p := range w.unsent {
		for done := 0; done < int(p.records) && p.seq < whole; {
			count := w.messageLen(p.seq, done, int(p.records))
			p.position += uint64(w.queue.MTU().Frames(count*w.recordLen) + min(1, w.Ring.Tail.Len))
			if p.position > sent {
				whole = p.seq
			}
			p.seq += uint64(count)
			done += count
		}
	}
	reports = w.Produced - whole + uint64(w.Kept())
	w.Produced, w.unsent, w.aged = whole, w.unsent[:0], false
	w.kept.Reset()
	return reports, broken
}

// setRecords completes the target of options that have been checked.
func (t *Target) setRecords(o *scenario.Options) {
	if t.Records, _, _ = ParseRecords(o); t.Records != nil {
		t.Batch = cmp.Or(o.Batch, 1)
		t.Size = t.Batch * t.Records.Format.Len
		t.Caching.Timeout = 40 * time.Millisecond // a partial batch then leaves within half of that
	}
}
