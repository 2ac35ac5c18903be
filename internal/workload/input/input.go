// Package input owns reading reports from what users have: CSV as people save it,
// JSON Lines, and captures of DTA reports or of any traffic, compressed or not, from a
// file or a pipe. An error in the input names the place, and matches usage.Err.
//
// The plain reader takes a row or a frame at a time, and finds all faults. Between those, a scanner takes the
// regular ones in bulk, on all cores where the input is a file (blocks.go). A file is parsed once, into a spool
// that the run reads. A pipe's reports go to the run as they come.
package input

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/record"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
)

// Spec says what the reports must be.
type Spec struct {
	// Primitive is that of the rows that name none.
	Primitive dta.Primitive
	// AnyPrimitive takes all the reports of a capture, and not only Primitive's.
	AnyPrimitive bool
	// Sizes has the lengths of the data. With 0, rows get the shortest that has held
	// every value so far, and a capture may have any.
	Sizes dta.Sizes
	Lists int
	// MaxValue, if not 0, is the highest value that a postcard may have.
	MaxValue uint32
	// KeysOnly asks for no column but the key, and for Primitive's rows alone.
	KeysOnly bool
	Columns  Columns
	// Traffic makes a report of each IP packet of a capture. Mix, if not zero, divides those among primitives.
	Traffic bool
	Mix     workload.Mix
	// Speed, if not 0, keeps the timing of the input, so many times as fast.
	Speed float64
	// TimeUnit, if not 0, is that of the numbers in a column of times.
	TimeUnit  time.Duration
	Reporters Reporters

	// fields are the columns of a record, and keyless says that it needs no key.
	fields  []record.Field
	keyless bool
}

func (s *Spec) highestValue() uint32 { return cmp.Or(s.MaxValue, math.MaxUint32) }

// checkValue refuses a postcard whose value is too high.
func (s *Spec) checkValue(r *dta.Report) error {
	if !r.Primitive.Traits().Paths {
		return nil
	}
	return option.CheckHopValue(binary.BigEndian.Uint32(r.Data), s.highestValue())
}

// Reporters is how the reporters of a capture are told apart.
type Reporters uint8

// The ways.
const (
	OneReporter Reporters = iota
	ByAddress
	ByAddressAndPort
)

// Batches takes the reports that are read. A row leaves their Copies 0. An error from it ends the reading and
// is returned.
type Batches struct {
	Batch BatchVisitor
	// Pause, if set, is called before each read that may have to wait, and each wait for a report's time.
	Pause func() error
	// Drain, if set, waits at the end of a replay for the reports that are still queued, so
	// that their delay counts.
	Drain func() error
	// Meet, if set, is called before the first report of each primitive is read, and
	// returns the length that its data must have.
	Meet func(p dta.Primitive) (width int, err error)
}

// Stats tells what an input held.
type Stats struct {
	Capture bool
	// Reports counts those that were visited, by primitive.
	Reports [dta.NumPrimitives]uint64
	// Skipped counts the rows and frames that gave no report.
	Skipped [reasons]uint64
	// CutBeforePorts counts the packets of ordinary traffic that have the ports 0 because theirs were not captured.
	CutBeforePorts uint64
	// Backwards counts the reports whose time is before that of an earlier one.
	Backwards uint64
	// Span is how long a replay should have taken, and Overrun how much longer it took.
	Span, Overrun time.Duration
	// Reporters is how many were kept apart, and MoreReporters says that there were more.
	Reporters     int
	MoreReporters bool
}

// File is an input by name; "-" is standard input.
type File struct {
	Name string
	// Regular says that it has an end, and so can be checked beforehand.
	Regular bool
	// Notice, if set, is told how the file is understood.
	Notice func(text string)

	path   string
	offset int64 // where standard input stood
}

// Find looks at a file without opening it.
func Find(path string) (*File, error) {
	f := &File{Name: path, path: path}
	info, err := os.Stat(path)
	if path == "-" {
		f.Name = "standard input"
		info, err = os.Stdin.Stat()
		f.offset, _ = os.Stdin.Seek(0, io.SeekCurrent) // this fails on a pipe, which has no offset
	}
	if err != nil {
		return nil, usage.Errorf("cannot read the input: %w", err)
	}
	if info.IsDir() {
		return nil, usage.Errorf("the input %s is a directory; name a file in it", f.Name)
	}
	f.Regular = info.Mode().IsRegular()
	return f, nil
}

// parse visits up to most reports, in batches. Those before a fault are visited too. It calls v's Pause and Meet.
func (f *File) parse(ctx context.Context, spec Spec, most uint64, v Batches, visit func(*batch) error) (Stats, error) {
	var refused error
	out := &batcher{left: most, visit: func(b *batch) error {
		refused = cmp.Or(refused, visit(b))
		return refused
	}}
	pause := func() error {
		if err := out.flush(); err != nil || v.Pause == nil {
			return err
		}
		return v.Pause()
	}
	s := f.open(ctx, pause)
	r := f.newReading(spec)
	r.blocks = s.blocks
	if v.Meet != nil {
		r.widthOf = func(p dta.Primitive) (width int, _ error) {
			if s.stopped = pause(); s.stopped == nil {
				width, s.stopped = v.Meet(p)
			}
			return width, s.stopped
		}
	}
	err := r.readInto(s, out)
	if out.left == 0 { // what follows the count is no fault
		s.stopped = nil
		err = nil
	}
	return r.stats, s.close(refused, err)
}

// placeError is a fault at a place in the input.
type placeError struct{ place, cause string }

func (e *placeError) Error() string { return e.place + ": " + e.cause }

// reading is one pass through an input.
type reading struct {
	spec  Spec
	stats Stats
	// visit's argument is valid until it returns.
	visit func(*dta.Report) error
	// key is that of the row that is being visited.
	key Key
	// direct, if set, is the batcher that visit adds to.
	direct *batcher
	// blocks, if set, is where the parser's bytes come from, as they are.
	blocks *blocks
	// widthOf, if set, is Batches.Meet.
	widthOf func(p dta.Primitive) (int, error)
	met     [dta.NumPrimitives]bool
	// first and latest are times of the input, if it has had any.
	first, latest time.Time
	hasTimes      bool
	// notice, if set, takes the rest of a sentence that starts with the file's name.
	notice func(text string)
}

func (f *File) newReading(spec Spec) *reading {
	r := &reading{spec: spec}
	if f.Notice != nil {
		r.notice = func(text string) { f.Notice(f.Name + " " + text) }
	}
	return r
}

func (r *reading) tell(text string) {
	if r.notice != nil && text != "" {
		r.notice(text)
	}
}

// meet is told the primitive of the next report.
func (r *reading) meet(p dta.Primitive) error {
	if r.met[p] || r.widthOf == nil {
		return nil
	}
	r.met[p] = true
	width, err := r.widthOf(p)
	r.spec.Sizes.Set(p, width)
	return err
}

// readInto is read for a batcher, and much faster on regular lines.
func (r *reading) readInto(from io.Reader, out *batcher) error {
	visit := out.visit
	out.visit = func(b *batch) error {
		r.stats.Reports[b.primitive] += uint64(b.Len())
		return visit(b)
	}
	if r.spec.Speed > 0 {
		out.due = &r.stats.Span
	}
	r.direct = out
	r.visit = out.add
	err := r.read(from)
	return cmp.Or(out.flush(), err)
}

// read tells the format from the first bytes, and visits each report.
func (r *reading) read(from io.Reader) error {
	in := bufio.NewReaderSize(from, MaxLine)
	start, err := peek(in)
	if files.IsCompressed(start) {
		r.blocks = nil
		if from, err = files.Decompress(in); err != nil {
			return err
		}
		in = bufio.NewReaderSize(from, MaxLine)
		start, err = peek(in)
	}
	arrived, _ := in.Peek(in.Buffered())
	isCapture := capture.Recognise(arrived)
	switch {
	case err != nil:
	case isCapture && r.spec.Primitive.Traits().Records && !r.spec.Traffic:
		err = fmt.Errorf("it is a capture, and records come from a table; %v takes the keys of its flows",
			option.Traffic)
	case isCapture && r.spec.Columns.Named():
		err = fmt.Errorf("it is a capture, which has no columns; drop %v, %v and %v",
			option.KeyColumns, option.ValueColumn, option.TimeColumn)
	case isCapture || r.spec.Traffic:
		r.stats.Capture = true
		err = readCapture(in, r)
	case bytes.Equal(start, []byte("PK\x03\x04")), bytes.Equal(start, []byte("\xd0\xcf\x11\xe0")):
		err = errors.New("it is a workbook or an archive; save the sheet as CSV")
	case len(start) > 0 && start[0] >= 0xfe: // the byte-order mark of UTF-16
		r.blocks = nil
		err = readText(files.Text(in), r)
	default: // the decoder would slow the reading down, and hold back a pipe's first line of two bytes
		err = readText(in, r)
	}
	return err
}

const sniffLen = 4

// peek returns the first bytes. It does not wait for more after a short line.
func peek(in *bufio.Reader) (start []byte, err error) {
	for n := 1; n <= sniffLen && err == nil; n++ {
		start, err = in.Peek(n)
		if len(start) > 1 && start[len(start)-1] == '\n' && start[0] >= '0' && start[0] <= '9' {
			break
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return start, err
}

func unknownList(list uint32, lists int) error {
	if list >= dta.MaxLists {
		return fmt.Errorf("list %d is unknown: lists are numbered from 0 to %d at most", list, dta.MaxLists-1)
	}
	return fmt.Errorf("list %d is unknown: they count from 0, and %v is %d; "+
		"give %v %d if the collector has that many", list, option.Lists, lists, option.Lists, list+1)
}
