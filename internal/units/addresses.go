package units

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// MaxAddresses is the most addresses that one process sends from.
const MaxAddresses = 1024

// AppendAddresses reads a list of addresses and of ranges such as 192.0.2.16-192.0.2.115, which
// include both ends, and appends them to some earlier ones. All are of one family, and distinct.
func AppendAddresses(all []netip.Addr, text string) ([]netip.Addr, error) {
	items := strings.Split(text, ",")
	for i, item := range items {
		var err error
		all, err = appendRange(all, strings.TrimSpace(item))
		if err != nil && len(items) > 1 {
			return nil, fmt.Errorf("item %d, %.100q: %w", i+1, item, err)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// CheckAddresses says why AppendAddresses would refuse some addresses.
func CheckAddresses(addresses []netip.Addr) (err error) {
	var all []netip.Addr
	for _, addr := range addresses {
		if all, err = appendRange(all, addr.String()); err != nil {
			return err
		}
	}
	return nil
}

func appendRange(all []netip.Addr, text string) ([]netip.Addr, error) {
	first, last, ok := parseRange(text)
	switch {
	case !ok:
		return nil, errors.New("expected an IPv4 or IPv6 address, or a range such as 192.0.2.16-192.0.2.115")
	case first.Is4() != last.Is4() || len(all) > 0 && all[0].Is4() != first.Is4():
		return nil, errors.New("the addresses are of different families; give only IPv4 or only IPv6")
	case last.Less(first):
		return nil, fmt.Errorf("the range runs backwards; write %v-%v", last, first)
	}
	for addr := first; ; addr = addr.Next() {
		if len(all) == MaxAddresses {
			return nil, fmt.Errorf("there can be at most %d addresses, and %v is one more", MaxAddresses, addr)
		}
		if slices.Contains(all, addr) {
			return nil, fmt.Errorf("%v is named twice", addr)
		}
		all = append(all, addr)
		if len(all) > 1 && (!namesHost(addr) || !namesHost(all[0])) {
			return nil, errors.New("multicast and unspecified addresses name no host")
		}
		if addr == last {
			return all, nil
		}
	}
}

func namesHost(addr netip.Addr) bool { return !addr.IsMulticast() && !addr.IsUnspecified() }

// parseRange takes one address for a range of one. The name of a zone may have a hyphen too.
func parseRange(text string) (first, last netip.Addr, ok bool) {
	parse := func(text string) (netip.Addr, bool) {
		addr, err := netip.ParseAddr(strings.TrimSpace(text))
		return addr.Unmap().WithZone(""), err == nil
	}
	if at := strings.LastIndexByte(text, '-'); at >= 0 {
		first, firstOK := parse(text[:at])
		if last, lastOK := parse(text[at+1:]); firstOK && lastOK {
			return first, last, true
		}
	}
	first, ok = parse(text)
	return first, first, ok
}
