package main

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

// This file prints the summaries of senders for people.

var modeWords = map[datapath.Mode]string{
	datapath.ModeZeroCopy: "zero-copy mode",
	datapath.ModeCopy:     "copy mode",
	datapath.ModePacket:   "AF_PACKET",
	datapath.ModeMemory:   "frames handed over in memory",
	datapath.ModeNull:     "frames built and discarded",
}

func describeMode(backend string, mode datapath.Mode) string { return backend + ", " + modeWords[mode] }

func printSummary(w io.Writer, s *scenario.Summary) {
	n := units.Grouped
	row(w, "backend", "%s; %s transport; queue pairs: %d", describeMode(s.Backend, s.Mode), s.Transport, s.QueuePairs)
	row(w, "reports", "%s in %.3f s", n(s.Reports), s.Seconds)
	mixRow(w, s.ReportsByPrimitive)
	if s.ReportsAbandoned > 0 {
		row(w, "abandoned", "%s of those reports, which were not wholly sent", n(s.ReportsAbandoned))
	}
	if l := s.ConsumedLatency; s.ReportsConsumed != nil && l != nil {
		row(w, "consumed", "%s by the ring's head; from due to consumed p50 %s, p99 %s, max %s",
			n(*s.ReportsConsumed), units.Micros(l.P50), units.Micros(l.P99), units.Micros(l.Max))
	}
	if s.PathsWhole+s.PathsEvicted+s.PathsShort > 0 {
		row(w, "paths", "%s whole, %s evicted by another flow, %s short at their time-out or the end",
			n(s.PathsWhole), n(s.PathsEvicted), n(s.PathsShort))
	}
	row(w, "frames", "%s sent: %s acknowledged, %s lost, %s unconfirmed",
		n(s.FramesSent), n(s.FramesAcked), n(s.FramesLost), n(s.FramesUnconfirmed))
	row(w, "rate", "%sreports/s, %sframes/s, %sb/s on the wire",
		units.SI(s.ReportsPerSecond), units.SI(s.FramesPerSecond), units.SI(s.WireGbps*1e9))
	if s.Retransmits+s.NAKs+s.CNPs+s.Timeouts+s.DroppedLocally > 0 || s.Injected != nil {
		row(w, "trouble", "%s NAKs (%s RNR), %s time-outs, %s frames resent, %s CNPs, %s frames dropped by this host",
			n(s.NAKs), n(s.RNRNAKs), n(s.Timeouts), n(s.Retransmits), n(s.CNPs), n(s.DroppedLocally))
	}
	arrivalRows(w, s.ViaOtherQueues, s.Steering, s.DroppedInNIC)
	countsRow(w, "left out", s.InputSkipped)
	countsRow(w, "injected", s.Injected)
	countsRow(w, "ignored", s.Dropped)
	switch {
	case s.Verified == nil:
	case *s.Verified:
		row(w, "verified", "yes: the collector's memory holds all %s bytes that were written", n(s.VerifiedBytes))
	default:
		row(w, "verified", "NO")
	}
	printSources(w, s)
	printSteps(w, s.Steps)
}

// arrivalRows prints what happened to frames before a worker saw them. A handshake's few
// frames on another queue cost nothing, so they get no advice.
func arrivalRows(w io.Writer, viaOtherQueues uint64, steering string, droppedInNIC uint64) {
	const worthSteering = 100
	if viaOtherQueues >= worthSteering {
		row(w, "queues", "%s frames came in through queues with no worker, in copy mode; `%s` changes that",
			units.Grouped(viaOtherQueues), steering)
	}
	if droppedInNIC > 0 {
		row(w, "NIC", "%s frames dropped for lack of room, the host's own included", units.Grouped(droppedInNIC))
	}
}

// spreadRow prints the spread between so many senders or reporters, if there are several.
func spreadRow(w io.Writer, label string, n int, c scenario.SourcesSpread) {
	if c.Spread == nil || c.Failed == nil {
		return
	}
	row(w, label, "%s, of which %d failed; slowest %sreports/s, median %sreports/s, fastest %sreports/s",
		units.Grouped(uint64(n)), *c.Failed, units.SI(c.Spread.Min), units.SI(c.Spread.Median), units.SI(c.Spread.Max))
}

func printSources(w io.Writer, s *scenario.Summary) {
	spreadRow(w, "senders", len(s.Sources), s.SourcesSpread)
	var skipped uint64
	for _, source := range s.Sources {
		skipped += source.ReportsSkipped
	}
	if skipped > 0 {
		row(w, "skipped", "%s reports of senders that could not keep up with the others", units.Grouped(skipped))
	}
}

func printSteps(w io.Writer, steps []scenario.StepSummary) {
	if len(steps) == 0 {
		return
	}
	n := units.Grouped
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\nstep\tseconds\toffered/s\treports\tframes\tlost\tresent\tp50\tp99\tp99.9\tmax\t")
	for i, s := range steps {
		fmt.Fprintf(table, "%d\t%.3f\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t\n", i+1, s.Seconds,
			n(uint64(s.OfferedReportsPerSecond+0.5)), n(s.Reports), n(s.FramesSent), n(s.FramesLost), n(s.Retransmits),
			units.Micros(s.Latency.P50), units.Micros(s.Latency.P99), units.Micros(s.Latency.P999),
			units.Micros(s.Latency.Max))
	}
	_ = table.Flush() // as with the summary's other lines, a reader that has gone is no failure
}
