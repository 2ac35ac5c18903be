package dissect_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/roce/dissect"
)

func stackOf(p gopacket.Packet) (stack []gopacket.SerializableLayer) {
	for _, layer := range p.Layers() {
		if s, ok := layer.(gopacket.SerializableLayer); ok {
			stack = append(stack, s)
		}
	}
	return stack
}

// rebuild requires that a frame with a valid ICRC serialises to itself, both as it
// was decoded and with the ICRC computed anew.
func rebuild(t *testing.T, name string, frame []byte) *dissect.RoCE {
	t.Helper()
	p := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
	transport, _ := p.Layer(dissect.LayerTypeRoCE).(*dissect.RoCE)
	if transport == nil || p.ErrorLayer() != nil || !dissect.ValidICRC(p) {
		t.Fatalf("%s: %v", name, p)
	}
	buffer := gopacket.NewSerializeBuffer()
	labtest.Check(t, gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{}, stackOf(p)...))
	transport.ICRC++
	anew, err := dissect.Serialize(stackOf(p)...)
	labtest.Check(t, err)
	padded := append(bytes.Clone(frame), make([]byte, max(0, 60-len(frame)))...) // as gopacket's Ethernet layer does
	if !bytes.Equal(buffer.Bytes(), padded) || !bytes.Equal(anew, padded) {
		t.Errorf("%s:\n     %x\nkept %x\nanew %x", name, frame, buffer.Bytes(), anew)
	}
	return transport
}

func TestCapturedFramesSerialiseToTheSameBytes(t *testing.T) {
	for _, file := range capturetest.Files(t) {
		checked := 0
		for i, frame := range capturetest.Frames(t, file) {
			var f roce.Frame
			if roce.Parse(frame, &f) == roce.NotRoCE {
				continue
			}
			checked++
			next := rebuild(t, fmt.Sprint(file, " frame ", i+1), frame).NextLayerType()
			if (next == dissect.LayerTypeCM) != (f.DestQP == 1) {
				t.Errorf("%s frame %d goes on with %v", file, i+1, next)
			}
		}
		if checked == 0 {
			t.Errorf("%s has no RoCE frame", file)
		}
	}
}

// Scapy lacks most extension headers, so random bytes stand in for them. The RETH
// of a WRITE Only gets the true length.
const scapyFrames = `
import random
from scapy.layers.inet import IP, UDP, Ether
from scapy.contrib.roce import BTH, _bth_opcodes
r = random.Random(1)
for opcode, name in sorted(_bth_opcodes.items()):
    for pad in range(4):
        body = bytearray(r.randbytes(64 - pad) + bytes(pad))
        if "WRITE_ONLY" in name:
            at = 24 if name.startswith("RD_") else 12
            body[at:at + 4] = (60 - at - pad - 4 * ("IMMEDIATE" in name)).to_bytes(4, "big")
        frame = (Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
            / IP(src="192.0.2.1", dst="192.0.2.2", tos=r.getrandbits(8), ttl=r.getrandbits(8), id=r.getrandbits(16))
            / UDP(sport=r.getrandbits(16), dport=4791)
            / BTH(opcode=opcode, padcount=pad, fecn=pad & 1, becn=pad >> 1, resv6=r.getrandbits(6),
                resv7=r.getrandbits(7),
                  dqpn=r.getrandbits(24), psn=r.getrandbits(24), ackreq=pad & 1)
            / bytes(body))
        print(name, bytes(frame).hex())
`

func TestICRCEqualsScapysForItsWholeTable(t *testing.T) {
	const python = "/usr/bin/python3"
	if exec.Command(python, "-c", "import scapy").Run() != nil {
		labtest.Lacking(t, "python3-scapy")
	}
	names := map[string]bool{}
	scapy := labtest.Launch(t, nil, exec.Command(python, "-c", scapyFrames)).Wait().OK()
	for line := range strings.Lines(scapy.Stdout) {
		var name string
		var frame []byte
		_, err := fmt.Sscanf(line, "%s %x", &name, &frame)
		labtest.Check(t, err)
		names[name] = true
		if rebuild(t, name, frame).Opcode.String() != name {
			t.Errorf("we call %s otherwise", name)
		}
	}
	t.Log(len(names), "opcodes")
	if len(names) < 57 {
		t.Errorf("only %d opcodes", len(names))
	}
}

func TestIPv6AndRoCEv1EqualThePlainEncoder(t *testing.T) {
	for _, v1 := range []bool{false, true} {
		addr := netip.MustParseAddr("2001:db8::1")
		flow := roce.Flow{
			Src:          addr,
			Dst:          addr.Next(),
			V1:           v1,
			TrafficClass: 0x6a,
			FlowLabel:    0x12345,
			HopLimit:     3,
			VLAN:         roce.Tag{Present: true, ID: 5},
		}
		frame := roce.Encode(nil, &flow, &roce.Packet{
			BTH: roce.BTH{Opcode: roce.UC | roce.SendOnlyImmediate}, Immediate: 7, Payload: []byte("hello"),
		})
		if got := rebuild(t, fmt.Sprint("v1 ", v1), frame); got.Immediate != 7 || string(got.Payload) != "hello" {
			t.Errorf("%+v", got)
		}
		frame[len(frame)-8] ^= 1
		if dissect.ValidICRC(gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)) {
			t.Error("valid with a flipped bit")
		}
	}
}

func TestWhatCannotBeSerialised(t *testing.T) {
	for want, layer := range map[string]gopacket.SerializableLayer{
		"SetLayersForICRC": dissect.CNP(1),
		"private data":     &dissect.CM{Type: dissect.REQ, Private: make([]byte, 57)},
	} {
		if _, err := dissect.Serialize(layer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

// FuzzLayers requires that whatever a layer decodes, it serialises to the same bytes.
func FuzzLayers(f *testing.F) {
	for _, frame := range capturetest.Frames(f, capturetest.Recorded("atomic")) {
		f.Add(frame[14:])
		f.Add(frame[62:])
		f.Add(frame[min(len(frame), 82):])
	}
	f.Add([]byte("\x01\x07\xff\x02key.data"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, first := range []gopacket.LayerType{
			dissect.LayerTypeRoCE, dissect.LayerTypeGRH, dissect.LayerTypeCM, dissect.LayerTypeReport,
		} {
			p := gopacket.NewPacket(data, first, gopacket.DecodeOptions{SkipDecodeRecovery: true})
			dissect.ValidICRC(p)
			if p.ErrorLayer() != nil {
				continue
			}
			buffer := gopacket.NewSerializeBuffer()
			err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{}, stackOf(p)...)
			got := buffer.Bytes()
			if err != nil || len(got) == 0 || !bytes.HasPrefix(data, got) ||
				first == dissect.LayerTypeRoCE && len(got) != len(data) {
				t.Errorf("%v: %v\n%x\n%x", first, err, data, got)
			}
		}
	})
}
