package decode

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/roce"
)

// Filter chooses frames. A frame must match one entry of each list that has any.
type Filter struct {
	QPs     []roce.QPN // the destination
	Opcodes []roce.Opcode
	Hosts   []netip.Addr // either end
}

// Empty reports whether the filter lets everything through.
func (c *Filter) Empty() bool { return c.QPs == nil && c.Opcodes == nil && c.Hosts == nil }

// Passes reports whether the filter lets f through.
func (c *Filter) Passes(f *Frame) bool {
	return (c.QPs == nil || f.HasBTH && slices.Contains(c.QPs, f.DestQP)) &&
		(c.Opcodes == nil || f.HasBTH && slices.Contains(c.Opcodes, f.Opcode)) &&
		(c.Hosts == nil || slices.Contains(c.Hosts, f.Src.Unmap()) || slices.Contains(c.Hosts, f.Dst.Unmap()))
}

// ParseOpcodes returns the opcode with a number, or all whose names hold a text.
func ParseOpcodes(text string) (found []roce.Opcode, err error) {
	if n, err := units.ParseCount(text, 0, 0xff); err == nil {
		return []roce.Opcode{roce.Opcode(n)}, nil
	}
	found = opcodesNamed(strings.ToUpper(strings.ReplaceAll(text, "-", "_")))
	if found == nil {
		return nil, fmt.Errorf("no opcode is named %q; expected a number up to 255, "+
			"a name such as RC_RDMA_WRITE_ONLY, or a part such as write", text)
	}
	return found, nil
}
