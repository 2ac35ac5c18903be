package sender

import (
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/scenario"
)

// describeStore returns what the options and the collector have settled about the stream's stores.
func (st *Stream) describeStore() *scenario.StoreSummary {
	var s scenario.StoreSummary
	members := st.all()
	for _, member := range members {
		t := &member.qps[0].target
		if t.Primitive.Traits().Redundancy > 0 {
			s.Hash = scenario.Hash(dta.HashNames[t.Hash])
		}
		if len(members) == 1 {
			s.Slots = t.Slots
		}
	}
	return &s
}
