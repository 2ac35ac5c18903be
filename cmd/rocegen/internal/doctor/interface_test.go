package doctor

import (
	"testing"

	"github.com/rocegen/rocegen/internal/host/nic"
)

func TestALossyClassIsToldTheLosslessOne(t *testing.T) {
	byTag := nic.PFC{Lossless: []uint8{3}}
	byDSCP := nic.PFC{Lossless: []uint8{3}, ByDSCP: map[uint8]uint8{8: 1, 26: 3}}
	unmapped := nic.PFC{Lossless: []uint8{3}, ByDSCP: map[uint8]uint8{8: 1}}
	for _, c := range []struct {
		pfc       nic.PFC
		dscp, pcp uint8
		fix       string
	}{
		{byTag, 0, 3, ""},
		{byTag, 26, 0, "rocegen send --pcp 3"},
		{byDSCP, 26, 0, ""},
		{byDSCP, 0, 3, "rocegen send --dscp 26"},
		{unmapped, 26, 0, "sudo dcb app add dev eth1 dscp-prio 26:3"},
	} {
		if got := judgePFC("eth1", c.pfc, c.dscp, c.pcp); got.Fix != c.fix || (got.Status == OK) != (c.fix == "") {
			t.Errorf("%+v: %+v", c, got)
		}
	}
}
