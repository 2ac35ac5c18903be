package packet

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath/internal/wire"
	"github.com/rocegen/rocegen/internal/host/nic"
)

// datagramsTo returns a filter for the frames that datapath.ParseDatagram finds to have a destination.
func datagramsTo(to netip.AddrPort) []bpf.Instruction {
	type field struct {
		at, size   int
		mask, want uint32
	}
	const ip, whole = wire.EthernetLen, 0xffffffff
	fields := []field{{ip - 2, 2, whole, wire.EtherTypeIPv6}, {ip + 6, 1, whole, wire.ProtocolUDP}}
	addressAt := ip + 24
	if to.Addr().Is4() {
		const fragment = 0x3fff
		fields = []field{
			{ip - 2, 2, whole, wire.EtherTypeIPv4}, {ip, 1, whole, 0x45}, {ip + 6, 2, fragment, 0},
			{ip + 9, 1, whole, wire.ProtocolUDP},
		}
		addressAt = ip + 16
	}
	address := to.Addr().AsSlice()
	fields = append(fields, field{addressAt + len(address) + 2, 2, whole, uint32(to.Port())})
	for i := 0; i < len(address); i += 4 {
		fields = append(fields, field{addressAt + i, 4, whole, binary.BigEndian.Uint32(address[i:])})
	}
	var filter []bpf.Instruction
	for _, f := range fields {
		filter = append(filter,
			bpf.LoadAbsolute{Off: uint32(f.at), Size: f.size},
			bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: f.mask},
			bpf.JumpIf{Val: f.want, SkipTrue: 1},
			Reject)
	}
	return append(filter, Accept)
}

// WatchUDP waits for the first datagram for a destination that reaches the host on any
// interface, and tells seen that interface's index. It takes nothing away from the host.
func WatchUDP(to netip.AddrPort, seen func(index int)) (stop func(), err error) {
	fd, err := listen(&nic.Interface{Name: "all interfaces"}, datagramsTo(to), nil)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), "datagram watch")
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	var watching sync.WaitGroup
	watching.Go(func() {
		var from unix.Sockaddr
		_ = raw.Read(func(fd uintptr) (done bool) { // it fails when stop has closed the socket
			_, from, _ = unix.Recvfrom(int(fd), make([]byte, 1), 0)
			return from != nil
		})
		_ = socket.Close() // every frame of the host pays for an open one
		if arrival, ok := from.(*unix.SockaddrLinklayer); ok {
			seen(arrival.Ifindex)
		}
	})
	return func() {
		_ = socket.Close()
		watching.Wait()
	}, nil
}
