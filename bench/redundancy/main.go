// Redundancy reproduces Figure 12 of the DTA paper: the share of Key-Write keys
// that a query still finds, by load and number of copies. It measures through the
// send, collect and query commands, between two private network namespaces, and
// so must run as root.
//
// It prints a table and can draw it. The exit status is 1 if a cell is further from
// its reference than the tolerance.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
)

// tolerance is in percentage points.
const tolerance = 0.6

var copyCounts = [...]int{1, 2, 4, 8}

// scheme is a hash scheme with the percentages expected of it, by load and then
// by copyCounts.
type scheme struct {
	hash, source string
	expected     map[float64][len(copyCounts)]float64
}

var schemes = []scheme{
	// Read off the paper's figure, to about 0.3.
	{"independent", "paper", map[float64][4]float64{
		0.1: {95.2, 98.9, 99.7, 99.9}, 0.2: {90.7, 96.0, 97.5, 96.5}, 0.5: {78.6, 83.1, 79.6, 64.6},
		1: {63.4, 61.9, 50.2, 33.9},
	}},
	// From a simulation of the switch's hashes.
	{"dta", "simulation", map[float64][4]float64{0.1: {95.1, 90.7, 82.4, 68.8}, 0.5: {78.8, 63.4, 43.3, 24.5}}},
}

// loads are keys written over slots.
var loads = [...]float64{0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1}

// shares holds percentages of keys found, by loads and then by copyCounts.
type shares [len(loads)][len(copyCounts)]float64

func main() {
	binary := flag.String("rocegen", "bin/rocegen", "the binary to measure")
	seeds := flag.Int("seeds", 3, "runs to take the mean of")
	picture := flag.String("picture", "", "draw the result in this .svg or .png file")
	flag.Parse()
	if err := run(os.Stdout, *binary, max(1, *seeds), *picture); err != nil {
		fmt.Fprintln(os.Stderr, "redundancy:", err)
		os.Exit(1)
	}
}

func run(w io.Writer, binary string, seeds int, picture string) (missed error) {
	var measured []shares
	fmt.Fprintln(w, "| Hash | Load | 1 copy | 2 copies | 4 copies | 8 copies |\n|---|---|---|---|---|---|")
	for _, s := range schemes {
		found, err := measure(binary, s.hash, seeds)
		if err != nil {
			return err
		}
		measured = append(measured, found)
		missed = errors.Join(missed, s.print(w, &found))
	}
	if picture != "" {
		return errors.Join(missed, drawPicture(picture, measured))
	}
	return missed
}

// print puts each expected value in brackets, and names the cells that miss it.
func (s *scheme) print(w io.Writer, found *shares) (missed error) {
	for i, load := range loads {
		expected, ok := s.expected[load]
		if !ok {
			continue
		}
		fmt.Fprintf(w, "| `%s` | %.1f |", s.hash, load)
		for n, want := range expected {
			fmt.Fprintf(w, " %.1f (%.1f) |", found[i][n], want)
			if math.Abs(found[i][n]-want) > tolerance {
				missed = errors.Join(missed, fmt.Errorf("%s, load %v, %d copies: %.2f%% found, not %.1f%%",
					s.hash, load, copyCounts[n], found[i][n], want))
			}
		}
		fmt.Fprintln(w)
	}
	return missed
}
