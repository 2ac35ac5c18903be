package reporter

import (
	"cmp"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// udp is a connected socket that keeps the ICMP errors for its datagrams in a queue. Without
// that, a sendmmsg that has sent some datagrams swallows the error.
type udp struct{ *net.UDPConn }

func dialUDP(from, to netip.AddrPort) (udp, error) {
	conn, err := net.DialUDP("udp", net.UDPAddrFromAddrPort(from), net.UDPAddrFromAddrPort(to))
	if err != nil {
		return udp{}, err
	}
	level, option := unix.SOL_IPV6, unix.IPV6_RECVERR
	if to.Addr().Unmap().Is4() {
		level, option = unix.SOL_IP, unix.IP_RECVERR
	}
	u := udp{conn}
	u.control(func(fd int) { err = unix.SetsockoptInt(fd, level, option, 1) })
	if err != nil {
		return udp{}, errors.Join(err, conn.Close())
	}
	return u, nil
}

func (u udp) control(f func(fd int)) {
	if raw, err := u.SyscallConn(); err == nil { // it is open
		_ = raw.Control(func(fd uintptr) { f(int(fd)) })
	}
}

// bounced empties the queue, and returns its first error or 0.
func (u udp) bounced() (first unix.Errno) {
	u.control(func(fd int) {
		var control [128]byte
		for {
			_, n, _, _, err := unix.Recvmsg(fd, nil, control[:], unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT)
			if err != nil {
				return
			}
			if n >= unix.CmsgLen(4) { // a sock_extended_err starts with the number
				first = cmp.Or(first, unix.Errno(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):])))
			}
		}
	})
	return first
}

// awaitBounce waits a moment for the error that the last datagrams of some sockets may bring.
func awaitBounce(sockets ...udp) (first unix.Errno) {
	const moment = 10 * time.Millisecond
	time.Sleep(moment)
	for _, u := range sockets {
		first = cmp.Or(first, u.bounced())
	}
	return first
}
