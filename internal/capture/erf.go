package capture

import (
	"bytes"
	"slices"
	"time"
)

// Endace's Extensible Record Format is a file of its own, and also a link type in pcap.

const (
	erfHeaderLen = 16
	erfMore      = 0x80 // in a type: an extension header follows
	erfMetadata  = 27
	erfPadding   = 48
)

func (f *Frame) erfEthernet(b []byte) {
	f.Data = skip(b, 2) // padding
	f.ethernet(f.Data)
}

// erfTypes has the function that takes off the link header in each type of record.
var erfTypes = map[byte]func(*Frame, []byte){
	1: (*Frame).serial, 10: (*Frame).serial, 15: (*Frame).serial, 19: (*Frame).serial,
	2: (*Frame).erfEthernet, 11: (*Frame).erfEthernet, 16: (*Frame).erfEthernet, 20: (*Frame).erfEthernet,
	21: func(f *Frame, b []byte) { f.InfiniBand, f.Network = true, b },
	22: (*Frame).rawIP, 23: (*Frame).rawIP,
}

// isERF reports whether a file starts with a record's header. The format has no magic number, so the type
// must be known, the lengths must agree, and there must be a byte that text lacks.
func isERF(b []byte) bool {
	const mostAdded = 256 // by the headers and padding
	if len(b) < erfHeaderLen || bytes.HasPrefix(b, []byte("\xff\xfe")) || slices.Min(b[8:erfHeaderLen]) >= '\t' {
		return false
	}
	kind, recordLen, wireLen := b[8]&^erfMore, int(be.Uint16(b[10:])), int(be.Uint16(b[14:]))
	return (erfTypes[kind] != nil || kind == erfMetadata) && recordLen > erfHeaderLen && recordLen <= wireLen+mostAdded
}

func (r *Reader) erfRecord() error {
	for {
		b, err := r.peek(erfHeaderLen)
		if err != nil {
			return err
		}
		length := int(be.Uint16(b[10:]))
		if length < erfHeaderLen {
			return r.damaged("a record length of %d bytes cannot be right", length)
		}
		if b, err = r.take(length); err != nil {
			return err
		}
		if kind := b[8] &^ erfMore; kind != erfMetadata && kind != erfPadding {
			r.frame.Time = time.Unix(int64(le.Uint32(b[4:])), (int64(le.Uint32(b))*1e9+1<<31)>>32)
			r.frame.set(linkERF, b, length)
			return nil
		}
	}
}

// erf takes off a record's header.
func (f *Frame) erf(b []byte) {
	const extensionLen = 8
	if len(b) < erfHeaderLen {
		return
	}
	kind := b[8]
	f.Interface = uint64(b[9] & 3)
	length := int(be.Uint16(b[14:]))
	b = b[erfHeaderLen:]
	for last := kind; last&erfMore != 0; b = b[extensionLen:] {
		if len(b) < extensionLen {
			return
		}
		last = b[0]
	}
	takeOff := erfTypes[kind&^erfMore]
	if f.unknownLink = takeOff == nil; f.unknownLink {
		return
	}
	f.Data = b
	takeOff(f, b)
	f.Length = max(length, len(f.Data))
	f.Cut = f.Cut || length > len(f.Data)
}
