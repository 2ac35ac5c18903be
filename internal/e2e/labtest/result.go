package labtest

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// Result is how a process ended.
type Result struct {
	t              testing.TB
	args           []string
	Stdout, Stderr string
	Status         int
	Took           time.Duration
}

func (r *Result) fail(what string) {
	r.t.Helper()
	r.t.Fatalf("%v: %s; exit status %d\nstdout: %.2000s\nstderr: %.4000s", r.args, what, r.Status, r.Stdout, r.Stderr)
}

// OK requires exit status 0, and the texts on standard error.
func (r *Result) OK(texts ...string) *Result {
	r.t.Helper()
	return r.Fails(0, texts...)
}

// Fails requires an exit status, and the texts on standard error.
func (r *Result) Fails(status int, texts ...string) *Result {
	r.t.Helper()
	if r.Status != status {
		r.fail("not the exit status wanted")
	}
	for _, text := range texts {
		if !strings.Contains(r.Stderr, text) {
			r.fail("standard error lacks " + text)
		}
	}
	return r
}

// Summary has the public JSON fields of send and collect that tests look at. It
// is spelt out here so that renaming one in the product fails a test.
type Summary struct {
	Backend        string            `json:"backend"`
	Mode           string            `json:"mode"`
	Reports        uint64            `json:"reports"`
	Sent           uint64            `json:"frames_sent"`
	Acked          uint64            `json:"frames_acked"`
	Lost           uint64            `json:"frames_lost"`
	Unconfirmed    uint64            `json:"frames_unconfirmed"`
	Retransmits    uint64            `json:"retransmits"`
	NAKs           uint64            `json:"naks"`
	RNRNAKs        uint64            `json:"rnr_naks"`
	CNPs           uint64            `json:"cnps"`
	QPs            int               `json:"qps"`
	Seconds        float64           `json:"seconds"`
	FrameRate      float64           `json:"frames_per_second"`
	ReportRate     float64           `json:"reports_per_second"`
	WireGbps       float64           `json:"wire_gbps"`
	Verified       *bool             `json:"verified"`
	Connections    uint64            `json:"connections"`
	Executed       uint64            `json:"frames_executed"`
	Dropped        map[string]uint64 `json:"dropped"`
	Injected       map[string]uint64 `json:"injected"`
	ViaOthers      uint64            `json:"frames_via_other_queues"`
	Steering       string            `json:"steering_command"`
	DroppedInNIC   uint64            `json:"frames_dropped_in_nic"`
	DroppedLocally uint64            `json:"frames_dropped_locally"`
	Evicted        uint64            `json:"connections_evicted"`
	Error          string            `json:"error"`
}

// Summary reads standard output as one summary.
func (r *Result) Summary() Summary {
	r.t.Helper()
	s := Decode[Summary](r)
	if s.Sent != s.Acked+s.Lost+s.Unconfirmed {
		r.fail("the frames do not add up")
	}
	return s
}

// LastSummary reads the last line of what a guest printed, which follows any notices.
func LastSummary(t testing.TB, out string) (s Summary) {
	t.Helper()
	if err := json.Unmarshal([]byte(out[strings.LastIndex(out, "\n")+1:]), &s); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return s
}

// Delivered requires success, and that so many frames were sent and acknowledged.
func (r *Result) Delivered(frames uint64) Summary {
	r.t.Helper()
	s := r.OK().Summary()
	if s.Sent != frames || s.Acked != frames {
		r.fail("not the number of frames wanted")
	}
	return s
}

// Decode reads standard output as one JSON value.
func Decode[T any](r *Result) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &value); err != nil {
		r.fail(err.Error())
	}
	return value
}
