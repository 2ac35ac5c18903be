package scenario

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// Load says which reports to send, how fast and for how long. The zero Load sends
// sequential keys for ten seconds, as fast as they go.
type Load struct {
	// Keys is Sequential by default. Keyspace, if not 0, is what they are taken modulo.
	Keys     Keys
	Keyspace uint64
	// Mix, if not empty, interleaves several primitives by their weights, in place of the
	// sender's own. Each has its usual sequence, and Count and Rate are for all together.
	Mix map[Primitive]int
	// Interleave is how many flows have postcards on their way at once, 1 by default. It
	// changes only the order of the generated reports.
	Interleave int
	// Seed decides random keys and arrivals.
	Seed uint64

	// Input is a file of reports, in place of generated ones: CSV, JSON Lines or a
	// capture. "-" is standard input. A capture gives all its reports, unless
	// Options.Primitive names the ones to take.
	Input string
	// KeyColumns names the column of the keys, or the five of a flow: source, destination,
	// source port, destination port and protocol. ValueColumn and TimeColumn name those.
	// By default they are key, value and time, or those of a known exporter of flows. A number is
	// a position from 1, "=tcp" is a constant, and "a.b" is also the member b of a JSON object a.
	KeyColumns              []string
	ValueColumn, TimeColumn string
	// TimeUnit is that of the numbers in TimeColumn: seconds by default, or the exporter's.
	TimeUnit TimeUnit
	// Traffic, in place of Input, is a capture of any packets. Each IP packet is a report
	// of its flow's key and its length.
	Traffic string
	// Loop holds the reports of Input or Traffic in memory, and repeats them until Count or
	// Duration is reached, or for ten seconds. It holds up to 16,777,216 reports.
	Loop bool

	// Count and Duration each end the load, unless they are 0.
	Count    uint64
	Duration time.Duration
	// Rate is 0 for no limit. RateUnit is ReportsPerSecond by default.
	Rate     float64
	RateUnit RateUnit
	// Steps, if there are any, take the place of Rate and Duration.
	Steps []Step
	// Speed, if not 0, keeps the timing of a capture or a time column, so many times as fast.
	Speed float64
	// Pattern is Steady by default. Burst is the number of reports in each of the
	// Bursts, 64 by default.
	Pattern Pattern
	Burst   int
	// StartAt, if set, is when a sender that has connected begins. It is at most a day away.
	StartAt time.Time
}

// Rate is a rate in any unit.
type Rate struct {
	Value float64
	// Unit is ReportsPerSecond by default.
	Unit RateUnit
}

// String spells the rate as the flag --rate takes it.
func (r Rate) String() string {
	if r.Unit == LinkShare {
		return strconv.FormatFloat(100*r.Value, 'g', 12, 64) + "%"
	}
	suffix := map[RateUnit]string{FramesPerSecond: "pps", BitsPerSecond: "bps"}[r.Unit]
	return strconv.FormatFloat(r.Value, 'f', -1, 64) + suffix
}

// Step is a rate for a time. A rate of 0 is a pause.
type Step struct {
	Rate     Rate
	Duration time.Duration
}

// Shard is one sender's part of a load that several send together: of its keys, its rate and
// its queue pairs. The zero Shard is the whole. The senders never talk to each other.
type Shard struct{ Index, Count int }

// MaxShards is the most senders of one load.
const MaxShards = 1 << 16

// UnmarshalText reads I/N.
func (s *Shard) UnmarshalText(text []byte) error {
	index, count, _ := strings.Cut(string(text), "/")
	i, errIndex := strconv.Atoi(strings.TrimSpace(index))
	n, errCount := strconv.Atoi(strings.TrimSpace(count))
	if errIndex != nil || errCount != nil || i < 0 || i >= n || n > MaxShards {
		return errors.New("expected I/N with I from 0 to N-1 and N up to 65536, such as 0/2")
	}
	*s = Shard{Index: i, Count: n}
	return nil
}

func (s Shard) String() string { return strconv.Itoa(s.Index) + "/" + strconv.Itoa(max(1, s.Count)) }

// Share returns the shard's part of so many queue pairs or lists. It is at least 1, but 0,
// which means the default, stays 0.
func (s Shard) Share(total int) int {
	count := max(1, s.Count)
	return max(min(1, total), (total+count-1-s.Index)/count)
}
