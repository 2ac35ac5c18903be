package reporter

import (
	"net/netip"

	"github.com/rocegen/rocegen/internal/dta"
)

// origins are the addresses of the reporters, which are numbered from 0. Reporters take the
// addresses in turn, and those that share one have a source port each.
type origins []netip.Addr

func (o origins) address(origin int) netip.Addr { return o[origin%len(o)] }

// assign gives the datagrams of the reports from the index at on to their reporters.
func (o *Options) assign(datagrams []Datagram, p dta.Primitive, reports *dta.Reports, at int) {
	switch {
	case len(o.From) > 1 && (o.ByKey || reports.Reporter == 0):
		for i := range datagrams {
			datagrams[i].origin = ownerOf(p, reports.Keys[at+i], len(o.From))
		}
	case reports.Reporter != 0:
		for i := range datagrams {
			datagrams[i].origin = int(reports.Reporter) - 1
		}
	}
}

// ownerOf returns which of some reporters sends the reports for a key, or a list.
func ownerOf(p dta.Primitive, key uint32, reporters int) int {
	const golden = 0x9e3779b9 // its multiples spread evenly over 32 bits
	if p.Traits().Lists {
		return int(key % uint32(reporters))
	}
	return int(uint64(key*golden) * uint64(reporters) >> 32)
}

// SourceSummary is what the reporter at one of many addresses has done.
type SourceSummary struct {
	Address netip.Addr `json:"address"`
	Reports uint64     `json:"reports"`
	// Confirmed is there with Retransmit, and the rate then counts only those.
	Confirmed        *uint64 `json:"reports_confirmed,omitempty"`
	Retransmits      uint64  `json:"retransmits"`
	ReportsPerSecond float64 `json:"reports_per_second"`
	Error            string  `json:"error,omitempty"`
}

// Sources returns the counts of each address, or nil if there is only one. Call it after Run.
func (r *Reporter) Sources() (sources []SourceSummary) {
	seconds := r.Summary().Seconds
	for i, delivered := range r.sentBy {
		s := SourceSummary{Address: r.options.From[i], Reports: delivered}
		if r.group != nil {
			m := r.group.members[i]
			delivery := m.delivery()
			s = SourceSummary{Address: s.Address, Reports: delivery.Reports, Confirmed: &delivery.Confirmed}
			s.Retransmits = delivery.Resent
			delivered = delivery.Confirmed
			if !m.alive() {
				s.Error = m.failure.Error()
			}
		}
		if seconds > 0 {
			s.ReportsPerSecond = float64(delivered) / seconds
		}
		sources = append(sources, s)
	}
	return sources
}
