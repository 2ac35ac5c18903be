// Package admission owns who gets in. AF_XDP and AF_PACKET take frames before the host's
// firewall sees them, so its verdict has to be asked for: what the firewall lets through
// arrives at an ordinary UDP socket.
package admission

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/host/nic"
)

// Sources is a set of addresses.
type Sources []netip.Prefix

// Any has every address.
var Any = Sources{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}

// Parse reads "any", or a list of prefixes and addresses.
func Parse(text string) (s Sources, err error) {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if strings.EqualFold(item, "any") {
			s = s.With(Any...)
			continue
		}
		prefix, err := netip.ParsePrefix(item)
		if addr, notOne := netip.ParseAddr(item); notOne == nil && addr.Zone() == "" {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf(
				"%.100q is no prefix; expected any, or a list such as 192.0.2.0/24,2001:db8::1", item)
		}
		s = s.With(prefix)
	}
	return s, nil
}

// With returns the set with more prefixes, in the form that addresses have in frames.
func (s Sources) With(prefixes ...netip.Prefix) Sources {
	const mappingBits = 96
	for _, p := range prefixes {
		if p = p.Masked(); p.Addr().Is4In6() {
			p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-mappingBits)
		}
		if !slices.Contains(s, p) {
			s = append(slices.Clip(s), p)
		}
	}
	return s
}

// Subnets returns the subnets in which an interface has addresses.
func Subnets(iface *nic.Interface) (Sources, error) {
	prefixes, err := iface.Addresses()
	return Sources{}.With(prefixes...), err
}

// Contains reports whether an address is in the set, whatever its zone.
func (s Sources) Contains(addr netip.Addr) bool {
	addr = addr.WithZone("")
	for _, p := range s {
		if p.Contains(addr) {
			return true
		}
	}
	return false
}

func (s Sources) String() string {
	switch {
	case len(s) == 0:
		return "no source"
	case slices.Contains(s, Any[0]) && slices.Contains(s, Any[1]):
		return "any source"
	}
	texts := make([]string, len(s))
	for i, p := range s {
		texts[i] = p.String()
	}
	return strings.Join(texts, ",")
}

// Rule says who is admitted. The zero Rule leaves that to the firewall.
type Rule struct {
	// Only, unless nil, takes the firewall's place.
	Only Sources
	// Why is set if nobody chose Only: it says what keeps the firewall from judging.
	Why string
}

// OwnSubnets is the rule for an interface on which the firewall cannot judge.
func OwnSubnets(iface *nic.Interface, why string) (Rule, error) {
	subnets, err := Subnets(iface)
	return Rule{Only: subnets, Why: why}, err
}

// Admits reports whether a source passes, or is left to the firewall.
func (r *Rule) Admits(addr netip.Addr) bool { return r.Only == nil || r.Only.Contains(addr) }

// String completes "admitting".
func (r Rule) String() string {
	switch {
	case r.Only == nil:
		return "what the firewall lets in"
	case r.Why == "":
		return r.Only.String()
	}
	return fmt.Sprintf("the interface's own subnets (%v), as the firewall cannot judge %s", r.Only, r.Why)
}
