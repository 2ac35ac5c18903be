package input

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/google/gopacket/layers"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/dta"
)

// Key is a key as the user wrote it.
type Key struct {
	Number uint32
	// Flow is what the number stands for, if IsFlow.
	Flow   dta.Flow
	IsFlow bool
}

// The parts of a flow, in the order of its columns.
const (
	partSource = iota
	partDestination
	partSourcePort
	partDestinationPort
	partProtocol
	// FlowColumns is their number.
	FlowColumns
)

var partNames = [FlowColumns]string{"source", "destination", "source port", "destination port", "protocol"}

// protocols has the names that exports use in place of a number.
var protocols = map[string]uint8{
	"icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "udp": 17, "dccp": 33, "ipv6": 41, "rsvp": 46, "gre": 47, "esp": 50,
	"ah": 51, "icmp6": 58, "icmpv6": 58, "ipv6-icmp": 58, "eigrp": 88, "ospf": 89, "pim": 103, "vrrp": 112,
	"l2tp": 115, "sctp": 132, "udplite": 136,
}

// ParseKey reads a key as the input's columns are read: a number, or a flow.
func ParseKey(text string) (key Key, err error) {
	err = key.parse("key", bytes.TrimSpace([]byte(text)))
	return key, err
}

// parse reads one cell. what names it in an error.
func (k *Key) parse(what string, text []byte) error {
	if bytes.IndexByte(text, ':') < 0 {
		var word [4]byte
		err := parseNumber(word[:], what, text)
		k.Number = binary.BigEndian.Uint32(word[:])
		k.IsFlow = false
		return err
	}
	parts, err := splitFlow(text)
	if err == nil {
		_, err = k.setFlow(&parts)
	}
	if err != nil {
		return fmt.Errorf("the %s %.120q is no flow: %w", what, text, err)
	}
	return nil
}

func splitFlow(text []byte) (parts [FlowColumns][]byte, _ error) {
	ends, protocol, hasProtocol := bytes.Cut(text, []byte("/"))
	source, destination, hasEnds := bytes.Cut(ends, []byte("-"))
	form := func() error {
		return errors.New("write it as 192.0.2.5:1234-192.0.2.9:80/6 or [2001:db8::5]:1234-[2001:db8::9]:80/tcp")
	}
	if !hasProtocol || !hasEnds {
		return parts, form()
	}
	for i, end := range [][]byte{bytes.TrimSpace(source), bytes.TrimSpace(destination)} {
		colon := bytes.LastIndexByte(end, ':')
		if colon < 1 || end[len(end)-1] == ']' || colon == len(end)-1 {
			return parts, form()
		}
		if end[0] != '[' && bytes.IndexByte(end, ':') < colon {
			return parts, fmt.Errorf("%.60q is ambiguous, as its last part may be a port or belong to the address; "+
				"put an IPv6 address in brackets, as in [2001:db8::5]:1234", end)
		}
		parts[partSource+i] = end[:colon]
		parts[partSourcePort+i] = end[colon+1:]
	}
	parts[partProtocol] = bytes.TrimSpace(protocol)
	return parts, nil
}

// setFlow reads the parts of a flow, and with an error returns the one at fault. A protocol
// that has no ports may leave them empty.
func (k *Key) setFlow(parts *[FlowColumns][]byte) (fault int, _ error) {
	protocol, err := parseProtocol(parts[partProtocol])
	if err != nil {
		return partProtocol, err
	}
	var ends [2]netip.AddrPort
	for i := range ends {
		addr, err := parseAddress(partNames[partSource+i], parts[partSource+i])
		if err != nil {
			return partSource + i, err
		}
		var port [2]byte
		if text := parts[partSourcePort+i]; len(text) > 0 || capture.HasPorts(layers.IPProtocol(protocol)) {
			if err := parseNumber(port[:], partNames[partSourcePort+i], text); err != nil {
				return partSourcePort + i, err
			}
		}
		ends[i] = netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port[:]))
	}
	if ends[0].Addr().Is4() != ends[1].Addr().Is4() {
		return partDestination, fmt.Errorf("one of %v and %v is IPv4 and the other IPv6",
			ends[0].Addr(), ends[1].Addr())
	}
	k.Flow = dta.Flow{Src: ends[0], Dst: ends[1], Protocol: protocol}
	k.Number = k.Flow.Key()
	k.IsFlow = true
	return 0, nil
}

func parseAddress(what string, text []byte) (netip.Addr, error) {
	bare := text
	if n := len(text); n > 1 && text[0] == '[' && text[n-1] == ']' {
		bare = text[1 : n-1]
	}
	addr, err := netip.ParseAddr(string(bare))
	switch {
	case err != nil || addr.Zone() != "":
		return addr, fmt.Errorf("the %s %.60q is no IPv4 or IPv6 address; write one without padding or a zone",
			what, text)
	case addr.Is4In6():
		return addr, fmt.Errorf("the %s %s is ambiguous, as IPv4 and IPv6 give a flow different keys; write %v",
			what, text, addr.Unmap())
	}
	return addr, nil
}

func parseProtocol(text []byte) (uint8, error) {
	if len(text) == 0 {
		return 0, errors.New("the protocol is missing; a row has all five parts of its flow")
	}
	if startsNumber(text) {
		var number [1]byte
		err := parseNumber(number[:], "protocol", text)
		return number[0], err
	}
	if number, known := protocols[strings.ToLower(string(text))]; known {
		return number, nil
	}
	return 0, fmt.Errorf("the protocol %.30q is unknown; write its number, or a name such as tcp, udp or icmp", text)
}
