package perftest

import (
	"fmt"
	"math"

	"github.com/rocegen/rocegen/roce"
)

// Client is the side that starts each step.
type Client struct {
	Channel Channel
	Test    Test
	// Version is the server's, after Introduce.
	Version float64

	early int // bytes of the next message that are sent already
}

// exchange sends each message in turn, and returns the answer to the last.
func (c *Client) exchange(messages ...[]byte) (answer []byte, err error) {
	for _, message := range messages {
		if err = c.Channel.Send(message[c.early:]); err == nil {
			answer, err = c.Channel.Receive(len(message))
		}
		if err != nil && c.early > 0 {
			return nil, fmt.Errorf("%w; without -R, a build of 26.01 that lacks mlx5dv may read this record before "+
				"all of it can be there, so start it with -R", err)
		}
		if c.early = 0; err != nil {
			return nil, err
		}
		if len(answer) != len(message) {
			return nil, fmt.Errorf("it answered a SEND of %d bytes with %d, which %w perftest's exchange",
				len(message), len(answer), ErrMismatch)
		}
	}
	return answer, nil
}

// Introduce makes the steps before the first record, and returns the smaller path MTU.
// The server takes the larger of the two buffer sizes, so each of its queue pairs will
// have a region of at least bufferLen, which is a power of two.
func (c *Client) Introduce(mtu roce.MTU, bufferLen uint32) (roce.MTU, error) {
	answer, err := c.exchange(versionMessage())
	if err != nil {
		return 0, err
	}
	if c.Version, err = parseVersion(answer); err != nil {
		return 0, err
	}
	answer, err = c.exchange(be.AppendUint32(nil, bufferLen), be.AppendUint32(nil, cacheLineLen), mtuMessage(mtu))
	if err != nil {
		return 0, err
	}
	if c.Version == negotiating {
		err = c.negotiate()
	}
	return smallerMTU(mtu, answer), err
}

// Swap exchanges one record.
func (c *Client) Swap(ours Record) (Record, error) {
	f := textForm
	if c.Test.OverCM {
		f = shortForm
		if c.Version >= longRecords {
			f = longForm
		}
	}
	answer, err := c.exchange(f.encode(&ours))
	if err != nil {
		return Record{}, err
	}
	return decode(answer)
}

// Start makes the steps between the first round of records and the data. theirs is what
// the server answered in that round.
func (c *Client) Start(ours, theirs []Record) error {
	order := make([]int, len(ours))
	for i := range order {
		order[i] = i
	}
	program := c.Test.Program
	order = append(append(make([]int, program.earlyMeetings), order...), make([]int, program.lateMeetings)...)
	for _, i := range order {
		again, err := c.Swap(ours[i])
		if err != nil {
			return err
		}
		if again.QPN != theirs[i].QPN {
			return fmt.Errorf("the order of its queue pairs %w that of `%v`", ErrMismatch, c.Test)
		}
	}
	return nil
}

// Finish hands the server the figures that it prints, which lets it exit. A server that
// counts the messages itself takes none.
func (c *Client) Finish(first Record, size, messages uint64, seconds float64) error {
	if _, err := c.Swap(first); err != nil || c.Test.Program.Counts {
		return err
	}
	const noPeak = 0
	perSecond := float64(messages) / seconds
	mebibytes := math.Float64bits(perSecond * float64(size) / (1 << 20))
	for _, figure := range [figures]uint64{size, messages, noPeak, mebibytes, math.Float64bits(perSecond / 1e6)} {
		if _, err := c.exchange(be.AppendUint64(nil, figure)); err != nil {
			return err
		}
	}
	_, err := c.Swap(first)
	return err
}
