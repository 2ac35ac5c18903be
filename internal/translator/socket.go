package translator

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/packet"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/usage"
)

const (
	socketBatch = 256
	// socketBuffer holds some tens of thousands of reports. Without CAP_NET_ADMIN
	// the kernel cuts it to net.core.rmem_max.
	socketBuffer = 32 << 20
)

// socket receives reports with recvmmsg, and sends the answers to gaps.
type socket struct {
	conn *net.UDPConn
	raw  syscall.RawConn

	mutex   sync.Mutex // is held from receiving a batch until it is taken
	headers [socketBatch]struct {
		unix.Msghdr
		length uint32
	}
	vectors [socketBatch]unix.Iovec
	names   [socketBatch]unix.RawSockaddrInet6
	// A longer datagram is cut to a length that no report has.
	buffers [socketBatch][dta.MaxDatagramLen + 1]byte
	batch   [socketBatch]datapath.Datagram
}

// listen opens a socket, for one interface unless on is nil.
func listen(at netip.AddrPort, on *nic.Interface) (*socket, error) {
	network := "udp"
	if at.Addr().Is4() {
		network = "udp4"
	}
	if at.Addr().IsUnspecified() { // then a host without IPv6 is served too
		at = netip.AddrPortFrom(netip.Addr{}, at.Port())
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		if on != nil {
			_ = raw.Control(func(fd uintptr) { // it fails only once closed
				err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, on.Index)
			})
		}
		return err
	}}
	opened, err := config.ListenPacket(context.Background(), network, net.UDPAddrFromAddrPort(at).String())
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return nil, fmt.Errorf(
			"UDP port %d is in use, perhaps by another translator; stop that, or give another --listen", at.Port())
	case err != nil:
		return nil, usage.Errorf("%w; give --listen an address of this host", err)
	}
	conn := opened.(*net.UDPConn)
	s := &socket{conn: conn}
	if s.raw, err = conn.SyscallConn(); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	s.control(func(fd int) {
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, socketBuffer) != nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer) // drops are counted either way
		}
	})
	for i := range s.headers {
		s.vectors[i].Base = &s.buffers[i][0]
		s.vectors[i].SetLen(len(s.buffers[i]))
		s.headers[i].Msghdr = unix.Msghdr{Name: (*byte)(unsafe.Pointer(&s.names[i])), Iov: &s.vectors[i], Iovlen: 1}
	}
	return s, nil
}

// control does nothing once the socket is closed.
func (s *socket) control(f func(fd int)) { _ = s.raw.Control(func(fd uintptr) { f(int(fd)) }) }

func (s *socket) address() netip.AddrPort { return s.conn.LocalAddr().(*net.UDPAddr).AddrPort() }

// receive hands over one batch, and reports whether there may be more.
func (s *socket) receive(fd int, take func([]datapath.Datagram)) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for i := range s.headers {
		s.headers[i].Namelen = unix.SizeofSockaddrInet6
	}
	n, _, errno := unix.Syscall6(unix.SYS_RECVMMSG, uintptr(fd), uintptr(unsafe.Pointer(&s.headers[0])), socketBatch,
		unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return errno == unix.EINTR
	}
	for i := range int(n) {
		s.batch[i] = datapath.Datagram{From: source(&s.names[i]), Payload: s.buffers[i][:s.headers[i].length]}
	}
	take(s.batch[:n])
	return true
}

func source(name *unix.RawSockaddrInet6) netip.AddrPort {
	addr := netip.AddrFrom16(name.Addr).Unmap()
	if name.Family == unix.AF_INET {
		addr = netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(name)).Addr)
	} else if name.Scope_id != 0 {
		addr = addr.WithZone(strconv.Itoa(int(name.Scope_id)))
	}
	return netip.AddrPortFrom(addr, bits.ReverseBytes16(name.Port))
}

// serve receives until interrupt is called, and then takes what is still queued.
func (s *socket) serve(take func([]datapath.Datagram)) {
	for s.raw.Read(func(fd uintptr) bool { return s.receive(int(fd), take) }) == nil {
	}
	// The filter gives the queue an end.
	s.control(func(fd int) { _ = packet.SetFilter(fd, []bpf.Instruction{packet.Reject}) })
	s.drain(take)
}

// drain takes what is queued. Any goroutine may call it.
func (s *socket) drain(take func([]datapath.Datagram)) {
	s.control(func(fd int) {
		for giveUp := time.Now().Add(time.Second); s.receive(fd, take) && time.Now().Before(giveUp); {
		}
	})
}

func (s *socket) interrupt() { _ = s.conn.SetReadDeadline(time.Unix(1, 0)) }

// drops returns how many datagrams the kernel has dropped, modulo 2^32.
func (s *socket) drops() (n uint32, err error) {
	err = os.ErrClosed
	s.control(func(fd int) {
		var info [unix.SK_MEMINFO_VARS * 4]byte
		length := uint32(len(info))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&length)), 0)
		n = binary.NativeEndian.Uint32(info[unix.SK_MEMINFO_DROPS*4:])
		err = nil
		if errno != 0 {
			err = errno
		}
	})
	return n, err
}

// answer tells a reporter of a gap. It never waits: the reporter's next report
// brings another answer.
func (s *socket) answer(reporter netip.Addr, a dta.Reply) {
	var to unix.Sockaddr
	if s.address().Addr().Is4() && reporter.Is4() {
		to = &unix.SockaddrInet4{Addr: reporter.As4(), Port: dta.GapPort}
	} else {
		zone, _ := strconv.Atoi(reporter.Zone())
		to = &unix.SockaddrInet6{Addr: reporter.As16(), Port: dta.GapPort, ZoneId: uint32(zone)}
	}
	s.control(func(fd int) { _ = unix.Sendto(fd, a.Append(nil), unix.MSG_DONTWAIT, to) })
}
