package doctor

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/host/route"
)

// shortestPing is a length of IP packet that every link carries.
const shortestPing = 64

// pinger sends echo requests that may not be fragmented.
type pinger struct {
	*net.IPConn
	to             *net.IPAddr
	request, reply icmp.Type
	headerLen      int // IP and ICMP
}

func openPinger(p *route.Path) (*pinger, error) {
	ping := &pinger{
		to:        &net.IPAddr{IP: p.Dst.AsSlice()},
		request:   ipv4.ICMPTypeEcho,
		reply:     ipv4.ICMPTypeEchoReply,
		headerLen: 20 + 8,
	}
	from := &net.IPAddr{IP: p.Src.AsSlice()}
	network := "ip4:1"
	level := unix.SOL_IP
	option := unix.IP_MTU_DISCOVER
	if p.Dst.Is6() {
		ping.request = ipv6.ICMPTypeEchoRequest
		ping.reply = ipv6.ICMPTypeEchoReply
		ping.headerLen = 40 + 8
		from.Zone = p.Routed.Name
		ping.to.Zone = p.Routed.Name
		network = "ip6:58"
		level = unix.SOL_IPV6
		option = unix.IPV6_MTU_DISCOVER
	}
	conn, err := net.ListenIP(network, from)
	if err != nil {
		return nil, err
	}
	raw, err := conn.SyscallConn()
	if err == nil {
		controlErr := raw.Control(func(fd uintptr) {
			// The value is the same for IPv6.
			err = errors.Join(unix.SetsockoptInt(int(fd), level, option, unix.IP_PMTUDISC_PROBE),
				unix.BindToDevice(int(fd), p.Routed.Name))
		})
		err = errors.Join(err, controlErr)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	ping.IPConn = conn
	return ping, nil
}

// longest returns the longest of the packet lengths that was answered, or 0. It
// tries each up to three times, since one loss says nothing about the MTU.
func (p *pinger) longest(ctx context.Context, sizes []int, timeout time.Duration) (longest int) {
	const tries = 3
	id := rand.IntN(1 << 16)
	most := slices.Max(sizes)
	buffer := make([]byte, 1<<16)
	for try := 0; try < tries && longest < most && ctx.Err() == nil; try++ {
		for _, size := range sizes {
			if size > longest {
				packet, _ := (&icmp.Message{
					Type: p.request, Body: &icmp.Echo{ID: id, Seq: size, Data: make([]byte, size-p.headerLen)},
				}).Marshal(nil)
				_, _ = p.WriteToIP(packet, p.to) // one that cannot be sent is not answered
			}
		}
		for err := p.SetReadDeadline(time.Now().Add(timeout / tries)); err == nil && longest < most; {
			var n int
			n, _, err = p.ReadFromIP(buffer)
			if m, bad := icmp.ParseMessage(p.reply.Protocol(), buffer[:n]); bad == nil && m.Type == p.reply {
				if echo, ok := m.Body.(*icmp.Echo); ok && echo.ID == id && slices.Contains(sizes, echo.Seq) {
					longest = max(longest, echo.Seq)
				}
			}
		}
	}
	return longest
}
