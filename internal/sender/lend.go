package sender

import (
	"cmp"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/roce"
)

// Lent is a connected queue pair, for code that sends requests of its own making on it.
type Lent struct {
	Flow roce.Flow
	// LocalQPN is 0 for a queue pair that was set up by other means, whose peer decides it.
	LocalQPN, RemoteQPN roce.QPN
	// PSN is the one that the peer expects next.
	PSN    roce.PSN
	MTU    roce.MTU
	Region dta.Region
	// NoResources says that the peer's REP grants no READ or atomic.
	NoResources bool
}

// Lend describes the queue pairs of a stream that will run no load. Their requesters stay idle, and must
// not be shown the answers to the borrower's requests.
func (st *Stream) Lend() (lent []Lent) {
	for _, qp := range st.qps {
		qp.worker.Call(func(clock.Time) {
			c := qp.conn
			l := Lent{
				Flow: c.Flow, RemoteQPN: c.RemoteQPN, PSN: c.Requester.PSN(), MTU: c.Requester.MTU(), Region: qp.region,
			}
			l.Region.Len = cmp.Or(st.options.RegionLen, l.Region.Len)
			if c.CM != nil {
				l.LocalQPN = c.LocalQPN
				l.NoResources = qp.reply.ResponderResources == 0
			}
			lent = append(lent, l)
		})
	}
	return lent
}

// NotListening reports whether a connection failed because nothing listens on its port.
func NotListening(err error) bool { return rejectedFor(err, cm.InvalidService) }
