package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func TestEveryCellIsWithinTheTolerance(t *testing.T) {
	labtest.NeedRoot(t)
	var table strings.Builder
	picture := filepath.Join(t.TempDir(), "found.svg")
	err := run(&table, labtest.Binary(t), 1, picture)
	t.Log("\n", table.String())
	labtest.Check(t, err)
	svg, _ := os.ReadFile(picture)
	if strings.Count(table.String(), "(") != 24 || !strings.Contains(string(svg), "redundancy 8") {
		t.Error("a cell or the picture is missing")
	}
}

func TestACellThatIsOffIsNamed(t *testing.T) {
	s := scheme{hash: "dta", expected: map[float64][4]float64{loads[0]: {0, 0.5, 0.7, 0}}}
	err := s.print(io.Discard, new(shares))
	if err == nil || err.Error() != "dta, load 0.05, 4 copies: 0.00% found, not 0.7%" {
		t.Error(err)
	}
}
