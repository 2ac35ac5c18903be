package perftest_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/perftest"
	"github.com/rocegen/rocegen/roce"
)

var be = binary.BigEndian

// script is a peer that plays messages in order, and keeps what it is sent.
type script struct {
	bounded    bool // as SENDs are
	says, told [][]byte
}

func (s *script) Send(message []byte) error {
	s.told = append(s.told, message)
	return nil
}

func (s *script) Receive(n int) ([]byte, error) {
	if len(s.says) == 0 {
		return nil, io.EOF
	}
	message := s.says[0]
	if s.bounded || len(message) == n {
		s.says = s.says[1:]
		return message, nil
	}
	if len(message) < n {
		return nil, io.ErrUnexpectedEOF
	}
	s.says[0] = message[n:]
	return message[:n], nil
}

func (s *script) Buffered() int {
	if len(s.says) > 0 && len(s.says[0]) == 8 && !s.bounded { // what Receive has left of the settings
		return 8
	}
	return 0
}

func introduction(version string) [][]byte {
	padded := append([]byte(version), make([]byte, 16-len(version))...)
	return [][]byte{padded, {0, 0, 16, 0}, {0, 0, 0, 64}, []byte("2\x00")}
}

// negotiation is that of ib_write_bw 26.01 with no option but -q, in a default build.
func negotiation(qps uint32) []byte {
	b := make([]byte, 320)
	for at, value := range map[int]uint32{8: 2, 12: 1, 16: 1, 24: 1, 36: 65536, 44: 5000, 52: qps, 56: 5} {
		be.PutUint32(b[at:], value)
	}
	return b
}

const textRecord = "0000:0010:000011:abcdef:00000abc:00007f0000001000:" +
	"00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:02:00000000:\x00"

func longRecord() []byte {
	b := make([]byte, 64)
	for at, value := range map[int]uint32{4: 16, 8: 0x11, 12: 0xabcdef, 16: 0xabc, 24: 0x7f00, 28: 0x1000} {
		be.PutUint32(b[at:], value)
	}
	copy(b[50:], []byte{0xff, 0xff, 192, 0, 2, 2})
	return b
}

var described = perftest.Record{
	Reads: 16, QPN: 0x11, PSN: 0xabcdef, RKey: 0xabc, Addr: 0x7f00_0000_1000, GID: netip.MustParseAddr("192.0.2.2"),
}

// run is all that a peer says in a run on one queue pair.
func run(version string, record []byte) [][]byte {
	says := introduction(version)
	if version == "6.28" {
		says = append(says, negotiation(1))
	}
	says = append(says, record, record, record, record)
	for _, figure := range []uint64{64, 5000, 0, 0, 0} {
		says = append(says, be.AppendUint64(nil, figure))
	}
	return append(says, record)
}

func lengths(messages [][]byte) (all []int) {
	for _, m := range messages {
		all = append(all, len(m))
	}
	return all
}

var releasesOf2026 = map[string][]byte{"6.28": []byte(textRecord), "6.29": longRecord()}

func TestTheClientGetsThroughTheReleasesOf2026(t *testing.T) {
	for version, record := range releasesOf2026 {
		overCM := len(record) == 64
		server := &script{bounded: overCM, says: run(version, record)}
		c := perftest.Client{Channel: server, Test: perftest.Test{Program: perftest.Write, QPs: 1, OverCM: overCM}}
		mtu, err := c.Introduce(4096, 65536)
		theirs, swapErr := c.Swap(described)
		records := []perftest.Record{described}
		if err := errors.Join(err, swapErr, c.Start(records, records), c.Finish(described, 64, 5000, 1)); err != nil {
			t.Fatalf("%s: %v", version, err)
		}
		if mtu != 512 || theirs != described || !bytes.Equal(server.told[len(server.told)-1], record) ||
			!slices.Equal(lengths(server.told), lengths(run(version, record))) {
			t.Errorf("%s: MTU %d, %+v, told %q", version, mtu, theirs, server.told)
		}
		if version == "6.28" && !bytes.Equal(server.told[4][:80], negotiation(1)[:80]) {
			t.Errorf("the server would refuse the settings %x", server.told[4][:80])
		}
	}
}

func TestBothBuildsOf2601(t *testing.T) {
	for _, length := range []int{312, 320} {
		for _, record := range [][]byte{[]byte(textRecord), longRecord()[:56]} {
			says := func() [][]byte {
				all := run("6.28", record)
				all[4] = all[4][:length]
				if len(record) == 56 {
					all[4][63] = 1 // -R
				}
				return all
			}
			overCM := len(record) == 56
			server := &script{bounded: overCM, says: says()}
			c := perftest.Client{Channel: server, Test: perftest.Test{Program: perftest.Write, QPs: 1, OverCM: overCM}}
			_, err := c.Introduce(1024, 65536)
			_, swapErr := c.Swap(perftest.Record{Reads: 1, QPN: 0x22})
			stream := bytes.Join(server.told[4:], nil)
			if err != nil || swapErr != nil || !overCM &&
				!bytes.HasPrefix(stream[length:], []byte("0000:0001:000022:")) {
				t.Errorf("a server that reads %d bytes: %v, %v, told %q", length, err, swapErr, server.told[4:])
			}
			client := &script{bounded: overCM, says: says()}
			s := perftest.Server{Channel: client, OverCM: overCM, Host: new(host), MTU: 1024}
			if _, err := s.Serve(); err != nil || !slices.Equal(lengths(client.told), lengths(says())) {
				t.Errorf("a client that sends %d bytes: %v, told %v", length, err, lengths(client.told))
			}
		}
	}
}

func TestAServerThatReadsHalfARecordIsExplained(t *testing.T) {
	for length, want := range map[int]bool{312: true, 320: false} {
		server := &script{says: append(introduction("6.28"), negotiation(1)[:length])}
		c := perftest.Client{Channel: server, Test: perftest.Test{Program: perftest.Write, QPs: 1}}
		_, err := c.Introduce(1024, 65536)
		_, swapErr := c.Swap(described)
		if err != nil || !errors.Is(swapErr, io.EOF) || strings.Contains(swapErr.Error(), "with -R") != want {
			t.Errorf("%d: %v, %v", length, err, swapErr)
		}
	}
}

func TestOtherSettingsAreNamed(t *testing.T) {
	server := &script{says: append(introduction("6.28"), negotiation(4))}
	c := perftest.Client{Channel: server, Test: perftest.Test{Program: perftest.Write, QPs: 1}}
	if _, err := c.Introduce(1024, 65536); !errors.Is(err, perftest.ErrMismatch) ||
		!strings.Contains(err.Error(), "QPs:4") {
		t.Error(err)
	}
}

type host struct{ offers []perftest.Record }

func (*host) Accepting(bool) {}
func (*host) Busy() bool     { return false }

func (h *host) Offer(theirs perftest.Record, _ roce.MTU) (perftest.Record, error) {
	h.offers = append(h.offers, theirs)
	return theirs, nil
}

func TestTheServerGetsThroughTheReleasesOf2026(t *testing.T) {
	for version, record := range releasesOf2026 {
		client := &script{bounded: len(record) == 64, says: run(version, record)}
		var h host
		s := perftest.Server{Channel: client, OverCM: client.bounded, Host: &h, MTU: 1024}
		result, err := s.Serve()
		if err != nil || result != (perftest.Result{Size: 64, Messages: 5000}) || s.MTU != 512 ||
			!slices.Equal(h.offers, []perftest.Record{described}) ||
			!slices.Equal(lengths(client.told), lengths(run(version, record))) {
			t.Errorf("%s: %v, %+v, %+v, told %q", version, err, result, h.offers, client.told)
		}
	}
}

func TestTheServerTakesOnlySoMuch(t *testing.T) {
	client := &script{says: append(introduction("6.06"), slices.Repeat([][]byte{[]byte(textRecord)}, 10_000)...)}
	s := perftest.Server{Channel: client, Host: new(host), MTU: 1024}
	if _, err := s.Serve(); err == nil || len(client.says) < 7000 {
		t.Errorf("%v, with %d messages left", err, len(client.says))
	}
}

func FuzzExchange(f *testing.F) {
	separator := []byte("|||")
	for version, record := range releasesOf2026 {
		f.Add(bytes.Join(run(version, record), separator), len(record) == 64)
	}
	f.Fuzz(func(t *testing.T, text []byte, overCM bool) {
		var h host
		s := perftest.Server{
			Channel: &script{bounded: overCM, says: bytes.Split(text, separator)}, OverCM: overCM, Host: &h, MTU: 1024,
		}
		_, _ = s.Serve()
		if !s.MTU.Valid() || slices.ContainsFunc(h.offers,
			func(r perftest.Record) bool { return r.QPN > roce.Mask24 }) {
			t.Fatalf("MTU %d, %+v", s.MTU, h.offers)
		}
		c := perftest.Client{Channel: &script{bounded: overCM, says: bytes.Split(text, separator)}}
		c.Test = perftest.Test{Program: perftest.Read, QPs: 1, OverCM: overCM}
		if mtu, err := c.Introduce(1024, 65536); err == nil && !mtu.Valid() {
			t.Fatalf("MTU %d", mtu)
		}
		_, _ = c.Swap(described)
	})
}
