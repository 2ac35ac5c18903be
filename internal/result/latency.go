package result

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/rocegen/rocegen/scenario"
)

// Histogram is an HDR histogram of times, true to 1%.
type Histogram struct{ hdr *hdrhistogram.Histogram }

const longestLatency = 10 * time.Minute

// NewHistogram returns an empty histogram.
func NewHistogram() Histogram {
	const digits = 2
	return Histogram{hdrhistogram.New(1, int64(longestLatency), digits)}
}

// Record adds one sample. It does not allocate.
func (h Histogram) Record(sample time.Duration) { h.Add(scenario.LatencyBucket{int64(sample), 1}) }

// Add adds the buckets of another histogram.
func (h Histogram) Add(buckets ...scenario.LatencyBucket) {
	for _, b := range buckets {
		_ = h.hdr.RecordValues(min(max(b[0], 1), int64(longestLatency)), max(b[1], 0)) // the value is in range
	}
}

// Buckets returns the buckets that are not empty, in rising order.
func (h Histogram) Buckets() (buckets []scenario.LatencyBucket) {
	for _, bar := range h.hdr.Distribution() {
		if bar.Count > 0 {
			buckets = append(buckets, scenario.LatencyBucket{bar.To, bar.Count})
		}
	}
	return buckets
}

// Percentiles returns the percentiles, which are 0 without a sample.
func (h Histogram) Percentiles() scenario.Latency {
	if h.hdr.TotalCount() <= 0 {
		return scenario.Latency{}
	}
	at := func(percentile float64) float64 { return float64(h.hdr.ValueAtQuantile(percentile)) / 1e3 }
	return scenario.Latency{
		P50: at(50), P99: at(99), P999: at(99.9), Max: float64(h.hdr.Max()) / 1e3, Samples: h.hdr.TotalCount(),
	}
}
