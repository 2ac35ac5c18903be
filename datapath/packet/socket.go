package packet

import (
	"errors"
	"fmt"
	"math/bits"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/wire"
	"github.com/rocegen/rocegen/internal/host/nic"
)

// Listen returns the descriptor of a non-blocking AF_PACKET socket, for frames that no link claims. It
// hears the incoming frames of an interface that pass the filter, which sees them without their VLAN tag.
// prepare, if not nil, runs before the socket is bound.
func Listen(name string, filter []bpf.Instruction, prepare func(fd int) error) (int, error) {
	iface, err := nic.ByName(name)
	if err != nil {
		return -1, err
	}
	return listen(iface, filter, prepare)
}

func listen(iface *nic.Interface, filter []bpf.Instruction, prepare func(fd int) error) (int, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if errors.Is(err, unix.EPERM) {
		return -1, fmt.Errorf("%w: raw frames on %s take CAP_NET_RAW; run as root", datapath.ErrPermission, iface.Name)
	}
	if err != nil {
		return -1, fmt.Errorf("create an AF_PACKET socket: %w", err)
	}
	err = errors.Join(SetFilter(fd, filter), unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1))
	if err == nil && prepare != nil {
		err = prepare(fd)
	}
	if err == nil {
		everyProtocol := bits.ReverseBytes16(unix.ETH_P_ALL)
		err = unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: iface.Index})
	}
	if err != nil {
		return -1, errors.Join(fmt.Errorf("AF_PACKET on %s: %w", iface.Name, err), unix.Close(fd))
	}
	return fd, nil
}

// SetFilter attaches a classic BPF filter to any socket.
func SetFilter(fd int, filter []bpf.Instruction) error {
	raw, err := bpf.Assemble(filter)
	if err != nil {
		return err
	}
	code := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		code[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program)
}

// The two ends of a filter.
var (
	Accept = bpf.RetConstant{Val: 1 << 16}
	Reject = bpf.RetConstant{Val: 0}
)

// roceFilter passes what has 4791 where an IPv4 or IPv6 frame has its UDP
// destination port. The hub looks closer.
var roceFilter = []bpf.Instruction{
	bpf.LoadAbsolute{Off: 12, Size: 2},
	bpf.JumpIf{Val: wire.EtherTypeIPv6, SkipTrue: 2},
	bpf.LoadAbsolute{Off: 14 + 20 + 2, Size: 2},
	bpf.Jump{Skip: 1},
	bpf.LoadAbsolute{Off: 14 + 40 + 2, Size: 2},
	bpf.JumpIf{Val: wire.UDPPort, SkipFalse: 1},
	Accept,
	Reject,
}

// RequestFilter returns a filter for a UDP socket, which passes only connect requests.
func RequestFilter() []bpf.Instruction {
	return []bpf.Instruction{
		bpf.LoadAbsolute{Off: wire.OffsetQP, Size: 4},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: 0xffffff},
		bpf.JumpIf{Val: wire.CMQP, SkipFalse: 3},
		bpf.LoadAbsolute{Off: wire.OffsetCMType, Size: 2},
		bpf.JumpIf{Val: wire.CMTypeREQ, SkipFalse: 1},
		Accept,
		Reject,
	}
}

// holdPort holds UDP port 4791 on an interface with a socket that drops everything,
// so that the host does not answer each RoCE frame with an ICMP error. A failure does no
// damage: if Soft-RoCE has the port, there are no such errors anyway.
func holdPort(iface *nic.Interface) (release func() error) {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return func() error { return nil }
	}
	_ = SetFilter(fd, []bpf.Instruction{Reject})
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, iface.Index)
	_ = unix.Bind(fd, &unix.SockaddrInet6{Port: wire.UDPPort})
	return func() error { return unix.Close(fd) }
}
