package memory_test

import (
	"fmt"
	"log"
	"net/netip"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/memory"
	"github.com/rocegen/rocegen/roce"
)

// One link sends an RDMA WRITE to another, which has claimed its queue pair.
func Example() {
	alice := netip.MustParseAddr("192.0.2.1")
	bob := netip.MustParseAddr("192.0.2.2")
	var network memory.Network
	sender, err := memory.Open(memory.Options{Network: &network, Addresses: []netip.Addr{alice}})
	if err != nil {
		log.Fatal(err)
	}
	defer sender.Close()
	receiver, err := memory.Open(memory.Options{Network: &network, Addresses: []netip.Addr{bob}})
	if err != nil {
		log.Fatal(err)
	}
	defer receiver.Close()
	in := receiver.Ports()[0]
	if err := in.Claim(datapath.ClaimQP(17)); err != nil {
		log.Fatal(err)
	}

	flow := roce.Flow{Src: alice, Dst: bob, HopLimit: 64, SrcPort: 49152}
	write := roce.Packet{
		BTH:     roce.BTH{Opcode: roce.WriteOnly, PKey: 0xffff, DestQP: 17, PSN: 1},
		RETH:    roce.RETH{Addr: 0x1000, RKey: 7, Length: 5},
		Payload: []byte("hello"),
	}
	out := sender.Ports()[0]
	slots := out.Reserve(1, flow.HeaderLen()+write.Len())
	roce.Encode(slots.At(0)[:0], &flow, &write) // builds the frame in the slot
	out.Commit(1)
	if _, err := out.Flush(); err != nil {
		log.Fatal(err)
	}

	for _, b := range in.Receive() {
		var f roce.Frame
		if roce.Parse(b, &f) == roce.Accepted && f.ValidICRC() {
			fmt.Printf("%v writes %q at %#x\n", f.Src, f.Payload, f.RETH.Addr)
		}
	}
	// Output: 192.0.2.1 writes "hello" at 0x1000
}
