// Package capture owns the reading of packet captures: pcap in either byte order
// and precision, pcapng and ERF, compressed or not, from a file or a pipe. It takes off
// the link layer and knows nothing of RoCE.
//
// Memory does not grow with the capture, and a frame is handed on as soon as its
// last byte has arrived. The readers of gopacket are not used, because they cut
// link types to eight bits, which loses that of `tcpdump -i any`.
package capture

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/usage"
)

// MaxRecord is the length of the longest frame that a capture may hold.
const MaxRecord = 1 << 20

// ErrCut is matched by the error of a capture that ends inside a record.
var ErrCut = errors.New("the capture is cut short")

// Frame is one record of a capture.
type Frame struct {
	Number uint64    // from 1
	Time   time.Time // zero if the record has none
	// Data is all that was captured, from the link header on.
	Data []byte
	// Length is the length of Data before the snap length cut it.
	Length int
	// Cut says that the snap length cut the frame.
	Cut bool
	// EtherType follows the last tag or label. It is 0 if the frame has none to give.
	EtherType uint16
	// Network is the end of Data that follows the EtherType. Padding may trail it.
	Network []byte
	// VLANs lists the tags, outermost first, each with its priority in the top bits.
	VLANs []uint16
	// SrcMAC and DstMAC are nil where the link type does not record them.
	SrcMAC, DstMAC []byte
	// InfiniBand says that Network is a native frame, from its local route header on.
	InfiniBand bool
	// Interface tells apart the places where the capture recorded frames. The number means nothing else.
	Interface uint64
	// Tunnels names the labels that were taken off, and what Unwrap took off, outermost first.
	Tunnels []string

	link        linkType
	unknownLink bool
	restored    []byte // holds Network if Unwrap had to rewrite it
}

// Reader reads the frames of a capture in order. All its errors but io.EOF match
// usage.Err.
type Reader struct {
	in    *bufio.Reader
	next  func() error // reads a record of the format into frame
	frame Frame
	// unread is the end of what in had buffered at the last look, which found so many bytes. Most
	// records are taken from it, and cost no call of in.
	unread []byte
	looked int
	bulk   *Bulk
}

// Recognise reports whether a file that starts so is a capture. ERF takes 16 bytes to tell, and the
// others take four. It does not look into a compressed file.
func Recognise(start []byte) bool { return isPcap(start) || isPcapng(start) || isERF(start) }

func isPcapng(start []byte) bool { return len(start) >= 4 && be.Uint32(start) == sectionBlock }

// NewReader reads the capture's header.
func NewReader(in io.Reader) (*Reader, error) {
	const bufferLen = MaxRecord + 1<<16 // a whole record, with its header and options
	r := &Reader{in: bufio.NewReaderSize(in, bufferLen)}
	start, err := r.in.Peek(erfHeaderLen) // the other formats have longer headers
	if files.IsCompressed(start) {
		if in, err = files.Decompress(r.in); err != nil {
			return nil, r.explain(err)
		}
		r.in = bufio.NewReaderSize(in, bufferLen)
		start, err = r.in.Peek(erfHeaderLen)
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, r.explain(err)
	case len(start) == 0:
		return nil, usage.Errorf("not a capture: it is empty; check that the program that writes it has started")
	case !Recognise(start):
		return nil, usage.Errorf("not a capture: it starts with %+q; expected pcap, as `tcpdump -w` writes it, "+
			"pcapng or ERF, plain or packed with gzip or zstd", start[:min(4, len(start))])
	case isPcapng(start):
		r.next = (&pcapng{Reader: r}).record
	case !isPcap(start):
		r.next = r.erfRecord
	default:
		if err := r.startPcap(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Next returns the next frame, which is valid until the next call, or io.EOF.
func (r *Reader) Next() (*Frame, error) {
	if err := r.next(); err != nil {
		return nil, err
	}
	r.frame.Number++
	return &r.frame, nil
}

// peek returns the first n bytes of a record, or io.EOF if there is no other.
func (r *Reader) peek(n int) ([]byte, error) {
	if n <= len(r.unread) {
		return r.unread[:n], nil
	}
	return r.await(n)
}

func (r *Reader) await(n int) ([]byte, error) {
	r.release()
	b, err := r.in.Peek(n)
	if len(b) == 0 && errors.Is(err, io.EOF) {
		return nil, io.EOF
	}
	r.unread, _ = r.in.Peek(r.in.Buffered()) // this does not read
	r.looked = len(r.unread)
	return b, r.explain(err)
}

// release tells in what has been taken.
func (r *Reader) release() {
	_, _ = r.in.Discard(r.looked - len(r.unread)) // they are buffered
	r.unread, r.looked = nil, 0
}

// take consumes n bytes of a record that has begun, which are valid until the next read.
func (r *Reader) take(n int) (b []byte, err error) {
	if b, err = r.peek(n); err == nil {
		r.unread = r.unread[n:]
	}
	return b, err
}

func (r *Reader) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return usage.Errorf("%w: it ends inside a record, after %d whole frames; "+
			"its writer may have been killed or still be running", ErrCut, r.frame.Number)
	}
	return usage.Errorf("cannot read the capture after %d frames: %w", r.frame.Number, err)
}

func (r *Reader) damaged(format string, args ...any) error {
	return usage.Errorf("the capture is damaged after %d frames: %s; record or copy it again, in binary mode",
		r.frame.Number, fmt.Sprintf(format, args...))
}
