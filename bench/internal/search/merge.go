package search

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// Merge adds up the results of all shards of one run.
func Merge(parts []Stored) (*Stored, error) {
	if err := checkShards(parts); err != nil {
		return nil, err
	}
	merged := &Stored{Header: result.Header{Version: result.Version, Command: parts[0].Command, Senders: len(parts)}}
	merged.Config = parts[0].Config
	merged.ErrorKind = commonKind(parts)
	if merged.Command == result.Send {
		merged.Sent = mergeSent(merged.Header, parts)
	} else {
		merged.Bench = mergeBench(merged.Header, parts)
	}
	return merged, nil
}

// commonKind returns the kind of error that all failed shards agree on, or "".
func commonKind(parts []Stored) (kind string) {
	for _, part := range parts {
		if kind != "" && part.ErrorKind != "" && part.ErrorKind != kind {
			return ""
		}
		kind = cmp.Or(kind, part.ErrorKind)
	}
	return kind
}

// checkShards requires each shard of one run, once.
func checkShards(parts []Stored) error {
	first := &parts[0]
	names := map[int]string{}
	count := 0
	for i := range parts {
		p := &parts[i]
		if err := alike(first, p); err != nil {
			return err
		}
		var shard scenario.Shard
		err := shard.UnmarshalText([]byte(p.Shard))
		count = cmp.Or(count, shard.Count)
		switch {
		case err != nil:
			return usage.Errorf(
				"%s is not one shard of many; start the senders under mpirun or srun, or give each --shard I/N", p.Name)
		case shard.Count != count:
			return usage.Errorf("%s is shard %s and %s is shard %s, so they are of different runs",
				first.Name, first.Shard, p.Name, p.Shard)
		case names[shard.Index] != "":
			return usage.Errorf("%s and %s are both shard %s; give each shard once",
				names[shard.Index], p.Name, p.Shard)
		case p.Bench != nil && p.Bench.Method != first.Bench.Method:
			return usage.Errorf("the methods of %s and %s differ; "+
				"run every shard with the same %v and %v", first.Name, p.Name, option.Trial, option.Rate)
		}
		names[shard.Index] = p.Name
	}
	for index := range count {
		if names[index] == "" {
			return usage.Errorf("shard %d/%d is missing; give the result of every shard", index, count)
		}
	}
	return nil
}

// join adds a word to a list of distinct ones.
func join(list *string, word string) {
	const separator = "; "
	if *list == "" {
		*list = word
	} else if word != "" && !slices.Contains(strings.Split(*list, separator), word) {
		*list += separator + word
	}
}

func shardError(shard, text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("shard %s: %s", shard, text)
}

func addCounts(to *map[string]uint64, from map[string]uint64) {
	for name, n := range from {
		if *to == nil {
			*to = map[string]uint64{}
		}
		(*to)[name] += n
	}
}

// mergeSent takes the senders to have started together: its rates are the sums
// of the counts over the longest of the times.
func mergeSent(h result.Header, parts []Stored) *result.Sent {
	sum := &result.Sent{Header: h}
	sum.Workload = parts[0].Sent.Workload
	var gigabits, payloadGigabits float64
	verified := true
	compared := 0
	for _, part := range parts {
		s := part.Sent
		join(&sum.Backend, s.Backend)
		join((*string)(&sum.Mode), string(s.Mode))
		join(&sum.Transport, s.Transport)
		join(&sum.Error, shardError(s.Shard, s.Error))
		sum.Reports += s.Reports
		sum.ReportsAbandoned += s.ReportsAbandoned
		if s.ReportsConsumed != nil {
			consumed := *s.ReportsConsumed + *cmp.Or(sum.ReportsConsumed, new(uint64))
			sum.ReportsConsumed = &consumed
			sum.ConsumedLatency, sum.ConsumedHistogram = addLatencies(sum.ConsumedHistogram, s.ConsumedHistogram)
		}
		sum.PathsWhole += s.PathsWhole
		sum.PathsEvicted += s.PathsEvicted
		sum.PathsShort += s.PathsShort
		sum.Steps = result.AddSteps(sum.Steps, s.Steps)
		result.AddSources(&sum.Summary, s.Sources)
		sum.OfferedReportsPerSecond += s.OfferedReportsPerSecond
		payloadGigabits += s.PayloadGbps * s.Seconds
		sum.FramesSent += s.FramesSent
		sum.FramesAcked += s.FramesAcked
		sum.FramesLost += s.FramesLost
		sum.FramesUnconfirmed += s.FramesUnconfirmed
		sum.Retransmits += s.Retransmits
		sum.NAKs += s.NAKs
		sum.RNRNAKs += s.RNRNAKs
		sum.Gaps += s.Gaps
		sum.Timeouts += s.Timeouts
		sum.CNPs += s.CNPs
		sum.DroppedLocally += s.DroppedLocally
		sum.ViaOtherQueues += s.ViaOtherQueues
		sum.DroppedInNIC += s.DroppedInNIC
		addCounts(&sum.ReportsByPrimitive, s.ReportsByPrimitive)
		addCounts(&sum.Dropped, s.Dropped)
		addCounts(&sum.Injected, s.Injected)
		if sum.InputSkipped == nil { // every shard reads the whole file
			sum.InputCounts = s.InputCounts
		}
		sum.VerifiedBytes += s.VerifiedBytes
		sum.VerifyReads += s.VerifyReads
		sum.VerifySeconds = max(sum.VerifySeconds, s.VerifySeconds)
		sum.QueuePairs += s.QueuePairs
		sum.Seconds = max(sum.Seconds, s.Seconds)
		gigabits += s.WireGbps * s.Seconds
		if s.Verified != nil {
			verified = verified && *s.Verified
			compared++
		}
	}
	if compared == len(parts) || !verified {
		sum.Verified = &verified
	}
	if sum.Seconds > 0 {
		sum.FramesPerSecond = float64(sum.FramesSent) / sum.Seconds
		sum.ReportsPerSecond = float64(sum.Reports-sum.ReportsAbandoned) / sum.Seconds
		sum.WireGbps = gigabits / sum.Seconds
		sum.PayloadGbps = payloadGigabits / sum.Seconds
	}
	return sum
}

func mergeBench(h result.Header, parts []Stored) *Result {
	sum := *parts[0].Bench
	sum.Header = h
	sum.Error = ""
	for _, part := range parts {
		r := part.Bench
		sum.Incomplete = sum.Incomplete || r.Incomplete
		sum.Seconds = max(sum.Seconds, r.Seconds)
		join(&sum.Error, shardError(r.Shard, r.Error))
		join(&sum.Setup.Host, r.Setup.Host)
		join(&sum.Setup.CPU, r.Setup.CPU)
		join(&sum.Setup.Driver, r.Setup.Driver)
		join(&sum.Setup.Mode, r.Setup.Mode)
	}
	points := slices.Clone(sum.Points())
	for i := range points {
		p := &points[i]
		// A step counts only if every sender ran it.
		steps := len(p.Trials)
		for _, part := range parts {
			steps = min(steps, len(part.Bench.Points()[i].Trials))
		}
		p.Trials = make([]Trial, steps)
		for step := range steps {
			var together []Trial
			for _, part := range parts {
				together = append(together, part.Bench.Points()[i].Trials[step])
			}
			p.Trials[step] = mergeTrials(together, p.Measure)
		}
		p.Conclude(!sum.Incomplete)
		// The senders cannot agree on a rate to try again, so a step must be long enough by itself.
		best := p.Best()
		p.Confirmed = best != nil && best.Verdict != Apart && best.Seconds >= leastConfirm.Seconds()
	}
	sum.SetPoints(points)
	return &sum
}

func addLatencies(histograms ...[]scenario.LatencyBucket) (*scenario.Latency, []scenario.LatencyBucket) {
	all := result.NewHistogram()
	all.Add(slices.Concat(histograms...)...)
	latency := all.Percentiles()
	return &latency, all.Buckets()
}

func addConsumption(a, b *Consumption) *Consumption {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	sum := &Consumption{
		Reports: a.Reports + b.Reports, Consumed: a.Consumed + b.Consumed, LagSeconds: max(a.LagSeconds, b.LagSeconds),
	}
	sum.ConsumedLatency, sum.ConsumedHistogram = addLatencies(a.ConsumedHistogram, b.ConsumedHistogram)
	return sum
}

// mergeTrials passes a step only if every sender passed it, at the same time.
func mergeTrials(trials []Trial, measure Measure) Trial {
	sum := Trial{Started: trials[0].Started, Seconds: trials[0].Seconds, Verdict: Pass}
	all := result.NewHistogram()
	last := sum.Started
	for _, t := range trials {
		sum.Offered += t.Offered
		sum.Achieved += t.Achieved
		sum.Delivered += t.Delivered
		sum.Sent += t.Sent
		sum.Acked += t.Acked
		sum.Lost += t.Lost
		sum.Gaps += t.Gaps
		sum.Retransmits += t.Retransmits
		addCounts(&sum.ReportsByPrimitive, t.ReportsByPrimitive)
		sum.PathsWhole += t.PathsWhole
		sum.PathsEvicted += t.PathsEvicted
		sum.AfterGap += t.AfterGap
		sum.DroppedLocally += t.DroppedLocally
		sum.RepliesDropped += t.RepliesDropped
		sum.Unconfirmed += t.Unconfirmed
		sum.NAKs += t.NAKs
		sum.CNPs += t.CNPs
		sum.Pauses += t.Pauses
		sum.DrainSeconds = max(sum.DrainSeconds, t.DrainSeconds)
		sum.HeldSeconds = max(sum.HeldSeconds, t.HeldSeconds)
		all.Add(t.Histogram...)
		sum.Consumption = addConsumption(sum.Consumption, t.Consumption)
		// A collector that fails under less than was planned fails under all of it.
		if sum.Verdict == Pass || t.Verdict.Blames().AtCollector() && !sum.Verdict.Blames().AtCollector() {
			sum.Verdict = t.Verdict
		}
		if t.Started.Before(sum.Started) {
			sum.Started = t.Started
		} else if t.Started.After(last) {
			last = t.Started
		}
	}
	if (sum.Verdict == Pass || measure == Goodput) && last.Sub(sum.Started).Seconds() > sum.Seconds/4 {
		sum.Verdict = Apart
	}
	sum.Latency = all.Percentiles()
	sum.Histogram = all.Buckets()
	return sum
}
