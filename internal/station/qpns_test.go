package station

import (
	"testing"

	"github.com/rocegen/rocegen/internal/endpoint"
	"github.com/rocegen/rocegen/roce"
)

func TestStationsOfOneHostShareNoQPN(t *testing.T) {
	seen := map[roce.QPN]bool{}
	for range 100 { // two of so many random blocks would nearly always be the same
		s, err := newStation(Options{})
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
