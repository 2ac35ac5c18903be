package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/rocegen/rocegen/internal/decode/capture"
	"github.com/rocegen/rocegen/internal/dta"
)

// readCapture visits the reports in a pcap or pcapng capture, and counts in stats those that it passes over.
func readCapture(in io.Reader, spec *Spec, stats *Stats, visit func(*dta.Report) error) error {
	frames, err := capture.NewReader(in)
	var r dta.Report
	for err == nil {
		var frame *capture.Frame
		if frame, err = frames.Next(); err != nil {
			break
		}
		d, ok := frame.UDP()
		fault := func(format string, args ...any) error {
			return &placeError{fmt.Sprint("frame ", frame.Number), fmt.Sprintf(format, args...)}
		}
		switch {
		case !ok || d.Dst.Port() != dta.ReportPort:
		case d.Cut:
			err = fault("the report is cut short; capture again with a larger snap length")
		case dta.ParseReport(d.Payload, &r) != nil:
			stats.Malformed++
		case r.Primitive != spec.Primitive && !spec.AnyPrimitive:
			stats.Others++
		case r.Primitive.Traits().Lists && r.Key >= uint32(spec.Lists):
			err = fault("%v", unknownList(r.Key, spec.Lists))
		case cmp.Or(spec.Sizes.Of(r.Primitive), len(r.Data)) != len(r.Data):
			err = fault("the report has %d bytes of data, not %d; give Options.%s %[1]d, to the collector too",
				len(r.Data), spec.Sizes.Of(r.Primitive), r.Primitive.Traits().SizeOption)
		default:
			err = visit(&r)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
