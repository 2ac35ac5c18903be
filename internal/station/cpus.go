package station

import "github.com/rocegen/rocegen/internal/host"

// ParseList reads a list of queues or CPUs, such as "0,4-7".
func ParseList(text string) ([]int, error) { return host.ParseList(text) }

// placeWorkers returns the CPUs of each worker. Workers in memory are not pinned.
func (s *Station) placeWorkers(isCollector bool) ([][]int, error) {
	o := &s.Options
	if o.Network != nil {
		return make([][]int, len(o.Queues)), nil
	}
	return host.Place(host.Workers{
		Interface: s.Path.Wire, Queues: o.Queues, CPUs: o.CPUs, Collector: isCollector, Notice: o.Notice,
	})
}
