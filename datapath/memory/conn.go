package memory

import (
	"fmt"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
)

// OpenConn opens a link with one port, which receives on the addresses and carries its frames over
// conn: one Write for each frame, and one frame from each Read. A Unix socket of the type "unixpacket" or
// "unixgram" does that, as does a TAP device.
//
// Flush waits for each Write. After a failed Read, Status matches datapath.ErrLinkGone. Closing the link
// closes conn, which has to end a Read that is waiting.
func OpenConn(conn io.ReadWriteCloser, addresses ...netip.Addr) (datapath.Link, error) {
	addresses, err := hub.PlainAddresses(addresses)
	if err != nil {
		return nil, err
	}
	var failure atomic.Pointer[error]
	failure.Store(new(error))
	var reading sync.WaitGroup
	h, err := hub.New(hub.Config{
		Info:      datapath.Info{Backend: "conn", Mode: datapath.ModeMemory},
		Addresses: addresses,
		Queues:    []hub.Queue{&connQueue{newNullQueue(), conn}},
		Status:    func() error { return *failure.Load() },
		Closers: []func() error{func() error {
			defer reading.Wait()
			return conn.Close()
		}},
	})
	if err != nil {
		return nil, err
	}
	reading.Go(func() {
		buffer := make([]byte, hub.LargestFrame)
		for {
			n, err := conn.Read(buffer)
			if err != nil {
				gone := fmt.Errorf("%w: %w", datapath.ErrLinkGone, err)
				failure.Store(&gone)
				return
			}
			h.Deliver([][]byte{buffer[:n]}, 0)
		}
	})
	return h, nil
}

// connQueue writes its frames to a connection.
type connQueue struct {
	*nullQueue
	conn io.Writer
}

func (q *connQueue) Flush() (pending int, err error) {
	for ; q.Pending() > 0; q.Completed++ {
		if _, err := q.conn.Write(q.Buffer(q.Completed)); err != nil {
			return q.Pending(), err
		}
		q.sent++
	}
	return 0, nil
}
