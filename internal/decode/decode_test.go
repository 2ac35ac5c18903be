package decode

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/e2e/capturetest"
	"github.com/rocegen/rocegen/internal/fields"
	"github.com/rocegen/rocegen/roce"
)

func line(frame []byte) string {
	var w fields.Writer
	Ethernet(&w, frame)
	return string(w.B)
}

var ipv6 = roce.Flow{Src: netip.MustParseAddr("2001:db8::1"), Dst: netip.MustParseAddr("2001:db8::2")}

func TestOpcodesThatOnlyDumpKnows(t *testing.T) {
	const reth = "\x00\x00\x00\x00\x00\x00\x10\x00" + "\x00\x00\x00\x77" + "\x00\x00\x00\x08"
	for _, c := range []struct {
		op          roce.Opcode
		after, want string // after the BTH, or after the headers of RD
	}{
		{Flush, "\x00\x00\x00\x02" + reth, "RC_FLUSH qp=0x0 psn=0 flush_type=0x2 addr=0x1000 rkey=0x77 len=8"},
		{Flush, reth, "RC_FLUSH qp=0x0 psn=0 malformed=short_headers"},
		{AtomicWrite, reth + "8 bytes.", "RC_ATOMIC_WRITE qp=0x0 psn=0 addr=0x1000 rkey=0x77 len=8 payload=8"},
		{XRC | roce.WriteOnly, "\x00\x00\x00\x05" + reth + "8 bytes.", "srq=0x5 addr=0x1000 rkey=0x77 len=8 payload=8"},
		{XRC | roce.Acknowledge, "\x1f\x00\x00\x03", "XRC_ACKNOWLEDGE qp=0x0 psn=0 ACK msn=3"},
		{roce.RD | roce.WriteOnly, "", "ee_context=0x0 qkey=0x0 src_qp=0x0 addr=0x0 rkey=0x0 len=0 payload=0"},
		{roce.RD | roce.WriteOnly, "fits neither", "RD_RDMA_WRITE_ONLY qp=0x0 psn=0"},
	} {
		got := line(roce.Encode(nil, &ipv6, &roce.Packet{BTH: roce.BTH{Opcode: c.op}, Payload: []byte(c.after)}))
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAnInsertedSegmentRoutingHeaderIsTakenOut(t *testing.T) {
	sent := roce.Encode(nil, &ipv6, &roce.Packet{BTH: roce.BTH{Opcode: roce.SendOnly}})
	waypoint := netip.MustParseAddr("2001:db8::9").AsSlice()
	header := slices.Concat([]byte{17, 4, 4, 1, 1, 0, 0, 0}, ipv6.Dst.AsSlice(), waypoint)
	routed := slices.Concat(sent[:38], waypoint, header, sent[54:])
	binary.BigEndian.PutUint16(routed[18:], uint16(len(routed)-54))
	routed[20] = 43
	if got := line(routed); got != " 2001:db8::1 > 2001:db8::2 tunnel=srv6 RC_SEND_ONLY qp=0x0 psn=0 payload=0" {
		t.Error(got)
	}
}

func TestATunnelCutAtAnyByteIsNeverMalformed(t *testing.T) {
	for name, frame := range capturetest.Tunnelled(capturetest.Frames(t, capturetest.Recorded("cases/flush"))[2]) {
		for n := range frame {
			got := line(frame[:n:n])
			known := strings.Contains(got, "not RoCE") || strings.Contains(got, "icrc=truncated")
			if !known || strings.Contains(got, "malformed") {
				t.Errorf("%s, %d bytes: %s", name, n, got)
			}
		}
	}
}

func TestRoCEIsFoundBehindEveryTag(t *testing.T) {
	frame := capturetest.Frames(t, capturetest.Recorded("cases/flush"))[2]
	_, want, _ := strings.Cut(line(frame), " RC_")
	for name, tagged := range capturetest.Tagged(frame) {
		if got := line(tagged); want == "" || !strings.HasSuffix(got, want) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestTheHeadersThatCouldNotBePassedAreNamed(t *testing.T) {
	write := capturetest.Frames(t, capturetest.Recorded("cases/flush"))[2]
	macsec := slices.Concat(write[:12], []byte{0x88, 0xe5}, write[12:])
	otherPort := slices.Concat(write[:36], []byte{0, 9}, write[38:])
	var u Undecoded
	add := func(frames ...[]byte) string {
		for _, data := range frames {
			var c capture.Frame
			var f Frame
			c.SetEthernet(data, len(data))
			f.Read(&c)
			u.Add(&f)
		}
		return u.String()
	}
	if got := add(otherPort, macsec, macsec); !strings.Contains(got, "EtherType 0x88e5 (2 frames), UDP port 9 (1 ") {
		t.Error(got)
	}
	if got := add(write, macsec); got != "" {
		t.Error(got)
	}
}

// FuzzCapture requires valid JSON of every frame of any capture, whatever its link type and tunnels.
func FuzzCapture(f *testing.F) {
	for _, name := range []string{"native-infiniband", "dc-write", "flush", "hop-limit", "pfc"} {
		file, err := os.ReadFile(capturetest.Recorded("cases/" + name))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(file)
	}
	for _, frame := range capturetest.Tunnelled(capturetest.Frames(f, capturetest.Recorded("cases/flush"))[0]) {
		f.Add(capturetest.Pcap(frame))
	}
	for _, frame := range capturetest.Tagged(capturetest.Frames(f, capturetest.Recorded("cases/flush"))[0]) {
		f.Add(capturetest.Pcap(frame))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := capture.NewReader(bytes.NewReader(file))
		if err != nil {
			return
		}
		var frame Frame
		for c, err := r.Next(); err == nil; c, err = r.Next() {
			if readBothWays(t, &frame, c); frame.Kind == Other {
				continue
			}
			if frame.Kind == RoCE {
				frame.BadIPChecksum()
				frame.BadUDPChecksum()
			}
			frame.Line(new(fields.Writer))
			w := fields.Writer{JSON: true}
			w.Begin()
			frame.Fields(&w)
			frame.Details(&w)
			w.End()
			if !json.Valid(w.B) {
				t.Errorf("%q", w.B)
			}
		}
	})
}
