package check

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

// Verdict is what became of a rule.
type Verdict string

// The verdicts.
const (
	Pass Verdict = "pass"
	Fail Verdict = "fail"
	Skip Verdict = "skip"
)

// Result is one rule, and how the peer did.
type Result struct {
	Name     string  `json:"name"`
	Verdict  Verdict `json:"verdict,omitempty"`
	Sent     string  `json:"sent"`
	Expected string  `json:"expected"`
	// Observed is what came back, or why the rule was skipped.
	Observed string `json:"observed,omitempty"`
	// Ends says that the rule takes a connection of its own.
	Ends    bool    `json:"own_connection"`
	Trials  int     `json:"trials,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	// Evidence has a line for each frame of the last attempt: ours after >, and the peer's after <.
	Evidence []string `json:"evidence,omitempty"`
}

func (r *Result) decide(v Verdict, observed string) {
	r.Verdict = v
	r.Observed = observed
}

// Quirk is something in which correct responders differ.
type Quirk struct {
	Name     string `json:"name"`
	Sent     string `json:"sent"`
	Observed string `json:"observed"`
}

// Report is the result of a check.
type Report struct {
	Checks      []Result `json:"checks"`
	Quirks      []Quirk  `json:"habits"`
	Passed      int      `json:"passed"`
	Failed      int      `json:"failed"`
	Skipped     int      `json:"skipped"`
	Connections int      `json:"connections"`
	Frames      int      `json:"frames_sent"`
	Seconds     float64  `json:"seconds"`
}

func (r *Report) add(result Result) {
	r.Checks = append(r.Checks, result)
	*map[Verdict]*int{Pass: &r.Passed, Fail: &r.Failed, Skip: &r.Skipped}[result.Verdict]++
}

func (r *Report) failedNames() string {
	var names []string
	for _, result := range r.Checks {
		if result.Verdict == Fail {
			names = append(names, result.Name)
		}
	}
	return strings.Join(names, ", ")
}

// Details returns what was sent, expected and observed, and the frames, a line each.
func (r *Result) Details() []string {
	return append([]string{"sent:     " + r.Sent, "expected: " + r.Expected, "observed: " + r.Observed}, r.Evidence...)
}

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Time     string      `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
	Out      string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	Time    string     `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Out     string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes the report as a JUnit test suite. A problem, unless it is "", is
// what ended the check early, and becomes one more test with an error.
func (r *Report) WriteJUnit(w io.Writer, problem string) error {
	const name = "rocegen.check"
	seconds := func(s float64) string { return fmt.Sprintf("%.3f", s) }
	suite := junitSuite{Name: name, Failures: r.Failed, Skipped: r.Skipped, Time: seconds(r.Seconds)}
	for _, result := range r.Checks {
		test := junitCase{Name: result.Name, Class: name, Time: seconds(result.Seconds)}
		details := strings.Join(result.Details(), "\n")
		switch result.Verdict {
		case Fail:
			test.Failure = &junitNote{"expected " + result.Expected + "; observed " + result.Observed, details}
		case Skip:
			test.Skipped = &junitNote{Message: result.Observed}
		default:
			test.Out = details
		}
		suite.Cases = append(suite.Cases, test)
	}
	if problem != "" {
		suite.Errors = 1
		suite.Cases = append(suite.Cases,
			junitCase{Name: "peer", Class: name, Time: seconds(0), Error: &junitNote{Message: problem}})
	}
	suite.Tests = len(suite.Cases)
	for _, quirk := range r.Quirks {
		suite.Out += quirk.Name + ": " + quirk.Observed + "\n"
	}
	text, err := xml.MarshalIndent(suite, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
