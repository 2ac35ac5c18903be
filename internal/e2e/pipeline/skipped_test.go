package pipeline

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/scenario"
)

func TestSummariesCountTheRowsThatAreNoFlow(t *testing.T) {
	t.Parallel()
	path := filepath.Join(labtest.Root(), "internal/workload/input/testdata/argus-man.csv")
	for _, command := range []string{"send --backend null", "report 192.0.2.1 --backend null", "expect"} {
		got := labtest.Decode[scenario.InputCounts](labtest.Run(t, nil, command, "--json --input", path).OK("Argus"))
		if !maps.Equal(got.InputSkipped, map[string]uint64{"not_ip": 1, "status": 1}) {
			t.Errorf("%s: %v", command, got)
		}
	}
}
