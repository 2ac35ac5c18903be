package main

import (
	"fmt"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/workload/input"
)

// sharedKeys finds the flows of a query that have the same key, and so the same answer.
type sharedKeys struct {
	first  map[uint32]dta.Flow
	shared map[uint32]bool
}

// add says so the first time that a key turns out to be shared.
func (s *sharedKeys) add(key *input.Key) {
	if !key.IsFlow {
		return
	}
	if s.first == nil {
		s.first = map[uint32]dta.Flow{}
		s.shared = map[uint32]bool{}
	}
	switch first, seen := s.first[key.Number]; {
	case !seen:
		s.first[key.Number] = key.Flow
	case first != key.Flow && !s.shared[key.Number]:
		s.shared[key.Number] = true
		stderr.notice(fmt.Sprintf("the flows %v and %v share the key %d, so the store cannot tell them apart",
			first.String(), key.Flow.String(), key.Number))
	}
}
