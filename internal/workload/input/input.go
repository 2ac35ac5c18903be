// Package input owns reading reports from what users have: CSV as people save it,
// JSON Lines, and captures of DTA reports, gzipped or not, from a file or a pipe.
// Memory does not grow with the input. An error in it names the place, and matches
// usage.Err.
package input

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rocegen/rocegen/internal/decode/capture"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/usage"
)

// Spec says what the reports must be.
type Spec struct {
	Primitive dta.Primitive
	// AnyPrimitive takes all the reports of a capture, and not only Primitive's.
	AnyPrimitive bool
	// Sizes has the lengths of the data. With 0, rows get the shortest that has held
	// every value so far, and a capture may have any.
	Sizes dta.Sizes
	Lists int
	// KeysOnly asks for no column but the key.
	KeysOnly bool
}

// Visitor takes what is read. An error from it ends the reading and is returned.
type Visitor struct {
	// Report's argument is valid until it returns. A row leaves Copies 0.
	Report func(r *dta.Report) error
	// Pause, if set, is called before each read that may have to wait.
	Pause func() error
}

// Batches is a Visitor that takes many reports at once.
type Batches struct {
	Batch BatchVisitor
	Pause func() error
}

// Stats tells what an input held.
type Stats struct {
	Capture bool
	// Reports counts those that were visited, by primitive.
	Reports [dta.Write]uint64
	// Others are a capture's reports of other primitives, and Malformed its
	// datagrams to the report port that are no reports.
	Others, Malformed uint64
}

// File is an input by name; "-" is standard input.
type File struct {
	Name string
	// Regular says that it can be read more than once, and so checked beforehand.
	Regular bool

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
		return nil, usage.Errorf("the input %s is a folder; name a file in it", f.Name)
	}
	f.Regular = info.Mode().IsRegular()
	return f, nil
}

// Read visits the file's reports from its start, until it or ctx ends.
func (f *File) Read(ctx context.Context, spec Spec, v Visitor) (Stats, error) {
	var refused error
	s := f.open(ctx, v.Pause)
	stats, err := Parse(s, spec, func(r *dta.Report) error {
		refused = v.Report(r)
		return refused
	})
	return stats, s.close(refused, err)
}

// readBatches is Read for up to most reports, in batches. Those before a fault are visited too.
func (f *File) readBatches(ctx context.Context, spec Spec, most uint64, v Batches) (Stats, error) {
	var refused error
	out := &batcher{left: most, visit: func(p dta.Primitive, batch *dta.Reports) error {
		refused = v.Batch(p, batch)
		return refused
	}}
	s := f.open(ctx, func() error {
		if err := out.flush(); err != nil || v.Pause == nil {
			return err
		}
		return v.Pause()
	})
	stats, err := parseBatches(s, spec, out)
	if out.left == 0 { // what follows the count is no fault
		s.stopped = nil
		err = nil
	}
	return stats, s.close(refused, err)
}

// placeError is a fault at a place in the input.
type placeError struct{ place, cause string }

func (e *placeError) Error() string { return e.place + ": " + e.cause }

// Parse tells the format from the first bytes, and visits each report.
func Parse(from io.Reader, spec Spec, visit func(*dta.Report) error) (stats Stats, err error) {
	err = readAny(from, &spec, &stats, nil, func(r *dta.Report) error {
		stats.Reports[r.Primitive]++
		return visit(r)
	})
	return stats, err
}

// parseBatches is Parse into a batcher, and much faster on regular lines.
func parseBatches(from io.Reader, spec Spec, out *batcher) (stats Stats, err error) {
	visit := out.visit
	out.visit = func(p dta.Primitive, batch *dta.Reports) error {
		stats.Reports[p] += uint64(batch.Len())
		return visit(p, batch)
	}
	err = readAny(from, &spec, &stats, out, out.add)
	err = cmp.Or(out.flush(), err)
	return stats, err
}

func readAny(from io.Reader, spec *Spec, stats *Stats, direct *batcher, visit func(*dta.Report) error) error {
	in := bufio.NewReaderSize(from, MaxLine)
	start, err := peek(in)
	if bytes.HasPrefix(start, []byte{0x1f, 0x8b}) {
		if from, err = gzip.NewReader(in); err != nil {
			return fmt.Errorf("unpack it with gzip: %w", err)
		}
		in = bufio.NewReaderSize(from, MaxLine)
		start, err = peek(in)
	}
	switch {
	case err != nil:
	case len(start) == sniffLen && capture.Recognise(start):
		stats.Capture = true
		err = readCapture(in, spec, stats, visit)
	case bytes.Equal(start, []byte("PK\x03\x04")), bytes.Equal(start, []byte("\xd0\xcf\x11\xe0")):
		err = errors.New("it is a workbook or an archive; save the sheet as CSV")
	default:
		err = readText(decode(in, start), spec, visit, direct)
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
	return fmt.Errorf("list %d is unknown: they count from 0, and Options.Lists is %d; "+
		"give Options.Lists %d if the collector has that many", list, lists, list+1)
}
