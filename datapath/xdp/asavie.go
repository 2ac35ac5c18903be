package xdp

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	asavie "github.com/asavie/xdp"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
)

// This file drives AF_XDP through the Socket of github.com/asavie/xdp. The steering program is
// still ours, since the library's own Attach removes any other.
//
// The library has limits that our own socket does not:
//   - a queue stays bound after Close, until the process exits;
//   - a frame cannot span buffers, so the path MTU is at most 2048;
//   - frames that the kernel drops on sending are not counted;
//   - it makes a system call for every batch, and never reads the need-wakeup flag;
//   - it reads and writes ring indices without fences, which only amd64 forgives.

// asavieSocket implements hub.Queue.
type asavieSocket struct {
	socket    *asavie.Socket
	mode      datapath.Mode
	arena     hub.Arena
	published uint32
	txFrames  uint64
	wakeups   trace.Wakeups
	received  uint32
	outgoing  []asavie.Desc
	lent      []asavie.Desc
	frames    [][]byte
}

// The library takes the bind flags from a global.
var flagsMutex sync.Mutex

// openAsavie binds a socket to one queue.
func openAsavie(c socketConfig) (*asavieSocket, error) {
	if c.CopyLayout.Chained {
		return nil, fmt.Errorf("%w, which github.com/asavie/xdp cannot chain", ErrSpansBuffers)
	}
	s := new(asavieSocket)
	var layout umemLayout
	err := c.Negotiate(func(mode uint16, tried umemLayout) (err error) {
		layout = tried
		flagsMutex.Lock()
		defer flagsMutex.Unlock()
		asavie.DefaultSocketFlags = mode
		s.socket, err = asavie.NewSocket(c.Interface.Index, layout.FirstQueue+c.Queue, &asavie.SocketOptions{
			NumFrames: layout.Bytes() / layout.Chunk, FrameSize: layout.Chunk,
			FillRingNumDescs: layout.RxBuffers, RxRingNumDescs: layout.RxBuffers,
			TxRingNumDescs: hub.TxRing, CompletionRingNumDescs: hub.TxRing,
		})
		// The library registers the UMEM, maps the rings and binds in one call.
		c.Step("bind", err, trace.Text("iface", c.Interface.Name), bindFlags(mode),
			trace.Int("umem_bytes", layout.Bytes()), trace.Int("chunk", layout.Chunk),
			trace.Int("tx", hub.TxRing), trace.Int("rx", layout.RxBuffers))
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
	txBuffers := s.socket.GetFrame(asavie.Desc{Len: uint32(layout.TxBytes())})
	s.arena = hub.NewArena(txBuffers, make([]hub.Descriptor, hub.TxRing), layout.Chunk)
	for at := layout.TxBytes(); at < layout.Bytes(); at += layout.Chunk {
		s.lent = append(s.lent, asavie.Desc{Addr: uint64(at)})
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

// FD implements hub.Queue.
func (s *asavieSocket) FD() int { return s.socket.FD() }

// Mode returns the mode that the kernel granted.
func (s *asavieSocket) Mode() datapath.Mode { return s.mode }

// Close implements hub.Queue.
func (s *asavieSocket) Close() error { return s.socket.Close() }

// Reserve implements hub.Queue.
func (s *asavieSocket) Reserve(n, size int) datapath.Slots { return s.arena.Reserve(n, size) }

// Commit implements hub.Queue.
func (s *asavieSocket) Commit(n int) { s.arena.Commit(n) }

// Flush implements hub.Queue.
func (s *asavieSocket) Flush() (pending int, err error) {
	if s.arena.Pending() == 0 {
		return 0, nil
	}
	s.outgoing = s.outgoing[:0]
	for ; s.published != s.arena.Produced; s.published++ {
		s.outgoing = append(s.outgoing, asavie.Desc(s.arena.Descriptor(s.published)))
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
func (s *asavieSocket) push() error {
	before := 0
	for {
		free := s.socket.NumFreeTxSlots()
		if free == before || free == hub.TxRing {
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
func (s *asavieSocket) transmit(descs []asavie.Desc) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = withErrno(fmt.Errorf("%v", cause))
			var errno unix.Errno
			if errors.As(err, &errno) {
				err = hub.SendError(errno)
				s.wakeups.Last = errno
			}
		}
	}()
	s.wakeups.Add(trace.Hidden)
	s.socket.Transmit(descs)
	return nil
}

func (s *asavieSocket) refill() {
	if len(s.lent) > 0 {
		s.socket.Fill(s.lent)
		s.lent = nil
	}
}

// Receive implements hub.Queue.
func (s *asavieSocket) Receive() [][]byte {
	s.refill()
	s.lent = s.socket.Receive(hub.Batch)
	s.frames = s.frames[:0]
	s.received += uint32(len(s.lent))
	for _, d := range s.lent {
		s.frames = append(s.frames, s.socket.GetFrame(d))
	}
	return s.frames
}

// Rings implements hub.Queue. The library hides its indices, but tells how full
// the rings are.
func (s *asavieSocket) Rings() trace.Rings {
	return trace.Rings{
		Tx:         &s.arena,
		Producer:   s.published,
		Consumer:   s.published - uint32(hub.TxRing-s.socket.NumFreeTxSlots()),
		Completed:  s.arena.Completed,
		Wakeups:    s.wakeups,
		RxProducer: s.received + uint32(s.socket.NumReceived()),
		RxConsumer: s.received,
	}
}

// Counters implements hub.Queue.
func (s *asavieSocket) Counters() datapath.Counters {
	c := kernelCounters(s.FD())
	c.TxFrames = s.txFrames
	return c
}
