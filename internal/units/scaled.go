package units

import (
	"fmt"
	"math/big"
)

// ParseScaled reads a number from 0 to most, and returns scale times that, which must be whole.
func ParseScaled(text string, scale, most int64) (int64, error) {
	value, ok := number(text)
	if !ok || value.Cmp(big.NewRat(most, 1)) > 0 || !value.Mul(value, big.NewRat(scale, 1)).IsInt() {
		return 0, fmt.Errorf("expected a number from 0 to %d, in steps of %g", most, 1/float64(scale))
	}
	return value.Num().Int64(), nil
}
