package bench_test

import (
	"bytes"
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench"
	"github.com/rocegen/rocegen/scenario"
)

// stored returns a result with a label and some workloads, each of three searches.
func stored(t *testing.T, label string, workloads ...string) *bench.Result {
	var points []string
	for i, w := range workloads {
		points = append(points, fmt.Sprintf(`{"workload":{"primitive":"write","keys":"uniform",%s},"trials":[{}],`+
			`"confirmed":%t,"limited_by":"collector","searches":[{"max_lossless_frames_per_second":%d},`+
			`{"max_lossless_frames_per_second":99,"payload_gbps":0.00127},{"max_lossless_frames_per_second":101}]}`,
			w, i > 0, 100-i%2))
	}
	path := filepath.Join(t.TempDir(), "result.json")
	check(os.WriteFile(path, fmt.Appendf(nil, `{"version":1,"command":"bench","label":%s,"sweep":[%s]}`,
		label, strings.Join(points, ",")), 0o644))
	results, err := bench.ReadFile(path)
	check(err)
	return results[0]
}

func plotted(t *testing.T, o scenario.Plot, results ...*bench.Result) string {
	t.Helper()
	var out bytes.Buffer
	if err := bench.Plot(&out, o, results...); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestEachResultAndSecondSettingIsASeries(t *testing.T) {
	a := stored(t, `"=a"`, `"size":256,"qps":1`, `"size":8,"qps":1`, `"size":64,"qps":2`)
	rows, err := csv.NewReader(strings.NewReader(
		plotted(t, scenario.Plot{Format: scenario.FormatCSV}, a, stored(t, `""`, `"size":8,"qps":1`)))).ReadAll()
	var got []string
	for _, row := range rows {
		got = append(got, strings.Join(row[:8], "|"))
	}
	want := `series|x_name|x|y_name|y|y_low|y_high|doubt
'=a, qps=1|size (bytes)|256|frames/s|100.000|99.0000|101.000|not confirmed
'=a, qps=1|size (bytes)|8|frames/s|99.0000|99.0000|101.000|
'=a, qps=2|size (bytes)|64|frames/s|100.000|99.0000|101.000|
result.json, qps=1|size (bytes)|8|frames/s|100.000|99.0000|101.000|not confirmed`
	if err != nil || strings.Join(got, "\n") != want {
		t.Errorf("%v:\n%s", err, strings.Join(got, "\n"))
	}
	err = bench.Plot(io.Discard, scenario.Plot{X: "sise"}, a)
	if !errors.Is(err, rocegen.ErrInvalid) || !strings.Contains(err.Error(), `"size" "qps"`) {
		t.Error(err)
	}
}

// svgTexts returns where each text of a picture stands, which must be well formed.
func svgTexts(t *testing.T, picture string) map[string]float64 {
	t.Helper()
	texts := map[string]float64{}
	for decoder := xml.NewDecoder(strings.NewReader(picture)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return texts
		}
		check(err)
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == "text" {
			var text struct {
				X    float64 `xml:"x,attr"`
				Text string  `xml:",chardata"`
			}
			check(decoder.DecodeElement(&text, &start))
			texts[text.Text] = text.X
		}
	}
}

func TestSizesLieOnALogarithmicAxis(t *testing.T) {
	at := svgTexts(t, plotted(t, scenario.Plot{}, stored(t, `""`, `"size":16`, `"size":128`, `"size":512`)))
	if ratio := (at["128"] - at["16"]) / (at["512"] - at["128"]); ratio < 1.4 || ratio > 1.6 {
		t.Errorf("%v", at)
	}
}

func TestALongWorkloadStaysInsideThePicture(t *testing.T) {
	r := stored(t, `""`, `"record":"`+strings.Repeat("seq:le64=seq,", 9)+`"`)
	for text, x := range svgTexts(t, plotted(t, scenario.Plot{}, r)) {
		if x < 0 {
			t.Errorf("%q starts at %v", text, x)
		}
	}
}

func TestALabelStaysText(t *testing.T) {
	r := stored(t, `"</text><script>&\u001b\uffff)\\ $x^ é 日本"`, `"size":8`, `"size":64`)
	if _, ok := svgTexts(t, plotted(t, scenario.Plot{}, r))[`</text><script>&  )\ $x^ é 日本`]; !ok {
		t.Error("the SVG lacks the label")
	}
	for format, start := range map[scenario.Format]string{"html": "<!doctype", "pdf": "%PDF", "png": "\x89PNG"} {
		file := plotted(t, scenario.Plot{Format: format, Logarithmic: true}, r)
		if !strings.HasPrefix(file, start) || strings.Contains(file, "<script") {
			t.Errorf("%s: %.200q", format, file)
		}
	}
}

func TestResultsOfEarlierReleasesCanBePlotted(t *testing.T) {
	var all []*bench.Result
	for _, path := range []string{"831605b/bench", "831605b/merged-shards", "ab2eba8/bench", "ab2eba8/merged-shards"} {
		results, err := bench.ReadFile("../testdata/released/" + path + ".json")
		check(err)
		all = append(all, results...)
	}
	answers := 0
	for _, r := range all {
		answers += len(r.Answers())
	}
	for _, y := range scenario.QuantityFrames.Values() {
		if rows := strings.Count(plotted(t, scenario.Plot{Format: "csv", Y: y}, all...), "\n"); rows != 1+answers {
			t.Errorf("%s: %d rows for %d answers", y, rows, answers)
		}
	}
	if _, ok := svgTexts(t, plotted(t, scenario.Plot{}, all...))["doubtful"]; !ok {
		t.Error("no answer is marked")
	}
}

func TestASweepOfTheLinkAndTheKeys(t *testing.T) {
	t.Parallel()
	link := rocegen.Link{Network: new(rocegen.Network)}
	collector, err := rocegen.StartCollector(t.Context(), rocegen.CollectorOptions{Link: link})
	check(err)
	defer collector.Close()
	sweep := func(dimensions ...string) (*bench.Result, error) {
		return bench.Run(t.Context(), collector.Address().String(), rocegen.Options{Link: link},
			rocegen.Load{Rate: 200}, bench.Search{Trial: 10 * time.Millisecond, Sweep: dimensions})
	}
	r, err := sweep("mtu=256,512", "lists=2", "keys=zipf")
	check(err)
	const workload = "append batch=4 lists=2 qps=2 keys=zipf mtu="
	if got := fmt.Sprint(r.Workloads()); got != "["+workload+"256 "+workload+"512]" ||
		collector.Summary().Connections != 4 {
		t.Errorf("%s, on %d connections", got, collector.Summary().Connections)
	}
	if r, err := sweep("mtu=256,300"); r != nil || !errors.Is(err, rocegen.ErrInvalid) {
		t.Errorf("%v, %v", r, err)
	}
}
