package xdp

import (
	"bytes"
	"errors"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/roce"
)

// Above a link MTU of 3498, mlx5 gives the program an empty linear part.
func TestHeadersInFragmentsAreRead(t *testing.T) {
	const xdpRedirect = 4
	pair := labtest.Pair(t, lab.Wire{MTU: 9000})
	addresses := []netip.Addr{lab.CollectorIPv4, netip.MustParseAddr("2001:db8::2")}
	var b *builder
	labtest.Check(t, pair.Collector.Do(func() (err error) {
		o := Options{Interface: lab.Interface, Addresses: addresses,
			Screen: func([]byte, func([]byte)) bool { return true }}
		if b, err = newBuilder(o, (*hub.Device).Prepare); err != nil {
			return err
		}
		return b.build(b.device.Survey())
	}))
	defer b.parts.Close()
	p := b.program
	labtest.Check(t, errors.Join(p.Claim(datapath.ClaimQP(17)), p.Claim(datapath.ClaimConnection(5)),
		p.Claim(datapath.ClaimRequests())))
	run := func(frame []byte, linear int) (verdict uint32, after []byte) {
		context := struct{ Data, DataEnd, DataMeta, Interface, Queue, Egress uint32 }{DataEnd: uint32(linear)}
		options := ebpf.RunOptions{Data: frame, DataOut: make([]byte, len(frame)), Context: context}
		verdict, err := p.program.Run(&options)
		if errors.Is(err, unix.EINVAL) {
			t.Skip("a test run can choose the linear part only from Linux 6.18")
		}
		labtest.Check(t, err)
		return verdict, options.DataOut
	}
	for i, to := range addresses {
		flow := roce.Flow{DstMAC: roce.MAC{0xaa}, Src: to.Next(), Dst: to, VLAN: roce.Tag{Present: i == 1, ID: 9}}
		write := func(qp roce.QPN) []byte {
			bth := roce.BTH{Opcode: roce.WriteMiddle, DestQP: qp}
			return roce.Encode(nil, &flow, &roce.Packet{BTH: bth, Payload: make([]byte, 4096*i)})
		}
		manage := func(m cm.Message) []byte {
			packet := m.Packet(0, new([cm.MessageLen]byte))
			return roce.Encode(nil, &flow, &packet)
		}
		request := manage(cm.Message{Type: cm.REQ})
		report := write(17)[:flow.HeaderLen()+4]
		report[flow.HeaderLen()-5]++ // the destination port
		labtest.Check(t, p.Divert(netip.AddrPortFrom(to, datapath.UDPPort+1)))
		for linear := range flow.HeaderLen() + 4 {
			for name, c := range map[string]struct {
				frame []byte
				want  uint32
			}{
				"ours": {write(17), xdpRedirect}, "another's": {write(18), xdpPass}, "a REQ": {request, xdpPass},
				"our REP":       {manage(cm.Message{Type: cm.REP, RemoteID: 5}), xdpRedirect},
				"another's REP": {manage(cm.Message{Type: cm.REP, RemoteID: 6}), xdpPass},
			} {
				if got, _ := run(c.frame, linear); got != c.want {
					t.Fatalf("%s for %v, with %d linear bytes: verdict %d", name, to, linear, got)
				}
			}
			if copies := p.Requests.Receive(); len(copies) != 1 || !bytes.Equal(copies[0], request) {
				t.Fatalf("with %d linear bytes the REQ was copied as %x", linear, copies)
			}
			if got, marked := run(report, linear); got != xdpRedirect || marked[0] != 0 {
				t.Fatalf("a report with %d linear bytes: verdict %d, %x", linear, got, marked)
			}
		}
	}
}
