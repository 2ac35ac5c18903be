package input

import (
	"io"
	"runtime"
	"sync"

	"github.com/rocegen/rocegen/internal/capture"
)

// blockLen keeps a block in its core's cache from the read to the scan.
const blockLen = 256 << 10

// scanner reads regular rows or packets in bulk. Any number of goroutines may use one.
type scanner interface {
	// scan adds the regular records that b starts with, and returns their length.
	scan(b []byte, to *scanned) (used int)
	// guess returns the first place after the start of b where a record may begin, or else the length of b.
	guess(b []byte) int
}

// scanned is the columns that a scanner fills, and the memory that it works in.
type scanned struct {
	keys []uint32
	// values has width bytes for each, to which a report adds zeros in front.
	values []byte
	width  int
	hops   []uint8
	times  []int64 // in nanoseconds since 1970

	row   row
	frame capture.Frame
}

func (s *scanned) reset() {
	s.keys, s.values, s.hops, s.times = s.keys[:0], s.values[:0], s.hops[:0], s.times[:0]
}

// run is some consecutive records that were scanned.
type run struct {
	*scanned
	first, count int // in the columns
	start, end   int // in the block
}

// block is a part of a file, and the runs that a scanner found in it.
type block struct {
	offset  int64
	bytes   []byte
	err     error // io.EOF in the last
	scanner scanner
	columns scanned
	runs    []run
	filled  chan struct{}
}

// blocks reads a regular file ahead, and scans it on all cores.
//
// A block is scanned from a guess of where its first record begins. The plain reader still goes through the
// file in order: it reads what lies between the runs, and takes a run only if it arrives at the very start of
// that between two records. So a wrong guess costs only time, and each fault is found by the plain reader.
type blocks struct {
	file   io.ReaderAt
	offset int64 // of the next block to ask for
	// length is that of the next block, which is below the longest where records are short.
	length, longest int
	scanner         scanner
	// ahead has the blocks that were asked for, in order, and unfilled those that nobody has begun with.
	ahead, unfilled chan *block
	helpers         sync.WaitGroup

	present *block
	at      int   // in present
	runs    []run // of present, from at on
}

func newBlocks(file io.ReaderAt, offset int64, length int) *blocks {
	const mostCores, blocksPerCore = 8, 3
	cores := min(runtime.GOMAXPROCS(0), mostCores)
	s := &blocks{
		file: file, offset: offset, length: length, longest: length, present: new(block),
		ahead: make(chan *block, cores*blocksPerCore), unfilled: make(chan *block, cores*blocksPerCore),
	}
	for range cores - 1 {
		s.helpers.Go(func() {
			for b := range s.unfilled {
				b.fill(file)
			}
		})
	}
	return s
}

func (s *blocks) close() {
	close(s.unfilled)
	s.helpers.Wait()
}

func (b *block) fill(file io.ReaderAt) {
	var n int
	n, b.err = file.ReadAt(b.bytes, b.offset)
	b.bytes, b.runs = b.bytes[:n], b.runs[:0]
	b.columns.reset()
	const mostRuns = 4096
	for at := 0; b.scanner != nil && at < n && len(b.runs) < mostRuns; {
		at += b.scanner.guess(b.bytes[at:])
		first := len(b.columns.keys)
		if used := b.scanner.scan(b.bytes[at:], &b.columns); used > 0 {
			b.runs = append(b.runs, run{&b.columns, first, len(b.columns.keys) - first, at, at + used})
			at += used
		}
	}
	b.filled <- struct{}{}
}

// ask has a block filled with the next part of the file.
func (s *blocks) ask(b *block) {
	if b.bytes == nil {
		b.bytes, b.filled = make([]byte, s.longest), make(chan struct{}, 1)
	}
	b.offset, b.bytes, b.scanner = s.offset, b.bytes[:s.length], s.scanner
	s.offset += int64(s.length)
	s.ahead <- b
	s.unfilled <- b
}

// advance goes to the next block, and fills others while it waits. Each time it reads further ahead, so a
// short file takes few blocks.
func (s *blocks) advance() {
	if s.ask(s.present); s.present.offset > 0 && len(s.ahead) < cap(s.ahead) {
		s.ask(new(block))
	}
	next := <-s.ahead
	for waits := true; waits; {
		others := s.unfilled
		if len(next.filled) > 0 {
			others = nil
		}
		select {
		case <-next.filled:
			waits = false
		case b := <-others:
			b.fill(s.file)
		}
	}
	s.present, s.at, s.runs = next, 0, next.runs
	const mostRecords = 8192 // this bounds the columns
	s.length = min(s.longest, len(next.bytes)*mostRecords/max(1, len(next.columns.keys)))
}

// Read stops at the start of each run. To read on from there is to do without the run.
func (s *blocks) Read(b []byte) (int, error) {
	for s.at == len(s.present.bytes) {
		if s.present.err != nil {
			return 0, s.present.err
		}
		s.advance()
	}
	if len(s.runs) > 0 && s.runs[0].start == s.at {
		s.runs = s.runs[1:]
	}
	rest := s.present.bytes
	if len(s.runs) > 0 {
		rest = rest[:s.runs[0].start]
	}
	n := copy(b, rest[s.at:])
	s.at += n
	return n, nil
}

// take passes over the run that starts where the reading stands, if that scanner has found one. It scans the
// blocks that are asked for from now on. The caller stands between two records, and has buffered so many bytes.
func (s *blocks) take(by scanner, buffered int) (r run) {
	if s == nil {
		return r
	}
	s.scanner = by
	if buffered == 0 && len(s.runs) > 0 && s.runs[0].start == s.at && s.present.scanner == by {
		r, s.runs = s.runs[0], s.runs[1:]
		s.at = r.end
	}
	return r
}
