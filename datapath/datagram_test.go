package datapath

import (
	"bytes"
	"net"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/datapath/internal/wire"
)

// udpFrame returns a frame whose checksum gopacket has computed.
func udpFrame(t testing.TB, ipv6 bool, payload []byte) []byte {
	ethernet := &layers.Ethernet{SrcMAC: make([]byte, 6), DstMAC: make([]byte, 6), EthernetType: wire.EtherTypeIPv4}
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	} = &layers.IPv4{Version: 4, Protocol: wire.ProtocolUDP, SrcIP: net.IP{192, 0, 2, 255}, DstIP: net.IP{192, 0, 2, 1}}
	if ipv6 {
		ethernet.EthernetType = wire.EtherTypeIPv6
		ip = &layers.IPv6{
			Version: 6, NextHeader: wire.ProtocolUDP,
			SrcIP: net.ParseIP("2001:db8::ffff"), DstIP: net.ParseIP("2001:db8::1"),
		}
	}
	udp := &layers.UDP{SrcPort: 65535, DstPort: 40040}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if err := udp.SetNetworkLayerForChecksum(ip); err != nil {
		t.Fatal(err)
	}
	if err := gopacket.SerializeLayers(buffer, options, ethernet, ip, udp, gopacket.Payload(payload)); err != nil {
		t.Fatal(err)
	}
	return buffer.Bytes()
}

func TestEveryFlippedBitOfAPayloadIsSeen(t *testing.T) {
	for _, ipv6 := range []bool{false, true} {
		for length := range 40 {
			frame := udpFrame(t, ipv6, bytes.Repeat([]byte{0xff, 0xfe, byte(length)}, length)[:length])
			d, _ := ParseDatagram(frame)
			if d.Corrupt || len(d.Payload) != length {
				t.Fatalf("% x gives %+v", frame, d)
			}
			for bit := range 8 * length {
				d.Payload[bit/8] ^= 1 << (bit % 8)
				if flipped, _ := ParseDatagram(frame); !flipped.Corrupt {
					t.Fatalf("% x passes", frame)
				}
				d.Payload[bit/8] ^= 1 << (bit % 8)
			}
		}
	}
}

func TestChecksumsThatWereNotComputed(t *testing.T) {
	for _, c := range []struct {
		ipv6     bool
		checksum uint16
		corrupt  bool
	}{
		{false, 0, false}, {true, 0, true},
		{false, 0x851e, false}, {false, 0x851f, true}, // the sum of the pseudo-header alone, and one more
	} {
		frame := udpFrame(t, c.ipv6, []byte{1, 2, 3, 4})
		_, _, udp := wire.FindUDP(frame)
		be.PutUint16(udp[6:], c.checksum)
		if d, _ := ParseDatagram(frame); d.Corrupt != c.corrupt {
			t.Errorf("%+v", c)
		}
	}
}

func FuzzParseDatagram(f *testing.F) {
	f.Add(udpFrame(f, false, []byte{1, 2, 3}))
	f.Add(udpFrame(f, true, nil))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if d, to := ParseDatagram(frame); to.IsValid() != d.From.IsValid() || !bytes.Contains(frame, d.Payload) {
			t.Errorf("%+v for %v", d, to)
		}
	})
}
