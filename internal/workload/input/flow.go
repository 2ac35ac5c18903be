package input

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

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
		_, err = k.setFlow(&parts, noExporter)
	}
	if err != nil {
		return fmt.Errorf("the %s %.120q is no flow: %w", what, text, err)
	}
	return nil
}

func splitFlow(text []byte) (parts [FlowColumns]cell, _ error) {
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
		parts[partSource+i].text = end[:colon]
		parts[partSourcePort+i].text = end[colon+1:]
	}
	parts[partProtocol].text = bytes.TrimSpace(protocol)
	return parts, nil
}

// setFlow reads the parts of a flow, and with an error returns the one at fault. Where a protocol has no
// ports, each tool puts something else in their place, which is not read.
func (k *Key) setFlow(parts *[FlowColumns]cell, e *exporter) (fault int, _ error) {
	protocol, err := e.parseProtocol(parts[partProtocol].text)
	if err != nil {
		return partProtocol, err
	}
	var ends [2]netip.AddrPort
	for i := range ends {
		addr, err := parseAddress(partSource+i, parts[partSource+i].text)
		if err != nil {
			return partSource + i, err
		}
		var port uint16
		if dta.HasPorts(protocol) {
			if port, err = e.parsePort(partSourcePort+i, parts[partSourcePort+i].text, protocol); err != nil {
				return partSourcePort + i, err
			}
		}
		ends[i] = netip.AddrPortFrom(addr, port)
	}
	if protocol == unix.IPPROTO_ICMP && ends[0].Addr().Is6() && !startsNumber(parts[partProtocol].text) {
		protocol = unix.IPPROTO_ICMPV6 // Zeek has one name for both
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

func parseAddress(part int, text []byte) (netip.Addr, error) {
	what := roleNames[roleFlow+role(part)]
	bare := text
	if n := len(text); n > 1 && text[0] == '[' && text[n-1] == ']' {
		bare = text[1 : n-1]
	}
	// A copy would be an allocation for each address. Only the error would keep the text, and that is dropped.
	addr, err := netip.ParseAddr(unsafe.String(unsafe.SliceData(bare), len(bare)))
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

// services reads the host's table of ports, as the tool that named them did.
var services = net.Resolver{PreferGo: true}

func (e *exporter) parsePort(part int, text []byte, protocol uint8) (uint16, error) {
	if n, plain := plainNumber(text); plain && n <= math.MaxUint16 {
		return uint16(n), nil
	}
	network, common := map[uint8]string{unix.IPPROTO_TCP: "tcp", unix.IPPROTO_UDP: "udp"}[protocol]
	if len(text) == 0 && (e.namesPorts || !common) { // few tools know the ports of the other protocols
		return 0, nil
	}
	what := roleNames[roleFlow+role(part)]
	if e.namesPorts && !startsNumber(text) {
		port, err := services.LookupPort(context.Background(), network, string(text))
		if err != nil {
			return 0, fmt.Errorf("the %s %.30q is not in /etc/services; export numbers, as `ra -n` does", what, text)
		}
		return uint16(port), nil
	}
	var port [2]byte
	err := parseNumber(port[:], what, text)
	return binary.BigEndian.Uint16(port[:]), err
}

func (e *exporter) parseProtocol(text []byte) (uint8, error) {
	if n, plain := plainNumber(text); plain && n <= math.MaxUint8 {
		return uint8(n), nil
	}
	var buffer [16]byte
	name := buffer[:copy(buffer[:], text)]
	for i, c := range name {
		if c-'A' <= 'Z'-'A' {
			name[i] = c - 'A' + 'a'
		}
	}
	if number, known := e.protocols[string(name)]; known {
		return number, nil
	}
	switch number, known := protocols[string(name)]; {
	case known:
		return number, nil
	case len(text) == 0:
		return 0, errors.New("the protocol is missing; a row has all five parts of its flow")
	case startsNumber(text):
		var number [1]byte
		err := parseNumber(number[:], "protocol", text)
		return number[0], err
	}
	return 0, fmt.Errorf("the protocol %.30q is unknown; write its number, or a name such as tcp, udp or icmp", text)
}
