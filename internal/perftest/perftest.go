// Package perftest owns the exchange by which the bandwidth programs of
// linux-rdma/perftest set up their queue pairs, from either side.
//
// The client sends a message, and the server answers with one of the same size:
// version, buffer size, cache line, path MTU, and then a [Record] for each queue pair,
// several times over. The messages travel over TCP, or with -R as SENDs on a first
// RDMA-CM connection. Both use the same port number.
package perftest

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"net"
	"strconv"
	"time"

	"github.com/rocegen/rocegen/roce"
)

// Port is the default of every perftest program.
const Port = 18515

const (
	// ourVersion is from before the negotiation, which most later releases then leave out.
	ourVersion = "6.06"
	// negotiating is the version of release 26.01, which negotiates with any peer.
	negotiating = 6.28
	// longRecords is the version of release 26.04.
	longRecords = 6.29

	versionLen   = 16
	cacheLineLen = 64
	// figures is how many numbers of 8 bytes tell the result.
	figures, figureLen = 5, 8
)

var be = binary.BigEndian

// ErrMismatch is a peer that does not follow the exchange, or was started with other options.
var ErrMismatch = errors.New("does not match")

// Channel carries the messages.
type Channel interface {
	Send(message []byte) error
	// Receive returns the next n bytes, or where messages keep their bounds the next
	// message. After a time-out, which is os.ErrDeadlineExceeded, it may be called again.
	Receive(n int) ([]byte, error)
	// Buffered returns how many more bytes have come, or 0 where messages keep their bounds.
	Buffered() int
}

// TCP returns the channel of a peer that was started without -R.
func TCP(conn net.Conn, patience time.Duration) Channel {
	return &stream{conn: conn, reader: bufio.NewReader(conn), patience: patience}
}

type stream struct {
	conn     net.Conn
	reader   *bufio.Reader
	patience time.Duration
}

func (s *stream) Send(message []byte) error {
	if err := s.conn.SetWriteDeadline(time.Now().Add(s.patience)); err != nil {
		return err
	}
	_, err := s.conn.Write(message)
	return err
}

func (s *stream) Receive(n int) ([]byte, error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(s.patience)); err != nil {
		return nil, err
	}
	message, err := s.reader.Peek(n) // what has come stays for another try
	if err != nil {
		return nil, err
	}
	message = bytes.Clone(message)
	_, err = s.reader.Discard(n)
	return message, err
}

func (s *stream) Buffered() int { return s.reader.Buffered() }

func versionMessage() []byte {
	return append([]byte(ourVersion), make([]byte, versionLen-len(ourVersion))...)
}

// parseVersion reads a peer's first message.
func parseVersion(message []byte) (float64, error) {
	text, _, _ := bytes.Cut(message, []byte{0})
	version, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return 0, fmt.Errorf("its version %q %w any of perftest's", text, ErrMismatch)
	}
	return version, nil
}

// mtuMessage holds the verbs' code of a path MTU, as a digit.
func mtuMessage(mtu roce.MTU) []byte { return []byte{byte('0' + bits.Len(uint(mtu/roce.MinMTU))), 0} }

// smallerMTU returns ours, or the one in the peer's message.
func smallerMTU(ours roce.MTU, message []byte) roce.MTU {
	if code := message[0] - '1'; code < 5 {
		return min(ours, roce.MinMTU<<code)
	}
	return ours
}
