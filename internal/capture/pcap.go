package capture

import (
	"encoding/binary"
	"time"
)

var be, le = binary.BigEndian, binary.LittleEndian

func isPcap(start []byte) bool {
	if len(start) < 4 {
		return false
	}
	_, _, is := pcapMagic(start)
	return is
}

// pcapMagic returns the byte order of a pcap file and the unit of its fractions.
func pcapMagic(b []byte) (binary.ByteOrder, time.Duration, bool) {
	for _, order := range []binary.ByteOrder{le, be} {
		switch order.Uint32(b) {
		case 0xa1b2c3d4:
			return order, time.Microsecond, true
		case 0xa1b23c4d:
			return order, time.Nanosecond, true
		}
	}
	return nil, 0, false
}

func (r *Reader) startPcap() error {
	const fileHeaderLen, recordHeaderLen = 24, 16
	header, err := r.take(fileHeaderLen)
	if err != nil {
		return err
	}
	order, unit, _ := pcapMagic(header)
	link := linkType(order.Uint32(header[20:])) // the upper bits tell of a frame check sequence
	if !link.known() {
		return link.refuse()
	}
	swapped := order == binary.ByteOrder(be)
	word := func(b []byte) uint32 { // a call of the interface would cost more than the rest of a record
		if swapped {
			return be.Uint32(b)
		}
		return le.Uint32(b)
	}
	r.next = func() error {
		b, err := r.peek(recordHeaderLen)
		if err != nil {
			return err
		}
		captured := word(b[8:])
		if captured > MaxRecord {
			return r.damaged("a record length of %d bytes is past the limit of %d", captured, MaxRecord)
		}
		if b, err = r.take(recordHeaderLen + int(captured)); err != nil {
			return err
		}
		r.frame.Time = time.Unix(int64(word(b)), int64(word(b[4:]))*int64(unit))
		r.frame.set(link, b[recordHeaderLen:], int(word(b[12:])))
		return nil
	}
	return nil
}
