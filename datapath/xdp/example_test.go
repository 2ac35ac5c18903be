package xdp_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/netip"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/roce"
)

// Send one RDMA WRITE on queue 0 of eth1, and wait for its acknowledgement. It takes
// root, and a peer whose queue pair 17 is connected to our queue pair 18.
func Example() {
	iface, err := net.InterfaceByName("eth1")
	if err != nil {
		log.Fatal(err)
	}
	link, err := xdp.Open(context.Background(), xdp.Options{Interface: iface.Name, Queues: []int{0}})
	if err != nil {
		log.Fatal(err)
	}
	defer link.Close()
	port := link.Ports()[0]
	if err := port.Claim(datapath.ClaimQP(18)); err != nil {
		log.Fatal(err)
	}

	flow := roce.Flow{
		SrcMAC:   roce.MAC(iface.HardwareAddr),
		DstMAC:   roce.MAC{0x02, 0, 0, 0, 0, 0x02},
		Src:      netip.MustParseAddr("192.0.2.1"),
		Dst:      netip.MustParseAddr("192.0.2.2"),
		HopLimit: 64,
		SrcPort:  49152,
	}
	write := roce.Packet{
		BTH:     roce.BTH{Opcode: roce.WriteOnly, AckReq: true, PKey: 0xffff, DestQP: 17, PSN: 1},
		RETH:    roce.RETH{Addr: 0x1000, RKey: 7, Length: 5},
		Payload: []byte("hello"),
	}
	slots := port.Reserve(1, flow.HeaderLen()+write.Len()) // a new port has room
	roce.Encode(slots.At(0)[:0], &flow, &write)            // builds the frame in the slot
	port.Commit(1)

	giveUp := time.Now().Add(20 * time.Second)
	for time.Now().Before(giveUp) {
		if _, err := port.Flush(); err != nil {
			log.Fatal(err)
		}
		for _, b := range port.Receive() {
			var f roce.Frame
			if roce.Parse(b, &f) == roce.Accepted && f.Opcode == roce.Acknowledge {
				fmt.Printf("%v answered PSN %d\n", f.Src, f.PSN)
				return
			}
		}
		port.Wait(time.Millisecond)
	}
	fmt.Println("no answer")
}
