package node

import (
	"fmt"
	"math/rand/v2"

	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/roce"
)

// reserveQPNs returns queue pair numbers that no other rocegen of this network namespace
// has. A collector takes a second connection from one address and number for a restart,
// and ends the first.
func (s *Node) reserveQPNs() endpoint.QPNRange {
	const blockLen, tries = 1 << 15, 1000
	all := endpoint.AllQPNs
	for range tries {
		first := all.First + roce.QPN(blockLen*rand.Uint32N(all.Count/blockLen))
		if name, err := files.TakeName(fmt.Sprint("qpns/", first)); err == nil {
			s.closers = append(s.closers, name)
			return endpoint.QPNRange{First: first, Count: blockLen}
		}
	}
	return all
}
