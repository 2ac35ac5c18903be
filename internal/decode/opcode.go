package decode

import (
	"encoding/binary"
	"strings"

	"github.com/rocegen/rocegen/roce"
)

// The opcodes that dump reads and rocegen neither sends nor executes.
const (
	Flush       roce.Opcode = 0x1c
	AtomicWrite roce.Opcode = 0x1d
	XRC         roce.Opcode = 0xa0 // a transport
)

const bthLen = 12

// layout tells how to read an opcode: as another, once some bytes after the BTH are set aside.
type layout struct {
	name  string // "" for an opcode that is not defined
	like  roce.Opcode
	extra int
	// group and field name the extra bytes, if they are one word that has a known meaning.
	group, field string
}

var layouts = buildLayouts()

func buildLayouts() (table [256]layout) {
	for n := range table {
		op := roce.Opcode(n)
		table[op].like = op
		if op.Known() {
			table[op].name = op.String()
		}
	}
	table[Flush] = layout{"RC_FLUSH", roce.ReadRequest, 4, "feth", "flush_type"}
	table[AtomicWrite] = layout{name: "RC_ATOMIC_WRITE", like: roce.WriteOnly}
	for op := range XRC {
		if op.Transport() != roce.RC || !op.Known() {
			continue
		}
		row := layout{name: "X" + op.String(), like: op}
		if !op.Is(roce.IsResponse) {
			row = layout{row.name, op, 4, "xrceth", "srq"}
		}
		table[XRC|op] = row
	}
	return table
}

// OpcodeName returns a name such as RC_RDMA_WRITE_ONLY or XRC_SEND_ONLY.
func OpcodeName(op roce.Opcode) string {
	if name := layouts[op].name; name != "" {
		return name
	}
	return op.String()
}

// readVariant reads the extension headers of the opcodes that package roce does not know,
// or reads otherwise than NICs use them. It returns the verdict that replaces roce's.
func (f *Frame) readVariant(verdict roce.Verdict) roce.Verdict {
	row := &layouts[f.Opcode]
	switch {
	case verdict == roce.BadVersion || row.name == "":
	case f.Opcode.Transport() == roce.RD:
		return f.readRD(verdict)
	case row.like != f.Opcode:
		return f.readAs(row.like, row.extra)
	}
	return verdict
}

// readAs decodes a copy of the transport that has another opcode, and lacks extra bytes after the BTH.
func (f *Frame) readAs(like roce.Opcode, extra int) roce.Verdict {
	f.Payload = nil
	if len(f.Transport) < bthLen+extra {
		return roce.ShortHeaders
	}
	f.variant = append(f.variant[:0], f.Transport[:bthLen]...)
	f.variant = append(f.variant, f.Transport[bthLen+extra:]...)
	f.variant[0] = byte(like)
	verdict := f.Decode(f.variant)
	f.Opcode = roce.Opcode(f.Transport[0])
	f.Like = like
	f.headerLen = like.HeaderLen() + extra
	return verdict
}

// readRD tells RD from ConnectX's DC transport, which uses the opcodes of RD and, as tshark reads it, has eight
// more bytes after the BTH. Nothing in a frame says which it is, so headers are shown only if just one reading fits.
func (f *Frame) readRD(verdict roce.Verdict) roce.Verdict {
	const dcLen = 8
	op := f.Opcode
	plain := op &^ roce.RD
	dcExtra := dcLen + op.HeaderLen() - plain.HeaderLen()
	rd := f.fitsRD(op, 0)
	dc := f.fitsRD(plain, dcExtra)
	switch {
	case rd && !dc:
		return f.readAs(op, 0)
	case dc && !rd:
		return f.readAs(plain, dcExtra)
	}
	f.Payload = nil
	return verdict
}

// fitsRD reports whether a reading leaves the reserved byte of the RDETH zero, and gives a possible payload.
func (f *Frame) fitsRD(like roce.Opcode, extra int) bool {
	if f.readAs(like, extra) != roce.Accepted || !like.Known() || like.Is(roce.HasRDETH) && f.Transport[bthLen] != 0 {
		return false
	}
	size := f.PayloadLen()
	switch {
	case !like.Is(roce.HasPayload):
		return size == 0
	case !like.Is(roce.EndsMessage):
		return roce.MTU(size).Valid()
	case like.Is(roce.HasRETH):
		return size == int(f.RETH.Length)
	}
	return like.Is(roce.HasRDETH) // a length proves nothing here, so DC is never assumed
}

// extraWord returns the header that precedes those of f.Like, if its layout names one.
func (f *Frame) extraWord() uint64 { return uint64(binary.BigEndian.Uint32(f.Transport[bthLen:])) }

// opcodesNamed returns the opcode with a name, or else all whose names hold it.
func opcodesNamed(part string) (found []roce.Opcode) {
	for n, row := range &layouts {
		if part != "" && strings.Contains(row.name, part) {
			found = append(found, roce.Opcode(n))
		}
		if part != "" && row.name == part {
			return []roce.Opcode{roce.Opcode(n)}
		}
	}
	return found
}
