package bench

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

const metricsAddress = "127.0.0.1:9464"

// scrape waits until the metrics in a namespace match a pattern, and has promtool check them.
func scrape(t *testing.T, n *lab.Namespace, pattern string) (page string) {
	t.Helper()
	labtest.Eventually(t, "the metrics match "+pattern, func() bool {
		labtest.Check(t, n.Do(func() error {
			conn, err := net.Dial("tcp", metricsAddress)
			if err != nil {
				return err
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
			_, _ = io.WriteString(conn, "GET /metrics HTTP/1.0\r\n\r\n") // a failure shows in the reading
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if err != nil {
				return err
			}
			body, err := io.ReadAll(response.Body)
			page = string(body)
			return err
		}))
		return regexp.MustCompile(pattern).MatchString(page)
	})
	check := exec.Command("promtool", "check", "metrics")
	check.Stdin = strings.NewReader(page)
	labtest.Launch(t, nil, check).Wait().OK()
	return page
}

func TestMetricsAndIntervals(t *testing.T) {
	labtest.NeedProgram(t, "promtool")
	const watched = "--interval 50ms --metrics " + metricsAddress
	pair := labtest.Pair(t, lab.Wire{})
	collector := labtest.Collect(t, pair.Collector, watched)

	send := labtest.Start(t, pair.Sender, "send 192.0.2.2 --json --rate 1k -D 60s --inject duplicate=10%",
		watched).Await("metrics are at")
	pages := scrape(t, pair.Sender, `rocegen_latency_seconds_count [1-9]\d\d`)
	pages += scrape(t, pair.Collector, `rocegen_dropped_total\{reason="\w+"\} [1-9]`)
	lines := strings.Split(strings.TrimSpace(send.Stop().OK().Stdout), "\n")
	var counted, last float64
	for _, line := range lines[:len(lines)-1] {
		var interval struct {
			Seconds float64 `json:"interval_seconds"`
			Sent    float64 `json:"frames_sent"`
			Rate    float64 `json:"frames_sent_per_second"`
		}
		labtest.Check(t, json.Unmarshal([]byte(line), &interval))
		counted += interval.Rate * interval.Seconds
		last = interval.Sent
	}
	var summary labtest.Summary
	labtest.Check(t, json.Unmarshal([]byte(lines[len(lines)-1]), &summary))
	if last == 0 || counted < last-1 || counted > last+1 || float64(summary.Sent) < last {
		t.Errorf("the rates add up to %g frames, and the counter to %g:\n%s", counted, last, strings.Join(lines, "\n"))
	}
	acked := regexp.MustCompile(`"frames_acked":(\d+)`).FindStringSubmatch(lines[len(lines)-1])[1]
	scrape(t, pair.Collector, "rocegen_frames_executed_total "+acked+"\n")

	search := labtest.Start(t, pair.Sender, bench, "--rate 1k --trial 20s", watched).Await("metrics are at")
	pages += scrape(t, pair.Sender, "rocegen_bench_offered_frames_per_second 2000\n")
	labtest.Eventually(t, "bench and collect print intervals", func() bool {
		return strings.Contains(search.Stdout(), `"bench_trials":0`) &&
			strings.Contains(collector.Stdout(), `"frames_executed_per_second"`)
	})
	search.Stop().OK()

	translator := labtest.Start(t, pair.Sender, "translate 192.0.2.2 --listen 127.0.0.1:40040", watched).Ready()
	labtest.Run(t, pair.Sender, "report 127.0.0.1 -n 7").OK()
	pages += scrape(t, pair.Sender, `(?s)rocegen_latency_seconds_count [1-9].*rocegen_reports_total 7\n`)
	labtest.Eventually(t, "translate prints intervals", func() bool {
		return strings.Contains(translator.Stdout(), `"reports_rejected_per_second":0`)
	})
	translator.Stop().OK()

	dashboard := read(t, filepath.Join(labtest.Root(), "docs/examples/grafana/dashboard.json"))
	names := regexp.MustCompile(`rocegen_\w+`).FindAllString(dashboard, -1)
	if !json.Valid([]byte(dashboard)) || len(names) == 0 {
		t.Error("the dashboard is no JSON, or has no query")
	}
	for _, name := range names {
		if !regexp.MustCompile(`\n` + name + `[ {]`).MatchString(pages) {
			t.Errorf("the dashboard asks for %s, which nothing serves", name)
		}
	}
}
