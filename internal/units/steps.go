package units

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rocegen/rocegen/internal/workload/pace"
)

// ParseSteps reads rates with their times, as in 10k:1s,1Gbps:2s,0:500ms.
func ParseSteps(text string) (steps []pace.Step, err error) {
	for item := range strings.SplitSeq(text, ",") {
		if len(steps) == pace.MaxSteps {
			return nil, fmt.Errorf("there can be at most %d steps", pace.MaxSteps)
		}
		step, err := parseStep(strings.TrimSpace(item))
		if err != nil {
			return nil, fmt.Errorf("step %d, %.40q: %w", len(steps)+1, item, err)
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func parseStep(text string) (step pace.Step, err error) {
	const shortest, longest = time.Millisecond, 30 * 24 * time.Hour
	rate, length, found := strings.Cut(text, ":")
	if !found {
		return step, fmt.Errorf("expected RATE:TIME, as in 10k:1s, or 0:TIME for a pause")
	}
	if value, ok := number(strings.TrimRight(rate, "bitps/% ")); !ok || value.Sign() != 0 {
		if step.Rate, err = ParseRate(strings.TrimSpace(rate)); err != nil {
			return step, err
		}
	}
	step.Duration, err = ParseDuration(strings.TrimSpace(length))
	if err != nil || step.Duration < shortest || step.Duration > longest {
		return step, fmt.Errorf("expected a time from %v to %.0fh, such as 500ms or 10s", shortest, longest.Hours())
	}
	return step, nil
}

// ParseDuration reads a time such as 500ms. A bare number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	return time.ParseDuration(text)
}
