package connect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/roce"
)

// RegionFrom says where in a peer's message its region is told. The zero RegionFrom
// reads nothing.
type RegionFrom struct {
	// InSend says that the message is the first SEND, and not the REP's private data.
	InSend          bool
	Addr, Len, RKey Field
}

// Field is a number in a message. Its Width in bytes is 0 if it is not there.
type Field struct {
	Offset, Width int
	BigEndian     bool
}

// RegionFromExample is what messages suggest after "rep:" or "send:".
const RegionFromExample = "addr=be64@0,rkey=be32@8,len=be32@12"

var fieldSyntax = regexp.MustCompile(`^(addr|len|rkey)=(be|le)(32|64)@(\d{1,9})$`)

// ParseRegionFrom reads a text such as "rep:" + RegionFromExample.
func ParseRegionFrom(text string) (from RegionFrom, err error) {
	message, list, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(text, " ", "")), ":")
	room := map[string]int{"rep": cm.ReplyPrivateLen, "send": rc.InboxLen}[message]
	if room == 0 {
		return from, errors.New("expected rep: or send: and the fields, as in rep:" + RegionFromExample)
	}
	from.InSend = message == "send"
	fields := map[string]*Field{"addr": &from.Addr, "len": &from.Len, "rkey": &from.RKey}
	for item := range strings.SplitSeq(list, ",") {
		parts := fieldSyntax.FindStringSubmatch(item)
		if parts == nil || fields[parts[1]].Width != 0 {
			return from, fmt.Errorf("%q: expected addr, len or rkey, each once, with be32, be64, le32 or le64 and "+
				"an offset, as in %s", item, RegionFromExample)
		}
		bits, _ := strconv.Atoi(parts[3]) // the syntax has seen to both
		offset, _ := strconv.Atoi(parts[4])
		f := Field{Offset: offset, Width: bits / 8, BigEndian: parts[2] == "be"}
		if f.end() > room {
			return from, fmt.Errorf("%s ends at byte %d, and at most %d are read there", item, f.end(), room)
		}
		for name, other := range fields {
			if f.Offset < other.end() && other.Offset < f.end() {
				return from, fmt.Errorf("%s overlaps %s", item, name)
			}
		}
		*fields[parts[1]] = f
	}
	return from, nil
}

func (f Field) end() int { return f.Offset + f.Width }

// read returns otherwise for a field that is not there.
func (f Field) read(message []byte, otherwise uint64) uint64 {
	if f.Width == 0 {
		return otherwise
	}
	b := bytes.Clone(message[f.Offset:f.end()])
	if f.BigEndian {
		slices.Reverse(b)
	}
	return binary.LittleEndian.Uint64(append(b, 0, 0, 0, 0))
}

// read fills in the given region from a message.
func (from RegionFrom) read(message []byte, given dta.Region) (dta.Region, error) {
	if from == (RegionFrom{}) {
		return given, nil
	}
	end := max(from.Addr.end(), from.Len.end(), from.RKey.end())
	if end > len(message) {
		return given, fmt.Errorf("it has %d bytes, and the fields end at %d", len(message), end)
	}
	rkey := from.RKey.read(message, uint64(given.RKey))
	r := dta.Region{
		Addr: from.Addr.read(message, given.Addr), Len: from.Len.read(message, given.Len), RKey: roce.RKey(rkey),
	}
	if len(trimPadding(message)) == 0 {
		return r, errors.New("it holds nothing but zeros")
	}
	if rkey > math.MaxUint32 || r.Len > math.MaxInt64 || r.Addr+max(1, r.Len)-1 < r.Addr {
		return r, fmt.Errorf("address %#x, length %d and rkey %#x are no region", r.Addr, r.Len, rkey)
	}
	return r, nil
}

// trimPadding drops the zeros that fill up private data. They cannot be told from the data's own.
func trimPadding(private []byte) []byte { return bytes.TrimRight(private, "\x00") }

// showData returns a peer's bytes in hexadecimal, and also quoted if they are text.
func showData(data []byte) string {
	const most = cm.ReplyPrivateLen
	shown := fmt.Sprintf("%x", data[:min(len(data), most)])
	switch {
	case len(data) == 0:
		return "nothing"
	case len(data) > most:
		return shown + "…"
	case !bytes.ContainsFunc(data, func(r rune) bool { return r < ' ' || r > '~' }):
		return fmt.Sprintf("%s (%q)", shown, data)
	}
	return shown
}
