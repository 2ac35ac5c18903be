package metrics

import (
	"encoding/json"
	"fmt"
	"time"
)

// Intervals turns samples into one JSON line for each interval.
type Intervals struct{ last map[string]float64 }

// Line returns every figure as it is now, and for each counter NAME_per_second
// over the time since the last line.
func (in *Intervals) Line(now time.Time, elapsed time.Duration, samples []Sample) []byte {
	if in.last == nil {
		in.last = map[string]float64{}
	}
	line := fmt.Appendf(nil, `{"time":%q,"interval_seconds":%.6f`,
		now.UTC().Format(time.RFC3339Nano), elapsed.Seconds())
	for _, s := range samples {
		if s.ByReason != nil {
			reasons, _ := json.Marshal(s.ByReason) // it has only strings and whole numbers
			line = fmt.Appendf(line, ",%q:%s", s.Name, reasons)
			continue
		}
		line = fmt.Appendf(line, ",%q:%.0f", s.Name, s.Value)
		if !s.Gauge {
			line = fmt.Appendf(line, ",%q:%.1f", s.Name+"_per_second", (s.Value-in.last[s.Name])/elapsed.Seconds())
			in.last[s.Name] = s.Value
		}
	}
	return append(line, "}\n"...)
}
