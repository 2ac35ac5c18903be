package trace

import (
	"context"
	"io"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"

	"github.com/rocegen/rocegen/datapath"
)

// PcapHeaderLen is the length of a recording with no frame.
const PcapHeaderLen = 24

// Pcap records the frames of any number of ports in one pcap stream.
type Pcap struct {
	spool   *Spool
	encoder *pcapgo.Writer // writes to the spool's block
	counted time.Time      // of the last frame, after CountTime
}

// NewPcap starts a recording. Once ctx ends, a slow reader holds up nothing.
func NewPcap(ctx context.Context, out io.Writer) *Pcap {
	const snapLen = 1 << 16
	p := &Pcap{spool: NewSpool(ctx, out, "frames")}
	p.spool.mutex.Lock()
	defer p.spool.mutex.Unlock()
	p.encoder = pcapgo.NewWriterNanos(&p.spool.block)
	_ = p.encoder.WriteFileHeader(snapLen, layers.LinkTypeEthernet) // writing to a buffer cannot fail
	return p
}

// CountTime has each frame stamped a microsecond after the one before, from the start of 1970, so that
// the same frames give the same file. Call it before the first frame.
func (p *Pcap) CountTime() { p.counted = time.Unix(0, 0) }

func (p *Pcap) add(n int, frame func(i int) []byte) {
	if n == 0 {
		return
	}
	p.spool.mutex.Lock()
	defer p.spool.mutex.Unlock()
	now := time.Now()
	for i := range n {
		if !p.counted.IsZero() {
			p.counted = p.counted.Add(time.Microsecond)
			now = p.counted
		}
		b := frame(i)
		info := gopacket.CaptureInfo{Timestamp: now, CaptureLength: len(b), Length: len(b)}
		_ = p.encoder.WritePacket(info, b)
	}
	p.spool.added(n)
}

// Close writes out what is left, for as long as the reader keeps reading. The
// ports must be out of use.
func (p *Pcap) Close() error { return p.spool.Close() }

// Wrap returns a port that records what is committed to port and received from it.
func (p *Pcap) Wrap(port datapath.Port) datapath.Port { return &recorded{Port: port, pcap: p} }

type recorded struct {
	datapath.Port
	pcap  *Pcap
	slots datapath.Slots
	size  int
}

func (r *recorded) Reserve(n, size int) datapath.Slots {
	r.slots = r.Port.Reserve(n, size)
	r.size = size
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
