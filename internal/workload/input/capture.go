package input

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/workload"
)

// MostReporters is how many reporters of a capture are kept apart. Further ones share their numbers.
const MostReporters = 1024

// packets makes reports out of the frames of a capture.
type packets struct {
	*reading
	frame     *capture.Frame
	report    dta.Report
	reporters map[netip.AddrPort]uint16

	// For ordinary traffic.
	order   workload.Order
	widths  [dta.NumPrimitives]int // of the primitives that were met
	columns scanned
	data    [dta.MaxData]byte // zeros, and a length in the last four
}

// readCapture visits the reports of a capture, and counts the frames that it passes over.
func readCapture(in *bufio.Reader, from *reading) error {
	c := &packets{reading: from, reporters: map[netip.AddrPort]uint16{}, order: workload.Order{Mix: from.spec.Mix}}
	if c.spec.Mix.Total() == 0 {
		c.order.Mix[c.spec.Primitive] = 1
	}
	read := c.datagram
	if c.spec.Traffic {
		read = c.packet
	}
	frames, err := capture.NewReader(in)
	for err == nil {
		if c.frame, err = frames.Next(); err == nil {
			err = read()
		}
		if err == nil && c.spec.Traffic && c.direct != nil && frames.Bulk() != nil {
			err = c.follow(frames, in)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *packets) fault(format string, args ...any) error {
	return &placeError{fmt.Sprint("frame ", c.frame.Number), fmt.Sprintf(format, args...)}
}

// datagram visits the frame if it is a report.
func (c *packets) datagram() error {
	r := &c.report
	d, ok := c.frame.UDP()
	switch {
	case !ok || d.Dst.Port() != dta.ReportPort:
		return nil
	case d.Cut:
		return c.fault("the report is cut short; capture again with a larger snap length")
	case dta.ParseReport(d.Payload, r) != nil:
		c.stats.Skipped[Malformed]++
		return nil
	case r.Primitive != c.spec.Primitive && !c.spec.AnyPrimitive:
		c.stats.Skipped[OtherPrimitive]++
		return nil
	}
	if err := c.meet(r.Primitive); err != nil {
		return err
	}
	switch size := c.spec.Sizes.Of(r.Primitive); {
	case r.Primitive.Traits().Lists && r.Key >= uint32(c.spec.Lists):
		return c.fault("%v", unknownList(r.Key, c.spec.Lists))
	case cmp.Or(size, len(r.Data)) != len(r.Data):
		return c.fault("the report has %d bytes of data, not %d; give %v %[1]d, to the collector too",
			len(r.Data), size, option.SizeOf(r.Primitive))
	}
	if err := c.spec.checkValue(r); err != nil && !c.spec.KeysOnly {
		return c.fault("%v", err)
	}
	if c.spec.Reporters != OneReporter && c.direct != nil {
		if err := c.direct.setReporter(c.reporterOf(d.Src)); err != nil {
			return err
		}
	}
	if c.spec.Speed > 0 && !c.frame.Time.IsZero() { // a frame that has no time is due at once
		c.reach(c.frame.Time)
	}
	return c.visit(r)
}

func (c *packets) reporterOf(source netip.AddrPort) uint16 {
	if c.spec.Reporters == ByAddress {
		source = netip.AddrPortFrom(source.Addr(), 0)
	}
	number, known := c.reporters[source]
	switch {
	case known:
	case len(c.reporters) == MostReporters:
		c.stats.MoreReporters = true
		flow := dta.Flow{Src: source, Protocol: unix.IPPROTO_UDP}
		return 1 + uint16(flow.Key()%MostReporters)
	default:
		number = 1 + uint16(len(c.reporters))
		c.reporters[source] = number
		c.stats.Reporters++
	}
	return number
}

// packet visits a report of the frame's flow and length.
func (c *packets) packet() error {
	var packet capture.Packet
	switch c.frame.Packet(&packet) {
	case capture.NotIP:
		c.stats.Skipped[NotIP]++
		return nil
	case capture.UnknownLink:
		c.stats.Skipped[UnknownLink]++
		return nil
	case capture.CutAddresses:
		c.stats.Skipped[CutAddresses]++
		return nil
	case capture.CutPorts:
		c.stats.CutBeforePorts++
	case capture.WholeFlow:
	}
	return c.flow(packet.Key(), uint32(packet.Length), c.frame.Time)
}

// flow visits the report of a packet. One that has no time is due at once.
func (c *packets) flow(key, length uint32, when time.Time) error {
	p := c.order.Next()
	if c.widths[p] == 0 {
		if err := c.meet(p); err != nil {
			return err
		}
		layout := c.spec.Sizes.Layout(p)
		c.widths[p] = layout.Width()
	}
	binary.BigEndian.PutUint32(c.data[len(c.data)-4:], length)
	r := &c.report
	r.Primitive = p
	r.Data = c.data[len(c.data)-c.widths[p]:]
	r.Key = key
	if p.Traits().Lists {
		r.Key %= uint32(c.spec.Lists)
	}
	if !when.IsZero() {
		c.reach(when)
	}
	return c.visit(r)
}

// follow reads the regular packets behind one that the plain reader took.
func (c *packets) follow(frames *capture.Reader, below *bufio.Reader) (err error) {
	for by := (packetScanner{frames.Bulk()}); err == nil; {
		r := c.blocks.take(by, len(frames.Buffered())+below.Buffered())
		if r.count == 0 {
			c.columns.reset()
			frames.Skip(by.scan(frames.Buffered(), &c.columns), 0)
			r = run{scanned: &c.columns, count: len(c.columns.keys)}
		}
		if r.count == 0 {
			break
		}
		frames.Skip(0, r.count)
		err = c.add(r)
	}
	return err
}

func (c *packets) add(r run) error {
	if p := c.report.Primitive; c.widths[p] > 0 && c.order.Mix[p] == c.order.Mix.Total() && c.spec.Speed == 0 {
		r.count = int(min(uint64(r.count), c.direct.left-uint64(c.direct.Len())))
		for i, lists := r.first, p.Traits().Lists; lists && i < r.first+r.count; i++ {
			r.keys[i] %= uint32(c.spec.Lists)
		}
		c.reachAll(r.times[r.first:][:r.count])
		return c.direct.addRun(&c.report, r)
	}
	for i := r.first; i < r.first+r.count; i++ {
		if err := c.flow(r.keys[i], binary.BigEndian.Uint32(r.values[4*i:]), time.Unix(0, r.times[i])); err != nil {
			return err
		}
	}
	return nil
}

type packetScanner struct{ bulk *capture.Bulk }

func (s packetScanner) guess(b []byte) int { return s.bulk.Guess(b) }

func (s packetScanner) scan(b []byte, to *scanned) (used int) {
	flows := capture.Flows{Keys: to.keys, Lengths: to.values, Times: to.times}
	used = s.bulk.Read(b, &to.frame, &flows)
	to.keys, to.values, to.width, to.times = flows.Keys, flows.Lengths, 4, flows.Times
	return used
}
