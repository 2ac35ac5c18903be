package connect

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
	d := r.group.dialer
	overTCP := errors.ErrUnsupported
	if d.Options.Link.Network == nil && d.Options.Link.Datapath == nil {
		dialer := net.Dialer{Timeout: d.Timeout() / 4}
		var conn net.Conn
		conn, overTCP = dialer.DialContext(ctx, "tcp",
			netip.AddrPortFrom(r.flow.Dst, r.group.request.FirstPort()).String())
		if overTCP == nil {
			c := &tcpControl{Channel: perftest.TCP(conn, d.Timeout()), conn: conn}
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
	r.group.extra = append(r.group.extra, qp)
	return &sendControl{ctx: ctx, dialer: d, qp: qp}, nil
}

type tcpControl struct {
	perftest.Channel
	conn   net.Conn
	forget func() bool
}

func (c *tcpControl) detach() { c.forget() }
func (c *tcpControl) close()  { _ = c.conn.Close() } // every message has had its answer, or none will

// sendControl carries the messages as SENDs. Its queue pair ends with the group.
type sendControl struct {
	ctx    context.Context
	dialer *Dialer
	qp     *QueuePair
}

func (c *sendControl) detach()     { c.ctx = context.Background() }
func (*sendControl) close()        {}
func (*sendControl) Buffered() int { return 0 }

func (c *sendControl) Send(message []byte) error {
	c.qp.Worker.Call(func(clock.Time) {
		c.qp.Conn.Requester.Post(&rc.Message{Operation: rc.Send, Length: len(message), Data: message})
	})
	return nil
}

func (c *sendControl) Receive(int) ([]byte, error) {
	message, err := c.qp.receive(c.ctx, c.dialer.Now().Add(c.dialer.Timeout()))
	if message == nil && err == nil {
		err = os.ErrDeadlineExceeded
	}
	return message, err
}
