package units

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rocegen/rocegen/scenario"
)

// MaxSteps is the most steps of a load.
const MaxSteps = 1000

// AppendSteps reads rates with their times, as in 10k:1s,1Gbps:2s,0:500ms.
func AppendSteps(steps []scenario.Step, text string) ([]scenario.Step, error) {
	for item := range strings.SplitSeq(text, ",") {
		if len(steps) == MaxSteps {
			return nil, fmt.Errorf("there can be at most %d steps", MaxSteps)
		}
		step, err := parseStep(strings.TrimSpace(item))
		if err != nil {
			return nil, fmt.Errorf("step %d, %.40q: %w", len(steps)+1, item, err)
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// CheckStepTime says what is wrong with the time of a step.
func CheckStepTime(d time.Duration) error {
	const shortest, longest = time.Millisecond, 30 * 24 * time.Hour
	if d < shortest || d > longest {
		return fmt.Errorf("expected a time from %v to %.0fh, such as 500ms or 10s", shortest, longest.Hours())
	}
	return nil
}

func parseStep(text string) (step scenario.Step, err error) {
	rate, length, found := strings.Cut(text, ":")
	if !found {
		return step, fmt.Errorf("expected RATE:TIME, as in 10k:1s, or 0:TIME for a pause")
	}
	if value, ok := number(strings.TrimRight(rate, "bitps/% ")); !ok || value.Sign() != 0 {
		if step.Rate, err = ParseRate(strings.TrimSpace(rate)); err != nil {
			return step, err
		}
	}
	step.Duration, _ = ParseDuration(strings.TrimSpace(length)) // an error leaves 0
	return step, CheckStepTime(step.Duration)
}

// ParseDuration reads a time such as 500ms. A bare number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	return time.ParseDuration(text)
}
