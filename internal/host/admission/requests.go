package admission

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/packet"
	"github.com/rocegen/rocegen/internal/host/nic"
)

const (
	// A request waits for its other half for one to two of these.
	waitFor = time.Second
	// mostWaiting ends that time early, so that a flood takes bounded memory.
	mostWaiting = 8192
)

// Requests has the firewall judge connect requests. Each comes twice, in either order: as a
// frame from the link, which has the headers that an answer needs, and, if the firewall lets
// it through, as a datagram on UDP port 4791. A frame is admitted when its datagram has come.
type Requests struct {
	sockets []io.Closer
	stop    context.CancelFunc
	running sync.WaitGroup
	// refusal is told the source of the first request that the firewall did not let through.
	refusal func(netip.Addr)

	mutex         sync.Mutex
	recent, older map[request]*halves
	refused       uint64
}

type request struct {
	from    netip.AddrPort
	payload string
}

// halves is what has come of a request: frames or datagrams, but never both.
type halves struct {
	frames, datagrams int
	frame             []byte
	deliver           func(frame []byte)
}

// ListenForRequests takes UDP port 4791 on some addresses of an interface, in the network namespace
// of the calling thread. The error matches unix.EADDRINUSE if another stack has the port.
func ListenForRequests(iface *nic.Interface, addresses []netip.Addr, refusal func(netip.Addr)) (*Requests, error) {
	ctx, stop := context.WithCancel(context.Background())
	r := &Requests{stop: stop, refusal: refusal}
	for _, addr := range addresses {
		socket, err := r.Listen(iface, addr)
		if err != nil {
			return nil, errors.Join(err, r.Close())
		}
		r.sockets = append(r.sockets, socket)
	}
	r.running.Go(func() { r.expire(ctx) })
	return r, nil
}

// Listen takes the port on one more address, until the caller closes the socket. That has to come before Close.
func (r *Requests) Listen(iface *nic.Interface, addr netip.Addr) (io.Closer, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		_ = raw.Control(func(fd uintptr) { err = prepare(int(fd), iface, addr) }) // it fails only once closed
		return err
	}}
	conn, err := config.ListenPacket(context.Background(), "udp", netip.AddrPortFrom(addr, datapath.UDPPort).String())
	if err == nil {
		r.running.Go(func() { r.read(conn.(*net.UDPConn)) })
	}
	return conn, err
}

func prepare(fd int, iface *nic.Interface, addr netip.Addr) error {
	const buffer = 8 << 20 // for the requests of thousands of queue pairs at once
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, buffer) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, buffer) // the kernel cuts it to its limit
	}
	err := errors.Join(
		packet.SetFilter(fd, packet.RequestFilter()), // the packet backend leaves all data to the host too
		// The packet backend has the port too, for all addresses, in this process or another.
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, iface.Index),
		unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1)) // a new IPv6 address is tentative
	if addr.Is6() { // RoCE sends no UDP checksum
		err = errors.Join(err, unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_NO_CHECK6_RX, 1))
	}
	return err
}

func (r *Requests) read(socket *net.UDPConn) {
	payload := make([]byte, datapath.LargestRequest)
	for {
		n, from, err := socket.ReadFromUDPAddrPort(payload)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			r.arrived(netip.AddrPortFrom(from.Addr().WithZone(""), from.Port()), payload[:n])
		}
	}
}

// arrived takes the datagram of a request.
func (r *Requests) arrived(from netip.AddrPort, payload []byte) {
	r.mutex.Lock()
	h := r.halvesOf(from, payload)
	if h.frames == 0 {
		h.datagrams++
		r.mutex.Unlock()
		return
	}
	h.frames--
	frame, deliver := h.frame, h.deliver
	r.mutex.Unlock()
	deliver(frame)
}

// Screen implements datapath.Screen.
func (r *Requests) Screen(frame []byte, deliver func(frame []byte)) bool {
	d, _ := datapath.ParseDatagram(frame)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(frame) > datapath.LargestRequest {
		r.refused++
		return false
	}
	h := r.halvesOf(d.From, d.Payload)
	if h.datagrams > 0 {
		h.datagrams--
		return true
	}
	h.frames++
	h.frame = slices.Clone(frame)
	h.deliver = deliver
	return false
}

func (r *Requests) halvesOf(from netip.AddrPort, payload []byte) *halves {
	key := request{from, string(payload)}
	if h := r.recent[key]; h != nil {
		return h
	}
	h := r.older[key]
	if h != nil && h.frames+h.datagrams > 0 {
		return h
	}
	if r.recent == nil || len(r.recent) == mostWaiting {
		r.age()
	}
	h = new(halves)
	r.recent[key] = h
	return h
}

// age refuses the frames that have waited longest, and returns the source of one, if there are any.
func (r *Requests) age() (source netip.Addr) {
	for key, h := range r.older {
		if h.frames > 0 {
			r.refused += uint64(h.frames)
			source = key.from.Addr()
		}
	}
	r.older = r.recent
	r.recent = map[request]*halves{}
	return source
}

func (r *Requests) expire(ctx context.Context) {
	for told := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(waitFor):
		}
		r.mutex.Lock()
		source := r.age()
		r.mutex.Unlock()
		if source.IsValid() && !told {
			told = true
			r.refusal(source)
		}
	}
}

// Refused returns how many requests the firewall has not let through. Any goroutine may
// call it, also after Close.
func (r *Requests) Refused() uint64 {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.refused
}

// Close frees the port, and refuses the frames that still wait.
func (r *Requests) Close() (err error) {
	r.stop()
	for _, socket := range r.sockets {
		err = errors.Join(err, socket.Close())
	}
	r.running.Wait()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.age()
	r.age()
	return err
}
