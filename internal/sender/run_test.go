package sender

import (
	"testing"

	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

func TestARunAllocatesNothingForEachFrame(t *testing.T) {
	const reports, mostAllocations = 2_000_000, 200
	d, err := connect.New("", scenario.Options{Link: scenario.Link{Backend: scenario.Null}})
	labtest.Check(t, err)
	defer d.Close()
	labtest.Check(t, d.Open(t.Context(), node.Options{}))
	for _, name := range dta.PrimitiveNames {
		r := d.Request(connect.Deliver)
		r.Primitive = scenario.Primitive(name)
		if r.Traits().Records {
			r.Record, r.Ring, r.Batch = "t:le64=now,s:le64=seq,r:bytes44=random,c:le32=crc32", "offset=8,tail=le64@0",
				16
		}
		st, err := Connect(t.Context(), d, r, workload.Mix{})
		labtest.Check(t, err)
		load := Load{Workload: &workload.Generated{Count: reports}}
		// One run warms up, and the second counts.
		n := testing.AllocsPerRun(1, func() { labtest.Check(t, st.Run(t.Context(), load)) })
		if taken := st.Progress().Reports; n > mostAllocations || taken != 2*reports {
			t.Errorf("%s: %v allocations in a run; %d reports in two", name, n, taken)
		}
		labtest.Check(t, st.Close())
	}
}
