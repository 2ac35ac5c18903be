// Package record owns the recording of what passes a Port.
package record

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"

	"github.com/rocegen/rocegen/datapath"
)

const (
	blockLen = 256 << 10
	blocks   = 32
	// stalledAfter is how long a reader may hold up the traffic, once. After that
	// frames are left out of the recording until it reads again.
	stalledAfter = time.Second
	flushEvery   = 100 * time.Millisecond
)

// ErrIncomplete is matched by the error of a recording that lacks frames.
var ErrIncomplete = errors.New("the recording is incomplete")

// Pcap records the frames of any number of ports in one pcap stream. A goroutine
// of its own does the writing.
type Pcap struct {
	ctx     context.Context
	out     io.Writer
	queue   chan block
	written chan error

	mutex   sync.Mutex
	block   block
	encoder *pcapgo.Writer
	stalled bool
	missed  int
}

type block struct {
	*bytes.Buffer
	frames int
}

// NewPcap starts a recording. Once ctx ends, a slow reader holds up nothing.
func NewPcap(ctx context.Context, out io.Writer) *Pcap {
	const snapLen = 1 << 16
	p := &Pcap{ctx: ctx, out: out, queue: make(chan block, blocks), written: make(chan error, 1), block: block{Buffer: new(bytes.Buffer)}}
	p.encoder = pcapgo.NewWriterNanos(&p.block)
	_ = p.encoder.WriteFileHeader(snapLen, layers.LinkTypeEthernet) // writing to a buffer cannot fail
	go p.write()
	return p
}

func (p *Pcap) write() {
	var err error
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for {
		select {
		case b, open := <-p.queue:
			if !open {
				p.written <- err
				return
			}
			if err == nil {
				_, err = b.WriteTo(p.out)
			}
		case <-ticker.C: // a live reader should not have to wait for a full block
			if p.mutex.TryLock() {
				if len(p.queue) == 0 && p.block.Len() > 0 {
					p.handOver()
				}
				p.mutex.Unlock()
			}
		}
	}
}

// handOver queues the block, or drops it if the reader has stalled.
func (p *Pcap) handOver() {
	b := p.block
	p.block = block{Buffer: bytes.NewBuffer(make([]byte, 0, b.Len()+b.Len()/16))}
	select {
	case p.queue <- b:
		p.stalled = false
		return
	default:
	}
	if !p.stalled {
		select {
		case p.queue <- b:
			return
		case <-p.ctx.Done():
		case <-time.After(stalledAfter):
		}
	}
	p.stalled, p.missed = true, p.missed+b.frames
}

func (p *Pcap) add(n int, frame func(i int) []byte) {
	if n == 0 {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	now := time.Now()
	for i := range n {
		b := frame(i)
		_ = p.encoder.WritePacket(gopacket.CaptureInfo{Timestamp: now, CaptureLength: len(b), Length: len(b)}, b)
	}
	if p.block.frames += n; p.block.Len() >= blockLen {
		p.handOver()
	}
}

// Close writes out what is left, for as long as the reader keeps reading. The
// ports must be out of use.
func (p *Pcap) Close() error {
	p.mutex.Lock()
	p.handOver()
	close(p.queue)
	p.mutex.Unlock()
	for waiting := blocks + 1; len(p.queue) < waiting; {
		waiting = len(p.queue)
		select {
		case err := <-p.written:
			if err != nil {
				return fmt.Errorf("%w: %w", ErrIncomplete, err)
			}
			if p.missed > 0 {
				return fmt.Errorf("%w: its reader stalled, and %d frames were left out", ErrIncomplete, p.missed)
			}
			return nil
		case <-time.After(stalledAfter):
		}
	}
	return fmt.Errorf("%w: its reader stalled, and the last frames were left out", ErrIncomplete)
}

// Wrap returns a port that records what is committed to port and received from it.
func (p *Pcap) Wrap(port datapath.Port) datapath.Port { return &recorded{Port: port, pcap: p} }

type recorded struct {
	datapath.Port
	pcap  *Pcap
	slots datapath.Slots
	size  int
}

func (r *recorded) Reserve(n, size int) datapath.Slots {
	r.slots, r.size = r.Port.Reserve(n, size), size
	return r.slots
}

func (r *recorded) Commit(n int) {
	r.pcap.add(n, func(i int) []byte { return r.slots.At(i)[:r.size] })
	r.Port.Commit(n)
}

func (r *recorded) Receive() [][]byte {
	frames := r.Port.Receive()
	r.pcap.add(len(frames), func(i int) []byte { return frames[i] })
	return frames
}
