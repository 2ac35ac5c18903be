package dissect_test

import (
	"fmt"
	"log"
	"net"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/roce/dissect"
)

// craft puts Ethernet, IPv4 and UDP before the layers.
func craft(port layers.UDPPort, inner ...gopacket.SerializableLayer) []byte {
	frame, err := dissect.Serialize(append([]gopacket.SerializableLayer{
		&layers.Ethernet{
			SrcMAC:       net.HardwareAddr{2, 0, 0, 0, 0, 1},
			DstMAC:       net.HardwareAddr{2, 0, 0, 0, 0, 2},
			EthernetType: layers.EthernetTypeIPv4,
		},
		&layers.IPv4{
			Version:  4,
			TTL:      64,
			Protocol: layers.IPProtocolUDP,
			SrcIP:    net.IP{192, 0, 2, 1},
			DstIP:    net.IP{192, 0, 2, 2},
		},
		&layers.UDP{SrcPort: 49152, DstPort: port},
	}, inner...)...)
	if err != nil {
		log.Fatal(err)
	}
	return frame
}

func ExampleCNP() {
	frame := craft(roce.UDPPort, dissect.CNP(0x118))

	packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
	cnp := packet.Layer(dissect.LayerTypeRoCE).(*dissect.RoCE)
	fmt.Println(len(frame), cnp.Opcode, cnp.DestQP, dissect.ValidICRC(packet))
	// Output: 74 CNP 280 true
}

// The lengths, the padding and the ICRC of a WRITE are filled in.
func ExampleSerialize() {
	write := &dissect.RoCE{Packet: roce.Packet{
		BTH:  roce.BTH{Opcode: roce.RC | roce.WriteOnly, PKey: roce.DefaultPKey, DestQP: 17, PSN: 100, AckReq: true},
		RETH: roce.RETH{Addr: 0x7f0000001000, RKey: 0x22b},
	}}
	frame := craft(roce.UDPPort, write, gopacket.Payload("hello"))

	fmt.Println(len(frame), write.RETH.Length, len(write.Padding))
	// Output: 82 5 3
}

func ExampleCM() {
	frame := craft(roce.UDPPort, dissect.CMTransport(0), &dissect.CM{Type: dissect.REJ, RemoteID: 7, Reason: 8})

	packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
	message := packet.Layer(dissect.LayerTypeCM).(*dissect.CM)
	fmt.Println(message.Type, message.RemoteID, message.Reason)
	// Output: REJ 7 8
}

func ExampleReport() {
	frame := craft(40040, &dissect.Report{Opcode: dissect.KeyWrite, Redundancy: 2, Key: 9, Data: []byte{0, 0, 0, 5}})

	packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
	report := packet.Layer(dissect.LayerTypeReport).(*dissect.Report)
	fmt.Printf("%v %x\n", report.Opcode, report.Contents)
	// Output: keywrite 0100020000000900000005
}
