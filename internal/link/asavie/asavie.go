// Package asavie owns the backend that drives AF_XDP through the Socket of
// github.com/asavie/xdp. Package steer attaches the program, since the library's
// own Attach removes any other.
//
// The library has limits that package xsk does not:
//   - a queue stays bound after Close, until the process exits;
//   - a frame cannot span buffers, so the path MTU is at most 2048;
//   - frames that the kernel drops on sending are not counted;
//   - it makes a system call for every batch, and never reads the need-wakeup flag;
//   - it reads and writes ring indices without fences, which only amd64 forgives.
package asavie

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/asavie/xdp"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/link/trace"
	"github.com/rocegen/rocegen/internal/link/xsk"
)

// Socket implements link.Queue.
type Socket struct {
	socket    *xdp.Socket
	mode      datapath.Mode
	arena     link.Arena
	published uint32
	txFrames  uint64
	wakeups   trace.Wakeups
	received  uint32
	outgoing  []xdp.Desc
	lent      []xdp.Desc
	frames    [][]byte
}

// The library takes the bind flags from a global.
var flagsMutex sync.Mutex

// Open binds a socket to one queue.
func Open(c xsk.Config) (*Socket, error) {
	if c.CopyLayout.Chained {
		return nil, fmt.Errorf("Link.Backend asavie cannot carry frames of over %d bytes, which span buffers; "+
			"use Link.MTU 2048 or Link.Backend xdp", xsk.PageChunk-xsk.Headroom)
	}
	s := new(Socket)
	var layout xsk.Layout
	err := c.Negotiate(func(mode uint16, tried xsk.Layout) (err error) {
		layout = tried
		flagsMutex.Lock()
		defer flagsMutex.Unlock()
		xdp.DefaultSocketFlags = mode
		s.socket, err = xdp.NewSocket(c.Interface.Index, layout.FirstQueue+c.Queue, &xdp.SocketOptions{
			NumFrames: layout.Bytes() / layout.Chunk, FrameSize: layout.Chunk,
			FillRingNumDescs: layout.RxBuffers, RxRingNumDescs: layout.RxBuffers,
			TxRingNumDescs: link.TxRing, CompletionRingNumDescs: link.TxRing,
		})
		// The library registers the UMEM, maps the rings and binds in one call.
		c.Step("bind", err, trace.Text("iface", c.Interface.Name), xsk.BindFlags(mode),
			trace.Int("umem_bytes", layout.Bytes()), trace.Int("chunk", layout.Chunk),
			trace.Int("tx", link.TxRing), trace.Int("rx", layout.RxBuffers))
		if err != nil {
			return withErrno(err)
		}
		s.mode, err = c.Tune(s.socket.FD())
		if err != nil {
			return errors.Join(err, s.socket.Close())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	txBuffers := s.socket.GetFrame(xdp.Desc{Len: uint32(layout.TxBytes())})
	s.arena = link.NewArena(txBuffers, make([]link.Descriptor, link.TxRing), layout.Chunk)
	for at := layout.TxBytes(); at < layout.Bytes(); at += layout.Chunk {
		s.lent = append(s.lent, xdp.Desc{Addr: uint64(at)})
	}
	s.refill()
	return s, nil
}

// withErrno recovers the errno that the library flattens into its messages.
func withErrno(err error) error {
	for errno := unix.Errno(1); errno <= unix.EHWPOISON; errno++ {
		for _, suffix := range []string{": " + errno.Error(), fmt.Sprintf("errno=%d", errno)} {
			if text, ok := strings.CutSuffix(err.Error(), suffix); ok {
				return fmt.Errorf("%s: %w", text, errno)
			}
		}
	}
	return err
}

// FD implements link.Queue.
func (s *Socket) FD() int { return s.socket.FD() }

// Mode returns the mode that the kernel granted.
func (s *Socket) Mode() datapath.Mode { return s.mode }

// Close implements link.Queue.
func (s *Socket) Close() error { return s.socket.Close() }

// Reserve implements link.Queue.
func (s *Socket) Reserve(n, size int) datapath.Slots { return s.arena.Reserve(n, size) }

// Commit implements link.Queue.
func (s *Socket) Commit(n int) { s.arena.Commit(n) }

// Flush implements link.Queue.
func (s *Socket) Flush() (pending int, err error) {
	if s.arena.Pending() == 0 {
		return 0, nil
	}
	s.outgoing = s.outgoing[:0]
	for ; s.published != s.arena.Produced; s.published++ {
		s.outgoing = append(s.outgoing, xdp.Desc(s.arena.Descriptor(s.published)))
	}
	err = s.transmit(s.outgoing) // they fit: the arena's ring is as long as the library's
	if err == nil && s.mode == datapath.ModeCopy {
		err = s.push()
	}
	done := s.socket.NumCompleted()
	s.socket.Complete(done)
	s.arena.Completed += uint32(done)
	s.txFrames += uint64(done)
	return s.arena.Pending(), err
}

// push sends in copy mode, where each system call takes only so many frames. It ends
// when the ring is empty or a call took none.
func (s *Socket) push() error {
	before := 0
	for {
		free := s.socket.NumFreeTxSlots()
		if free == before || free == link.TxRing {
			return nil
		}
		before = free
		if err := s.transmit(nil); err != nil {
			return err
		}
	}
}

// transmit turns the library's panic on a failed send into an error. The
// descriptors are in the ring by then.
func (s *Socket) transmit(descs []xdp.Desc) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = withErrno(fmt.Errorf("%v", cause))
			var errno unix.Errno
			if errors.As(err, &errno) {
				err = xsk.ExplainSend(errno)
				s.wakeups.Last = errno
			}
		}
	}()
	s.wakeups.Add(trace.Hidden)
	s.socket.Transmit(descs)
	return nil
}

func (s *Socket) refill() {
	if len(s.lent) > 0 {
		s.socket.Fill(s.lent)
		s.lent = nil
	}
}

// Receive implements link.Queue.
func (s *Socket) Receive() [][]byte {
	s.refill()
	s.lent = s.socket.Receive(link.Batch)
	s.frames = s.frames[:0]
	s.received += uint32(len(s.lent))
	for _, d := range s.lent {
		s.frames = append(s.frames, s.socket.GetFrame(d))
	}
	return s.frames
}

// Rings implements trace.Queue. The library hides its indices, but tells how full
// the rings are.
func (s *Socket) Rings() trace.Rings {
	return trace.Rings{
		Arena:      &s.arena,
		Producer:   s.published,
		Consumer:   s.published - uint32(link.TxRing-s.socket.NumFreeTxSlots()),
		Completed:  s.arena.Completed,
		Wakeups:    s.wakeups,
		RxProducer: s.received + uint32(s.socket.NumReceived()),
		RxConsumer: s.received,
	}
}

// Counters implements link.Queue.
func (s *Socket) Counters() datapath.Counters {
	c := xsk.KernelCounters(s.FD())
	c.TxFrames = s.txFrames
	return c
}
