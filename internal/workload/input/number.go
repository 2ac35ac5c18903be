package input

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
)

var errTooLarge = errors.New("does not fit")

var (
	decimalForm  = regexp.MustCompile(`^\+?(\d+)(?:\.0+)?$`)
	hexForm      = regexp.MustCompile(`^0[xX]([[:xdigit:]]+)$`)
	dottedForm   = regexp.MustCompile(`^(\d{1,3})\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})$`)
	scienceForm  = regexp.MustCompile(`^\+?(\d)(?:\.(\d+))?[eE]\+?(\d{1,3})$`)
	exponentForm = regexp.MustCompile(`^[+-]?[\d.,]+[eE][+-]?\d+$`)
	// Thousands with dots between them can also be read as 1.0, or as an address
	// that is padded with zeros.
	thousandsForm = regexp.MustCompile(
		`^[1-9]\d{0,2}\.000$|^[1-4]\.(?:0\d\d\.\d{3}\.\d{3}|\d{3}\.0\d\d\.\d{3}|\d{3}\.\d{3}\.0\d\d)$`)
)

// parseNumber fills to with a number, big-endian. what names it in an error.
func parseNumber(to []byte, what string, text []byte) error {
	n, plain := plainNumber(text)
	if !plain { // many tools write counts as floats
		n, plain = plainNumber(bytes.TrimSuffix(text, []byte(".0")))
	}
	if plain && (len(to) >= 8 || n>>(8*len(to)) == 0) {
		for i := len(to) - 1; i >= 0; i-- {
			to[i] = byte(n)
			n >>= 8
		}
		return nil
	}
	value, advice := anyNumber(text)
	const shown = 80
	switch {
	case value == nil:
		return fmt.Errorf("the %s %.*q %s", what, shown, text, advice)
	case value.BitLen() > 8*len(to):
		return fmt.Errorf("the %s %s %w in %d bits", what, text[:min(len(text), shown)], errTooLarge, 8*len(to))
	}
	value.FillBytes(to)
	return nil
}

// plainNumber reads the usual case quickly: up to 19 decimal digits.
func plainNumber(text []byte) (n uint64, ok bool) {
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	return n, len(text) > 0 && len(text) < 20
}

// anyNumber returns the number, or else what is wrong with the text.
func anyNumber(text []byte) (value *big.Int, advice string) {
	if m := hexForm.FindSubmatch(text); m != nil {
		value, _ = new(big.Int).SetString(string(m[1]), 16)
		return value, ""
	}
	if thousandsForm.Match(text) {
		return nil, "is ambiguous: its dots may separate thousands; write plain digits, or an address without padding"
	}
	if m := decimalForm.FindSubmatch(text); m != nil {
		value, _ = new(big.Int).SetString(string(m[1]), 10)
		return value, ""
	}
	if m := scienceForm.FindSubmatch(text); m != nil {
		// Only with every digit written out is it sure not to have been rounded.
		exponent, _ := strconv.Atoi(string(m[3]))
		if exponent <= len(m[2]) && len(bytes.TrimRight(m[2], "0")) <= exponent {
			value, _ = new(big.Int).SetString(string(m[1])+string(m[2][:exponent]), 10)
			return value, ""
		}
	}
	if m := dottedForm.FindSubmatch(text); m != nil {
		var address [4]byte
		for i := range address {
			n, err := strconv.ParseUint(string(m[i+1]), 10, 8)
			address[i] = byte(n)
			if err != nil {
				return nil, "is no IPv4 address; write a number without separators"
			}
		}
		return new(big.Int).SetBytes(address[:]), ""
	}
	switch {
	case exponentForm.Match(text):
		return nil, "has an exponent, so it may have been rounded; format the column as whole numbers or text, " +
			"and save it again"
	case bytes.HasPrefix(text, []byte("-")):
		return nil, "has a minus sign; numbers start at 0"
	}
	return nil, "is no whole number; write decimal digits without separators, 0x and hexadecimal digits, " +
		"or a dotted IPv4 address"
}
