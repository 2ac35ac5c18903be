package reporter

import (
	"encoding/binary"
	"math/bits"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/roce"
)

// shortestFrame is that of Ethernet, without the frame check sequence.
const shortestFrame = 60

// template builds the frames of datagrams that have one length.
type template struct {
	// header ends with the UDP checksum, and has zeros behind it.
	header              [72]byte
	headerLen, frameLen int
	// sum is the checksum's sum without the payload, little-endian.
	sum uint64
}

func newTemplate(f *roce.Flow, port uint16, length int) (*template, error) {
	ethernet := &layers.Ethernet{SrcMAC: f.SrcMAC[:], DstMAC: f.DstMAC[:]}
	all := []gopacket.SerializableLayer{ethernet}
	etherType := &ethernet.EthernetType
	if f.VLAN.Present {
		tag := &layers.Dot1Q{Priority: f.VLAN.PCP, VLANIdentifier: f.VLAN.ID}
		*etherType = layers.EthernetTypeDot1Q
		etherType = &tag.Type
		all = append(all, tag)
	}
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	}
	if f.Src.Is4() {
		*etherType = layers.EthernetTypeIPv4
		ip = &layers.IPv4{
			Version: 4, TOS: f.TrafficClass, Flags: layers.IPv4DontFragment, TTL: f.HopLimit,
			Protocol: layers.IPProtocolUDP, SrcIP: f.Src.AsSlice(), DstIP: f.Dst.AsSlice(),
		}
	} else {
		*etherType = layers.EthernetTypeIPv6
		ip = &layers.IPv6{
			Version: 6, TrafficClass: f.TrafficClass, HopLimit: f.HopLimit,
			NextHeader: layers.IPProtocolUDP, SrcIP: f.Src.AsSlice(), DstIP: f.Dst.AsSlice(),
		}
	}
	udp := &layers.UDP{SrcPort: layers.UDPPort(f.SrcPort), DstPort: layers.UDPPort(port)}
	if err := udp.SetNetworkLayerForChecksum(ip); err != nil {
		return nil, err
	}
	frame := gopacket.NewSerializeBuffer()
	err := gopacket.SerializeLayers(frame, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true},
		append(all, ip, udp, gopacket.Payload(make([]byte, length)))...)
	if err != nil {
		return nil, err
	}
	t := &template{headerLen: f.HeaderLen(), frameLen: max(shortestFrame, f.HeaderLen()+length)}
	copy(t.header[:], frame.Bytes()[:t.headerLen])
	t.sum = uint64(bits.ReverseBytes16(^udp.Checksum))
	return t, nil
}

// stamp writes a datagram's frame into a slot, which has at least 128 bytes and datapath.Slack behind the frame.
func (t *template) stamp(slot []byte, d *Datagram) {
	*(*[len(t.header)]byte)(slot) = t.header
	payload := slot[t.headerLen:]
	// A ones' complement sum may be taken in wider words, and in either byte order.
	const least = 16 // every report has two words
	*(*[least]byte)(payload) = [least]byte(d.bytes[:])
	first, second := binary.LittleEndian.Uint64(d.bytes[:]), binary.LittleEndian.Uint64(d.bytes[8:])
	sum := t.sum + first>>32 + first&0xffffffff + second>>32 + second&0xffffffff
	for i := least; i < d.length; i += 8 {
		word := binary.LittleEndian.Uint64(d.bytes[i:])
		binary.LittleEndian.PutUint64(payload[i:], word)
		sum += word>>32 + word&0xffffffff
	}
	// The result is from 1 to 0xffff, as 0 would say that there is no checksum.
	binary.LittleEndian.PutUint16(slot[t.headerLen-2:], uint16(0xffff-sum%0xffff))
}
