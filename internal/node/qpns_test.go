package node

import (
	"testing"

	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/roce"
)

func TestNodesOfOneHostShareNoQPN(t *testing.T) {
	seen := map[roce.QPN]bool{}
	for range 100 { // two of so many random blocks would nearly always be the same
		s, err := newNode(Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		block := s.reserveQPNs()
		if seen[block.First] || block == endpoint.AllQPNs {
			t.Fatalf("%+v was not reserved", block)
		}
		seen[block.First] = true
	}
}
