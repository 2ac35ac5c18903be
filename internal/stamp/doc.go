// Package stamp owns the quick way to build frames. A [Template] is built once
// for one queue pair and one [Shape], and then stamps out batches in which only
// the PSN, the address and the payload change. A [Segmenter] builds the frames of
// longer messages. Property tests hold both equal to [roce.Encode], at every SIMD level.
package stamp

import "encoding/binary"

// Where the patched fields lie, from the start of the BTH, and the ICRC's length.
const (
	psnOffset     = 8
	addrOffset    = 12 // in the RETH and in the AtomicETH
	operandOffset = 24 // of a FETCH_ADD
	bthLen        = 12
	rethLen       = 16
	immediateLen  = 4
	icrcLen       = 4

	ethernetLen = 14
	vlanLen     = 4

	ackReqBit = 0x80 // in the byte at psnOffset
)

var be, le = binary.BigEndian, binary.LittleEndian

// padLen returns the zero bytes that bring a payload to a multiple of four.
func padLen(payload int) int { return -payload & 3 }
