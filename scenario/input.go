package scenario

// TimeUnit is the unit of the numbers in a column of times.
type TimeUnit string

// The units.
const (
	Seconds      TimeUnit = "s"
	Milliseconds TimeUnit = "ms"
	Microseconds TimeUnit = "us"
	Nanoseconds  TimeUnit = "ns"
)

// Values implements Choice.
func (TimeUnit) Values() []TimeUnit {
	return []TimeUnit{Seconds, Milliseconds, Microseconds, Nanoseconds}
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (u *TimeUnit) UnmarshalText(text []byte) error { return unmarshal(u, text) }

// InputCounts is what a file of reports or of traffic held besides whole reports.
type InputCounts struct {
	// InputSkipped counts the rows and frames that gave no report, by reason.
	InputSkipped map[string]uint64 `json:"input_skipped,omitempty"`
	// InputCutBeforePorts counts the packets whose flow has the ports 0, as theirs were not captured.
	InputCutBeforePorts uint64 `json:"input_cut_before_ports,omitempty"`
}
