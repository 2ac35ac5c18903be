package sender

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/perftest"
	"github.com/rocegen/rocegen/internal/rc"
)

// control is the connection on which a perftest server is told of the others. The
// context that made it can interrupt it until it is detached.
type control interface {
	perftest.Channel
	detach()
	close()
}

// reach finds out whether the server was started with -R. Then it has no TCP port, and
// its host says so at once.
func (r *perftestRun) reach(ctx context.Context) (control, error) {
	s := r.stream.sender
	overTCP := errors.ErrUnsupported
	if s.options.Link.Network == nil && s.options.Link.Datapath == nil {
		dialer := net.Dialer{Timeout: s.timeout() / 4}
		var conn net.Conn
		conn, overTCP = dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(r.flow.Dst, r.stream.options.Port).String())
		if overTCP == nil {
			c := &tcpControl{Channel: perftest.TCP(conn, s.timeout()), conn: conn}
			c.forget = context.AfterFunc(ctx, c.close)
			return c, nil
		}
	}
	h := r.handshake(0)
	h.params.LocalQPN = 0
	h.params.Transport.Transport = rc.Reliable
	qp, err := h.run(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w (and without -R: %v)", err, overTCP.Error())
	}
	r.client.Test.OverCM = true
	r.stream.extra = append(r.stream.extra, qp)
	return &sendControl{ctx: ctx, sender: s, qp: qp}, nil
}

type tcpControl struct {
	perftest.Channel
	conn   net.Conn
	forget func() bool
}

func (c *tcpControl) detach() { c.forget() }
func (c *tcpControl) close()  { _ = c.conn.Close() } // every message has had its answer, or none will

// sendControl carries the messages as SENDs. Its queue pair ends with the stream.
type sendControl struct {
	ctx    context.Context
	sender *Sender
	qp     *queuePair
}

func (c *sendControl) detach() { c.ctx = context.Background() }
func (*sendControl) close()    {}

func (c *sendControl) Send(message []byte) error {
	c.qp.worker.Call(func(clock.Time) {
		c.qp.conn.Requester.Post(&rc.Message{Operation: rc.Send, Length: len(message), Data: message})
	})
	return nil
}

func (c *sendControl) Receive(int) ([]byte, error) {
	message, err := c.sender.receive(c.ctx, c.qp, c.sender.Now().Add(c.sender.timeout()))
	if message == nil && err == nil {
		err = os.ErrDeadlineExceeded
	}
	return message, err
}
