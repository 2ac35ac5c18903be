package expect

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/verify"
)

// A sender takes some settings from its collector or its link, and expect hears neither. So where
// the memory differs, the run is played again with other values of those that the user left open.

// likelyQPs are the numbers of queue pairs that are tried.
var likelyQPs = []int{2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64, 128, 256, 512, 1024}

// Summarize compares a store that Play returned with the collector's memory, if that was given.
// Its error matches ErrDifferent.
func (r *Run) Summarize(ctx context.Context, s *Store) (Summary, error) {
	summary := s.summary()
	summary.InputCounts = r.load.File.Counts()
	if summary.Different == 0 {
		return summary, nil
	}
	err := fmt.Errorf("%w from what the run must leave in %d of %d slots, first in %s",
		ErrDifferent, summary.Different, summary.Slots, summary.Differences[0].Place(r.target.Primitive))
	if summary.WouldMatch = r.match(ctx, &summary); summary.WouldMatch != "" {
		err = fmt.Errorf("%w; it would be the same with %s", err, summary.WouldMatch)
	}
	return summary, err
}

// variant is the run with some other flags.
type variant struct {
	Run
	flags []string
	// wrong is the share of its written slots that differ.
	wrong float64
}

// match returns the flags with which the memory is the same, or "".
func (r *Run) match(ctx context.Context, first *Summary) string {
	const mostReports, fewestPlays = 1 << 26, 3
	if r.load.File != nil && r.load.File.IsPipe() { // a pipe can be read only once
		return ""
	}
	if verify.Empty(r.options.Found) {
		return ""
	}
	plays := max(fewestPlays, mostReports/max(1, first.Reports))
	best := variant{Run: *r, wrong: wrongShare(first)}
	try := func(variants []variant) {
		for _, v := range variants {
			if best.wrong == 0 || plays == 0 || v.fit() != nil {
				continue
			}
			plays--
			if s, err := v.Play(ctx, nil); err == nil {
				summary := s.summary()
				if v.wrong = wrongShare(&summary); v.wrong < best.wrong {
					best = v
				}
			}
		}
	}
	// A wrong layout spoils most slots, and a wrong number of queue pairs only the shared ones.
	if best.wrong > 0.25 {
		try(best.otherLayouts())
	}
	try(best.otherQPs())
	if best.wrong > 0 {
		return ""
	}
	return strings.Join(best.flags, " ")
}

func wrongShare(s *Summary) float64 { return float64(s.Different) / float64(max(1, s.Written)) }

func (v variant) with(setting *option.Row, value string) variant {
	v.flags = append(slices.Clip(v.flags), "--"+setting.Flag, value)
	return v
}

// otherLayouts varies the hash and the length of the data. An input has a length of its own.
func (v variant) otherLayouts() (variants []variant) {
	p := v.target.Primitive
	traits := p.Traits()
	variants = []variant{v}
	for hash := range dta.Hash(len(dta.HashNames)) {
		if traits.Redundancy > 0 && v.sender.Hash == "" && hash != v.target.Hash {
			other := v.with(option.Hash, hash.String())
			other.target.Hash = hash
			variants = append(variants, other)
		}
	}
	hashed := variants
	for size := 1; size <= traits.MaxSize && dta.SizesOf(&v.sender).Of(p) == 0 && v.load.File == nil; size++ {
		for _, base := range hashed {
			if p.TakesSize(size) && size != v.target.Size {
				other := base.with(option.SizeOf(p), strconv.Itoa(size))
				other.target.Size = size
				variants = append(variants, other)
			}
		}
	}
	return variants[1:]
}

func (v variant) otherQPs() (variants []variant) {
	if v.sender.QueuePairs != 0 || v.target.Primitive.Traits().Redundancy == 0 || v.target.Effect().Atomic {
		return nil
	}
	for _, qps := range likelyQPs {
		other := v.with(option.QueuePairs, strconv.Itoa(qps))
		other.sender.QueuePairs = qps
		variants = append(variants, other)
	}
	return variants
}
