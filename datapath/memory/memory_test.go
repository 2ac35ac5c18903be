package memory_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/memory"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/roce"
)

func TestALinkAloneHearsItselfUnderAMappedAddress(t *testing.T) {
	link, err := memory.Open(memory.Options{Addresses: []netip.Addr{netip.MustParseAddr("::ffff:192.0.2.1")}})
	labtest.Check(t, err)
	defer link.Close()
	port := link.Ports()[0]
	labtest.Check(t, port.Claim(datapath.ClaimRest()))
	addr := netip.MustParseAddr("192.0.2.1")
	frame := roce.Encode(nil, &roce.Flow{Src: addr, Dst: addr}, &roce.Packet{BTH: roce.BTH{Opcode: roce.SendOnly}})
	copy(port.Reserve(1, len(frame)).At(0), frame)
	port.Commit(1)
	_, err = port.Flush()
	labtest.Check(t, err)
	if got := port.Receive(); len(got) != 1 || string(got[0]) != string(frame) {
		t.Errorf("received %x", got)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, options := range map[string]memory.Options{
		"not -1":          {Ports: -1},
		"not 5000":        {Ports: 5000},
		"zero netip.Addr": {Addresses: make([]netip.Addr, 1)},
	} {
		if _, err := memory.Open(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v", options, err)
		}
	}
}
