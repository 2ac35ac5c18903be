package units

import (
	"fmt"
	"strconv"
	"strings"
)

// MostListed bounds the numbers in a list of queues or CPUs, and its length.
const MostListed = 1024

// ParseList reads a list such as "0,4-7", as the kernel writes lists of CPUs.
func ParseList(text string) ([]int, error) {
	var list []int
	for item := range strings.SplitSeq(text, ",") {
		first, last, ok := parseNumbers(strings.TrimSpace(item))
		if !ok || len(list)+last-first >= MostListed {
			return nil, fmt.Errorf("expected numbers from 0 to %d and ranges, as in 0,4-7", MostListed-1)
		}
		for n := first; n <= last; n++ {
			list = append(list, n)
		}
	}
	return list, nil
}

func parseNumbers(text string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.Atoi(from)
	last, lastErr := strconv.Atoi(to)
	return first, last, firstErr == nil && lastErr == nil && first <= last && last < MostListed
}

// Choices lists sizes or names for a message, with "or" before the last.
func Choices[Choice int | string](choices []Choice) string {
	var words []string
	for _, choice := range choices {
		words = append(words, fmt.Sprint(choice))
	}
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
