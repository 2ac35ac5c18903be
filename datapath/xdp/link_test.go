package xdp

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/internal/wire"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/host/nic"
	"github.com/rocegen/rocegen/internal/lab"
)

// Before Linux 5.18 each queue has a small ring of its own. A burst that takes all of its
// buffers must not stop it from receiving.
func TestAnOldKernelHearsEveryQueueAfterABurst(t *testing.T) {
	const queues, burst = 64, 5000
	pair := labtest.Pair(t, lab.Wire{Queues: queues})
	var opened datapath.Link
	labtest.Check(t, pair.Collector.Do(func() error {
		b, err := newBuilder(Options{Interface: lab.Interface, RxBuffers: 8192}, (*hub.Device).Prepare)
		if err == nil {
			err = b.build(&nic.Survey{Interface: b.device.Interface, Linux: nic.Version{Major: 5, Minor: 15}})
		}
		if err == nil {
			opened, err = b.device.Start(t.Context(), b.parts, time.Minute)
		}
		return err
	}))
	defer opened.Close()
	port := opened.Ports()[0]
	labtest.Check(t, port.Claim(datapath.ClaimRest()))

	to := net.UDPAddrFromAddrPort(netip.AddrPortFrom(lab.CollectorIPv4, wire.UDPPort))
	for flow := range 16 { // the hash of each picks a queue
		var conn *net.UDPConn
		labtest.Check(t, pair.Sender.Do(func() (err error) {
			conn, err = net.DialUDP("udp4", nil, to)
			return err
		}))
		for range burst {
			_, _ = conn.Write(make([]byte, 20)) // it may be dropped
		}
		labtest.Eventually(t, "a later frame of the flow arrives", func() (arrived bool) {
			_, _ = conn.Write([]byte{20: byte(flow + 1)})
			for _, frame := range port.Receive() {
				arrived = arrived || frame[len(frame)-1] == byte(flow+1)
			}
			return arrived
		})
		labtest.Check(t, conn.Close())
	}
	if opened.(datapath.Listener).ViaOtherQueues() == 0 {
		t.Error("no flow took another queue")
	}
}
