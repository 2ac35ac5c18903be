package analyze

import (
	"encoding/binary"
	"math/bits"

	"github.com/rocegen/rocegen/internal/decode"
	"github.com/rocegen/rocegen/roce"
)

// icrcs sorts the bad ICRCs of a flow by their cause.
type icrcs struct {
	zero, wrong tally
	// mended counts those of wrong that another UDP source port would make valid.
	mended       uint64
	seen, actual uint16 // the ports of the latest of those
}

func (c *icrcs) add(f *decode.Frame) {
	if f.Check != decode.Bad || f.Covered == nil {
		return
	}
	if f.ICRC == 0 {
		c.zero.add(f)
		return
	}
	// One frame that no port mends settles that the flow was not rewritten.
	c.wrong.add(f)
	if f.V1 || c.mended != c.wrong.count-1 {
		return
	}
	if port, ok := sourcePort(&f.Frame, c.actual); ok {
		c.mended++
		c.seen = f.SrcPort
		c.actual = port
	}
}

// sourcePort returns the UDP source port under which the frame's ICRC is valid.
// The CRC is linear, so each bit of the port flips a fixed set of its bits, and
// elimination finds the bits to flip.
func sourcePort(f *roce.Frame, guess uint16) (uint16, bool) {
	const udpLen = 8
	field := f.Covered[len(f.Covered)-len(f.Transport)-udpLen:]
	defer binary.BigEndian.PutUint16(field, f.SrcPort)
	with := func(port uint16) uint32 {
		binary.BigEndian.PutUint16(field, port)
		return roce.ICRC(f.Covered, false)
	}
	if with(guess) == f.ICRC {
		return guess, true
	}
	type flip struct {
		crc  uint32
		port uint16
	}
	var byTopBit [33]flip
	reduce := func(x flip) flip {
		for byTopBit[bits.Len32(x.crc)].crc != 0 {
			row := byTopBit[bits.Len32(x.crc)]
			x = flip{x.crc ^ row.crc, x.port ^ row.port}
		}
		return x
	}
	base := with(0)
	for bit := range 16 {
		row := reduce(flip{with(1<<bit) ^ base, 1 << bit})
		byTopBit[bits.Len32(row.crc)] = row
	}
	rest := reduce(flip{crc: f.ICRC ^ base})
	return rest.port, rest.crc == 0
}
