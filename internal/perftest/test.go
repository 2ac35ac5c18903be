package perftest

import (
	"encoding/binary"
	"fmt"
)

// Program is one of the servers.
type Program struct {
	Command string
	// Counts says that it receives each message, and answers no more until it has had
	// as many as its -n says.
	Counts bool
	// A meeting is one more exchange of the first record, before or after the second round.
	earlyMeetings, lateMeetings int
	// These are its defaults, as the negotiation tells them.
	verb, atomic     uint32
	size, iterations uint64
}

// The programs.
var (
	Send = &Program{
		Command: "ib_send_bw", Counts: true, earlyMeetings: 1, lateMeetings: 1,
		verb: 0, atomic: 1, size: 65536, iterations: 1000,
	}
	Write = &Program{Command: "ib_write_bw", lateMeetings: 1, verb: 2, atomic: 1, size: 65536, iterations: 5000}

	WriteImmediate = &Program{
		Command: "ib_write_bw --write_with_imm", Counts: true, lateMeetings: 2,
		verb: 3, atomic: 1, size: 65536, iterations: 5000,
	}
	Read        = &Program{Command: "ib_read_bw", lateMeetings: 1, verb: 4, atomic: 1, size: 65536, iterations: 1000}
	FetchAdd    = &Program{Command: "ib_atomic_bw", lateMeetings: 1, verb: 5, atomic: 1, size: 8, iterations: 1000}
	CompareSwap = &Program{Command: "ib_atomic_bw -A CMP_AND_SWAP", lateMeetings: 1, verb: 5, size: 8, iterations: 1000}
)

// Test is how the server has to be started.
type Test struct {
	Program    *Program
	QPs        int
	OverCM, UC bool
}

// String returns the server's command line.
func (t Test) String() string {
	command := t.Program.Command
	if t.OverCM {
		command += " -R"
	}
	if t.UC {
		command += " -c UC"
	}
	if t.QPs > 1 {
		command += fmt.Sprint(" -q ", t.QPs)
	}
	return command
}

// settings is the start of the negotiation's message, which is big-endian. The server
// ends if any of them differs from its own.
type settings struct {
	Method, Connection, Verb, Measure, Atomic, Ending, Unit, _ uint32
	Size, Iterations                                           uint64
	Encryption, QPs, Duration, OverCM, Immediate, NoReordering uint32
}

// negotiationLen includes the limits of the device, which follow the settings. A default build,
// which has mlx5dv, adds a mask of features.
const negotiationLen, maskLen = 312, 8

func flag(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}

// swapSettings suits both builds. A short SEND does. Over TCP the server reads its message with one call, so
// the mask has to be there. It is the start of the record that comes next, for a server that reads no mask.
// The rest has a round trip to get there, while that server makes its queue pairs. Nothing tells the build sooner.
func (c *Client) swapSettings(message []byte) (answer []byte, err error) {
	if !c.Test.OverCM {
		message = append(message, textForm.encode(&Record{Reads: 1})[:maskLen]...)
	}
	if err := c.Channel.Send(message); err != nil {
		return nil, err
	}
	if answer, err = receiveSettings(c.Channel.Receive, c.Channel); len(message) > len(answer) {
		c.early = maskLen
	}
	return answer, err
}

// receiveSettings returns the negotiation's message, with the mask if that has come with it.
func receiveSettings(receive func(n int) ([]byte, error), from Channel) ([]byte, error) {
	message, err := receive(negotiationLen)
	if err == nil && from.Buffered() >= maskLen {
		var mask []byte
		mask, err = receive(maskLen)
		message = append(message, mask...)
	}
	if err == nil && len(message) != negotiationLen && len(message) != negotiationLen+maskLen {
		err = fmt.Errorf("a message of %d bytes %w the settings of release 26.01", len(message), ErrMismatch)
	}
	return message, err
}

// negotiate claims the settings of a server that has no other options than the test's.
func (c *Client) negotiate() error {
	const bandwidth, mebibytes, seconds, mostReads = 1, 1, 5, 128
	t := c.Test
	p := t.Program
	ours := settings{
		Connection: flag(t.UC), Verb: p.verb, Measure: bandwidth, Atomic: p.atomic, Unit: mebibytes,
		Size: p.size, Iterations: p.iterations,
		QPs: uint32(t.QPs), Duration: seconds, OverCM: flag(t.OverCM), Immediate: flag(p == WriteImmediate),
	}
	message, err := binary.Append(nil, be, ours)
	if err != nil {
		return err
	}
	// Of the limits, which are in the host's byte order, the server reads only that of READs
	// in flight. Its place depends on how perftest was built, so all are given that value.
	const limitsAt, limitsEnd = 80, 304
	message = append(message, make([]byte, negotiationLen-len(message))...)
	for at := limitsAt; at < limitsEnd; at += 4 {
		binary.LittleEndian.PutUint32(message[at:], mostReads)
	}
	answer, err := c.swapSettings(message)
	if err != nil {
		return err
	}
	var theirs settings
	if _, err := binary.Decode(answer, be, &theirs); err != nil {
		return err
	}
	if theirs != ours {
		return fmt.Errorf("it is release 26.01, which insists on equal settings, and what it has (%+v) %w "+
			"the defaults (%+v)", theirs, ErrMismatch, ours)
	}
	return nil
}
