package sniff

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath/packet"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/roce"
)

// filter passes what may be RoCE, a report, a tunnel, an ICMP error or a pause frame. Of IP it drops only TCP, and
// UDP to other ports. The kernel has taken off one VLAN tag; a frame with another is left to the decoder.
var filter = slices.Concat(
	[]bpf.Instruction{
		bpf.LoadAbsolute{Off: 12, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: capture.LongestLLC, SkipTrue: 1},
		packet.Accept,
	},
	acceptAny(append(capture.TagTypes(), roce.EtherTypeV1, decode.EtherTypeMACControl)),
	[]bpf.Instruction{
		bpf.JumpIf{Val: unix.ETH_P_IPV6, SkipTrue: 5},
		bpf.JumpIf{Val: unix.ETH_P_IP, SkipTrue: 1},
		packet.Reject,
		// For either IP, load the length of the header into X and the protocol into A.
		bpf.LoadMemShift{Off: 14},
		bpf.LoadAbsolute{Off: 14 + 9, Size: 1},
		bpf.Jump{Skip: 2},
		bpf.LoadConstant{Dst: bpf.RegX, Val: 40},
		bpf.LoadAbsolute{Off: 14 + 6, Size: 1},
		bpf.JumpIf{Val: unix.IPPROTO_TCP, SkipFalse: 1},
		packet.Reject,
		bpf.JumpIf{Val: unix.IPPROTO_UDP, SkipTrue: 1},
		packet.Accept,
		bpf.LoadIndirect{Off: 14 + 2, Size: 2},
	},
	acceptAny(append(capture.TunnelPorts(), roce.UDPPort, dta.ReportPort)),
	[]bpf.Instruction{packet.Reject},
)

// acceptAny accepts a frame if A holds one of the values, and else goes on.
func acceptAny(values []uint16) (program []bpf.Instruction) {
	for _, value := range values {
		program = append(program, bpf.JumpIf{Val: uint32(value), SkipFalse: 1}, packet.Accept)
	}
	return program
}

func (o *Options) readDevice(ctx context.Context, visit func(*capture.Frame) error) error {
	iface, err := nic.ByName(o.Device)
	switch {
	case (err != nil || iface.Name != o.Device) && namesRDMA(o.Device): // the kernel takes eth0:2 for eth0
		return o.readRDMA(ctx, visit)
	case err != nil:
		return err
	case !iface.Ethernet && iface.Name != "lo":
		return usage.Errorf("%s is not an Ethernet interface; try `tcpdump -i %[1]s -U -w - | rocegen dump -`",
			iface.Name)
	}
	fd, err := packet.Listen(iface.Name, filter, func(fd int) error { return prepare(fd, iface) })
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if iface.Program != 0 {
		o.Notice(fmt.Sprintf("%s has %s on its XDP hook, and frames that it takes do not show here; "+
			"if it is rocegen's, record with --pcap", iface.Name, xdp.Occupant(iface.Index)))
	}
	if device := iface.RDMADevice(); device != "" {
		o.Notice(fmt.Sprintf("traffic that the NIC offloads does not show on %s; use -i %s for that",
			iface.Name, device))
	}
	o.Ready()
	err = o.receive(ctx, fd, iface, visit)
	stats, _ := unix.GetsockoptTpacketStats(fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	if stats != nil && stats.Drops > 0 {
		o.Notice(fmt.Sprintf("%d frames were missed, as they came faster than they were decoded; "+
			"record with tcpdump and decode the file", stats.Drops))
	}
	return err
}

func prepare(fd int, iface *nic.Interface) error {
	const buffer = 32 << 20
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, buffer) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, buffer) // the kernel grants what it may
	}
	err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_AUXDATA, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1))
	if !iface.Ethernet {
		return err // on the loopback, what goes out also comes in
	}
	// A mirror port carries frames for other hosts. The mode ends with the socket.
	promiscuous := unix.PacketMreq{Ifindex: int32(iface.Index), Type: unix.PACKET_MR_PROMISC}
	return errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 0),
		unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &promiscuous))
}

func (o *Options) receive(ctx context.Context, fd int, iface *nic.Interface, visit func(*capture.Frame) error) error {
	const pollMilliseconds = 100
	var f capture.Frame
	data := make([]byte, packet.Accept.Val)
	control := make([]byte, 128)
	for ctx.Err() == nil {
		length, controlLen, _, _, err := unix.Recvmsg(fd, data, control, unix.MSG_TRUNC)
		switch {
		case err == nil:
			f.Number++
			f.SetEthernet(data[:min(length, len(data))], length)
			annotate(&f, control[:controlLen])
			err = visit(&f)
		case errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR):
			err = o.Idle()
			readable := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			_, _ = unix.Poll(readable, pollMilliseconds) // the next read reports any failure
		default:
			err = fmt.Errorf("capture on %s: %w; check `ip link show %[1]s`", iface.Name, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// annotate adds what the kernel tells beside a frame: its time, and the VLAN tag
// that was taken off.
func annotate(f *capture.Frame, control []byte) {
	const auxDataLen, auxTag = 20, 16
	native := binary.NativeEndian
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, m := range messages {
		switch {
		case m.Header.Level == unix.SOL_SOCKET && m.Header.Type == unix.SO_TIMESTAMPNS && len(m.Data) >= 16:
			f.Time = time.Unix(int64(native.Uint64(m.Data)), int64(native.Uint64(m.Data[8:])))
		case m.Header.Level == unix.SOL_PACKET && len(m.Data) >= auxDataLen &&
			native.Uint32(m.Data)&unix.TP_STATUS_VLAN_VALID != 0:
			f.VLANs = append([]uint16{native.Uint16(m.Data[auxTag:])}, f.VLANs...)
		}
	}
}
