package check

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/roce"
	"github.com/rocegen/rocegen/scenario"
)

// scene is a check of one responder on a network in memory.
type scene struct {
	responder
	options Options
	faults  string // of the network
	timeout time.Duration
	// interruptAt names the rule before which the check is cancelled.
	interruptAt string
}

func (s *scene) run(t *testing.T) (*Report, error) {
	network := new(scenario.Network)
	link, err := network.Open([]netip.Addr{responderAddr}, 1)
	if err != nil {
		return nil, err
	}
	defer link.Close()
	s.port = link.Ports()[0]
	config := scenario.Options{
		Link:   scenario.Link{Network: network, Address: checkerAddr, MTU: pathMTU, Timeout: s.timeout},
		Region: &scenario.Region{Address: regionAddr, Length: regionLen, RKey: regionKey},
	}
	err = errors.Join(s.port.Claim(datapath.ClaimRequests()), s.port.Claim(datapath.ClaimRest()))
	if s.faults != "" {
		config.Link.Inject = s.faults
	}
	if err != nil {
		return nil, err
	}
	var serving sync.WaitGroup
	stop := make(chan struct{})
	serving.Go(func() { s.serve(stop) })
	defer serving.Wait()
	defer close(stop)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.options.Progress = func(name string) {
		if name == s.interruptAt {
			cancel()
		}
	}
	return Run(ctx, responderAddr.String(), config, s.options)
}

func (r *Report) with(v Verdict) (names []string) {
	for _, result := range r.Checks {
		if result.Verdict == v {
			names = append(names, result.Name)
		}
	}
	return names
}

// together runs subtests that mostly sleep at the same time, however few CPUs there are.
func together(t *testing.T, tests map[string]func(t *testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}

// For each rule, a responder with just that fault fails it, and no other rule.
func TestPlantedFaultsAreCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes several seconds")
	}
	t.Parallel()
	all, _ := Rules(Options{})
	if len(all) < 30 {
		t.Fatalf("only %d rules", len(all))
	}
	faults := []string{"wrong_rkey writes", "range_start writes", "range_end writes"} // with the right NAK
	faults = append(faults, "gap_nak icrc", "fetch_add icrc", "rnr icrc", "last_alone psn")
	for _, rule := range all {
		faults = append(faults, rule.Name)
	}
	tests := map[string]func(t *testing.T){}
	for _, fault := range faults {
		tests[fault] = func(t *testing.T) {
			rule := strings.Fields(fault)[:1]
			s := &scene{responder: responder{fault: fault}}
			if testing.Short() {
				s.options.Only = rule
			}
			if fault == "gap_nak icrc" { // that rule makes a gap too, and rightly fails if it sees the NAK
				s.options.Skip = []string{"gap_unwritten"}
			}
			report, err := s.run(t)
			if !errors.Is(err, ErrFailed) || !slices.Equal(report.with(Fail), rule) {
				t.Fatalf("the error is %v", err)
			}
			failed := report.Checks[slices.IndexFunc(report.Checks, func(r Result) bool { return r.Verdict == Fail })]
			if len(failed.Evidence) == 0 || failed.Observed == "" {
				t.Errorf("no evidence: %+v", failed)
			}
			t.Log(failed.Observed)
		}
	}
	together(t, tests)
}

func TestCorrectRespondersFailNothing(t *testing.T) {
	t.Parallel()
	all, _ := Rules(Options{})
	passes := func(s *scene, least int, quirk string) func(t *testing.T) {
		return func(t *testing.T) {
			report, err := s.run(t)
			if err != nil || report.Passed < least {
				t.Fatalf("%v: %+v", err, report)
			}
			if !slices.ContainsFunc(report.Quirks, func(h Quirk) bool { return strings.Contains(h.Observed, quirk) }) {
				t.Errorf("no quirk has %q: %v", quirk, report.Quirks)
			}
		}
	}
	slow := &scene{responder: responder{delay: 150 * time.Millisecond}}
	slow.options.Only = []string{"gap_nak", "gap_once", "duplicate_*", "wrong_icrc", "last_alone"}
	slow.options.Without = []string{"read"}
	const lossy = "drop=3%,reply:drop=3%,duplicate=5%,reply:duplicate=5%,reorder=5%,reply:reorder=10%,seed="
	together(t, map[string]func(t *testing.T){
		"plain":             passes(&scene{}, len(all), "the latest PSN"),
		"echoing":           passes(&scene{responder: responder{echoes: true}}, len(all), "its own PSN"),
		"slow":              passes(slow, 6, "the latest PSN"),
		"stalled":           passes(&scene{responder: responder{stallAt: 60}}, len(all), ""),
		"lossy":             passes(&scene{faults: lossy + "1"}, len(all), ""),
		"lossy and echoing": passes(&scene{responder: responder{echoes: true}, faults: lossy + "2"}, len(all), ""),
	})
}

func TestPeersThatGrantLittle(t *testing.T) {
	t.Parallel()
	skips := func(s *scene, passes, rule, reason string) func(t *testing.T) {
		return func(t *testing.T) {
			s.timeout = 3 * time.Second
			report, err := s.run(t)
			if err != nil || !slices.Contains(report.with(Pass), passes) {
				t.Fatalf("%v: %+v", err, report)
			}
			result := report.Checks[slices.IndexFunc(report.Checks, func(r Result) bool { return r.Name == rule })]
			if result.Verdict != Skip || !strings.Contains(result.Observed, reason) {
				t.Errorf("%+v", result)
			}
		}
	}
	writeOnly := responder{mostConnections: 1, noReads: true}
	together(t, map[string]func(t *testing.T){
		"one connection": skips(&scene{responder: responder{mostConnections: 1}},
			"wrong_rkey", "range_end", "answers only one REQ"),
		"no READ": skips(&scene{responder: responder{noReads: true}}, "mixed_kinds", "read_frames", "grants no read"),
		"neither": func(t *testing.T) {
			s := &scene{responder: writeOnly, timeout: 3 * time.Second}
			if _, err := s.run(t); !errors.Is(err, errReadRefused) || s.memory != writeOnly.memory {
				t.Errorf("%v, or the region has changed", err)
			}
		},
		"neither, and told so": skips(&scene{responder: writeOnly,
			options: Options{Without: []string{"read", "atomic"}}},
			"wrong_rkey", "read_rkey", "left out"),
	})
}

func TestTheRegionIsPutBack(t *testing.T) {
	t.Parallel()
	tests := map[string]func(t *testing.T){}
	for name, s := range map[string]*scene{
		"whole":          {},
		"one connection": {responder: responder{mostConnections: 1}, timeout: 3 * time.Second},
		"lossy":          {faults: "drop=3%,reply:drop=3%,seed=3", options: Options{Only: []string{"write_*"}}},
		"interrupted":    {interruptAt: "gap_nak"},
	} {
		tests[name] = func(t *testing.T) {
			copy(s.memory[:], fresh(len(s.memory)))
			before := s.memory
			report, err := s.run(t)
			if errors.Is(err, context.Canceled) != (s.interruptAt != "") || report.Passed < 5 || s.memory != before {
				t.Errorf("%v, %d rules passed, and the region is the same: %v", err, report.Passed, s.memory == before)
			}
		}
	}
	together(t, tests)
}

func TestADeadPeerIsOneError(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes several seconds")
	}
	t.Parallel()
	tests := map[string]func(t *testing.T){}
	whole := &scene{}
	if _, err := whole.run(t); err != nil {
		t.Fatal(err)
	}
	for name, frame := range map[string]int{
		"at once": 1, "among the WRITEs": 60,
		"among the ending rules": whole.frames - 100, "at the end": whole.frames - 15,
	} {
		tests[name] = func(t *testing.T) {
			report, err := (&scene{responder: responder{diesAt: frame}, timeout: 2 * time.Second}).run(t)
			if !errors.Is(err, connect.ErrSilent) || report.Failed > 0 {
				t.Fatalf("%v; failed: %v", err, report.with(Fail))
			}
			var text bytes.Buffer
			var suite junitSuite
			if err := cmp.Or(report.WriteJUnit(&text, "<dead>"), xml.Unmarshal(text.Bytes(), &suite)); err != nil ||
				suite.Errors != 1 || suite.Cases[suite.Tests-1].Error.Message != "<dead>" {
				t.Errorf("%v:\n%s", err, &text)
			}
		}
	}
	together(t, tests)
}

func TestSkipsMakeNoRunGreen(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes several seconds")
	}
	t.Parallel()
	s := &scene{responder: responder{mostConnections: 1}, timeout: time.Second}
	s.options.Only = []string{"wrong_rkey", "*_alone", "first_*"}
	if report, err := s.run(t); !errors.Is(err, connect.ErrUnsuitable) || report.Passed != 1 {
		t.Errorf("%v: %+v", err, report)
	}
	s = &scene{responder: responder{mostConnections: 1}, options: s.options}
	s.options.Skip = s.options.Only[1:]
	if _, err := s.run(t); err != nil {
		t.Errorf("with the others left out: %v", err)
	}
}

func FuzzAnswers(f *testing.F) {
	f.Add((&request{}).encode(roce.Flow{Src: checkerAddr, Dst: responderAddr}))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if a, ok := parse(frame); ok && a.describe()+a.flaw(roce.DefaultPKey) == "" {
			t.Error("no words")
		}
	})
}
