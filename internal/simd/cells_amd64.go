package simd

import "golang.org/x/sys/cpu"

// Cells returns how many bytes precede the first quote, LF or CR, and how many delimiters are among them. It
// puts their places in ends, but for the last CellsSlack elements, whose values mean nothing.
func Cells(b []byte, delimiter byte, ends []uint16) (length, delimiters int, done bool) {
	if !vectors || !cpu.X86.HasBMI1 || len(b) < 64 || len(ends) < CellsSlack {
		return 0, 0, false
	}
	length, delimiters = cells(&b[0], len(b)&^63, delimiter, &ends[0], len(ends)-CellsSlack)
	return length, delimiters, length >= 0
}

//go:noescape
func cells(b *byte, n int, delimiter byte, ends *uint16, wanted int) (length, delimiters int)
