package capture

import (
	"encoding/binary"
	"time"
)

var be, le = binary.BigEndian, binary.LittleEndian

const pcapHeaderLen = 16 // of a record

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
	const fileHeaderLen = 24
	header, err := r.take(fileHeaderLen)
	if err != nil {
		return err
	}
	order, unit, _ := pcapMagic(header)
	link := linkType(order.Uint32(header[20:])) // the upper bits tell of a frame check sequence
	if !link.known() {
		return link.refuse()
	}
	if order == binary.ByteOrder(le) {
		r.bulk = &Bulk{interfaces: []source{{link: link, tick: int64(unit)}}}
	}
	r.next = (&pcap{Reader: r, link: link, unit: int64(unit), bigEndian: order == binary.ByteOrder(be)}).record
	return nil
}

// pcap is what the header of a file tells of its records.
type pcap struct {
	*Reader
	link      linkType
	unit      int64
	bigEndian bool // the calls of a binary.ByteOrder would cost more than the rest of a record
}

func (p *pcap) word(b []byte) uint32 {
	if p.bigEndian {
		return be.Uint32(b)
	}
	return le.Uint32(b)
}

func (p *pcap) record() error {
	b, err := p.peek(pcapHeaderLen)
	if err != nil {
		return err
	}
	captured := p.word(b[8:])
	if captured > MaxRecord {
		return p.damaged("a record length of %d bytes is past the limit of %d", captured, MaxRecord)
	}
	if b, err = p.take(pcapHeaderLen + int(captured)); err != nil {
		return err
	}
	p.frame.Time = time.Unix(int64(p.word(b)), int64(p.word(b[4:]))*p.unit)
	p.frame.set(p.link, b[pcapHeaderLen:], int(p.word(b[12:])))
	return nil
}
