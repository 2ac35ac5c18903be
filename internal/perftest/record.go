package perftest

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/rocegen/rocegen/roce"
)

// Record describes one side of a queue pair.
type Record struct {
	// Reads is how many READs and atomics that side serves at once.
	Reads uint16
	QPN   roce.QPN
	// PSN is the first that that side sends.
	PSN  roce.PSN
	RKey roce.RKey
	Addr uint64
	GID  netip.Addr
}

// form is how a record is written. Its value is the length.
type form int

const (
	// textForm is for TCP: hexadecimal fields that each end in a colon, and a NUL.
	textForm form = 108
	// The others are for -R, and big-endian. Only the GID lies elsewhere in the long one.
	shortForm form = 56
	longForm  form = 64
)

// Offsets in the binary forms.
const (
	readsAt, qpnAt, psnAt, rkeyAt, addrAt = 4, 8, 12, 16, 24
	// afterGID is the GID and all that follows it.
	afterGID = 24
)

func (f form) encode(r *Record) []byte {
	gid := r.GID.As16()
	if f == textForm {
		b := fmt.Appendf(nil, "0000:%04x:%06x:%06x:%08x:%016x:",
			r.Reads, uint32(r.QPN), uint32(r.PSN), uint32(r.RKey), r.Addr)
		for _, part := range gid {
			b = fmt.Appendf(b, "%02x:", part)
		}
		return append(b, "00000000:\x00"...)
	}
	b := make([]byte, f)
	be.PutUint32(b[readsAt:], uint32(r.Reads))
	be.PutUint32(b[qpnAt:], uint32(r.QPN))
	be.PutUint32(b[psnAt:], uint32(r.PSN))
	be.PutUint32(b[rkeyAt:], uint32(r.RKey))
	be.PutUint64(b[addrAt:], r.Addr)
	copy(b[f-afterGID:], gid[:])
	return b
}

// decode takes the form from the length.
func decode(b []byte) (Record, error) {
	switch form(len(b)) {
	case textForm:
		return decodeText(string(b))
	case shortForm, longForm:
		return Record{
			Reads: be.Uint16(b[readsAt+2:]),
			QPN:   roce.QPN(be.Uint32(b[qpnAt:]) & roce.Mask24),
			PSN:   roce.PSN(be.Uint32(b[psnAt:]) & roce.Mask24),
			RKey:  roce.RKey(be.Uint32(b[rkeyAt:])),
			Addr:  be.Uint64(b[addrAt:]),
			GID:   netip.AddrFrom16([16]byte(b[len(b)-afterGID:])).Unmap(),
		}, nil
	}
	return Record{}, fmt.Errorf("a message of %d bytes %w the record of a queue pair", len(b), ErrMismatch)
}

func decodeText(text string) (Record, error) {
	widths := [...]int{16, 16, 24, 24, 32, 64} // in bits; the GID's bytes follow
	var values [len(widths) + 16]uint64
	var gid [16]byte
	fields := strings.Split(text, ":")
	for i := range values {
		width := 8
		if i < len(widths) {
			width = widths[i]
		}
		var err error
		if values[i], err = strconv.ParseUint(fields[min(i, len(fields)-1)], 16, width); err != nil {
			return Record{}, fmt.Errorf("the message %q %w the record of a queue pair", text, ErrMismatch)
		}
		if i >= len(widths) {
			gid[i-len(widths)] = byte(values[i])
		}
	}
	return Record{
		Reads: uint16(values[1]), QPN: roce.QPN(values[2]), PSN: roce.PSN(values[3]), RKey: roce.RKey(values[4]),
		Addr: values[5], GID: netip.AddrFrom16(gid).Unmap(),
	}, nil
}
