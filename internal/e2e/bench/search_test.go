package bench

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// Noise can only lower an answer, so these tests bound it from above.
func TestSearchFindsALimitOnTheWire(t *testing.T) {
	net := labtest.NewBridged(t, lab.Wire{})
	dir := t.TempDir()
	collector := labtest.Collect(t, net.Collector)
	limitRate(t, net.Switch, 5000)
	r := run(t, net.Sender, "--trial 200ms -o", dir+"/a.json")
	if r.Rate > 6000 || r.Version != 1 || r.Incomplete {
		t.Errorf("%+v", r)
	}
	first := r.Trials[0]
	if first.Verdict != "loss" || first.Gaps == 0 || first.Lost < first.Gaps || first.Sent != first.Acked+first.Lost {
		t.Errorf("twice the limit gave %+v", first)
	}
	if s := collector.Stop().OK().Summary(); s.Connections != 1 || s.Executed != r.acked() {
		t.Errorf("the trials have %d frames acknowledged, and the collector says %+v", r.acked(), s)
	}
	same := labtest.Run(t, nil, "bench compare --max-regression 0", dir+"/a.json", dir+"/a.json")
	if r.Confirmed && r.LimitedBy == "collector" {
		same.OK()
	} else {
		same.Fails(1, "inconclusive")
	}
	labtest.Run(t, nil, "bench compare --min-rate 7k", dir+"/a.json", dir+"/a.json").Fails(1, "below --min-rate")
}

func TestASenderThatIsHeldBackIsNotTheCollector(t *testing.T) {
	net := labtest.NewBridged(t, lab.Wire{})
	labtest.Collect(t, net.Collector)
	const delay = 5 * time.Millisecond
	delayReplies(t, net.Switch, delay)
	// Four frames in each round trip are at most 800 a second.
	r := run(t, net.Sender, "--trial 100ms --window 4 --primitive write --rate 4k")
	first := r.Trials[0]
	if first.Verdict != "window" || first.Latency.P50 < float64(delay.Microseconds()) ||
		r.LimitedBy == "collector" || r.Rate > 1100 {
		t.Errorf("%+v", r)
	}
}

func TestCNPsMeanTheCollector(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Collect(t, pair.Collector)
	r := run(t, pair.Sender, "--trial 50ms --rate 1kpps --ecn 3")
	if r.LimitedBy != "collector" || r.Rate != 0 || r.Trials[0].CNPs == 0 || !strings.Contains(r.Evidence, "CNPs") {
		t.Errorf("%+v", r)
	}
}

func TestSweepsKeepOneConnectionAndRender(t *testing.T) {
	labtest.NeedProgram(t, "chromium")
	pair := labtest.Pair(t, lab.Wire{})
	dir := t.TempDir()
	collector := labtest.Collect(t, pair.Collector)
	const label = "=1+1<img/src=x><script>console.error(1)</script>"
	r := run(t, pair.Sender, "--trial 50ms --rate 2kpps --sweep size=8,1024 --sweep qps=1,2 --label", label, "--report",
		dir+"/r.html --csv", dir+"/r.csv")
	var got []string
	var acked, bytes uint64
	for _, p := range r.Sweep {
		got = append(got, fmt.Sprintf("{%s %d %d}", p.Workload.Primitive, p.Workload.Size, p.Workload.QPs))
		acked += p.acked()
		bytes += p.acked() * uint64(p.Workload.Size)
	}
	s := labtest.Decode[map[string]json.RawMessage](collector.Stop().OK())
	have := fmt.Sprintf("%v %s %s %s", got, s["connections"], s["frames_executed"], s["bytes_executed"])
	want := fmt.Sprintf("[{write 8 1} {write 8 2} {write 1024 1} {write 1024 2}] 2 %d %d", acked, bytes)
	if have != want {
		t.Errorf("got %s, want %s", have, want)
	}
	rows, err := csv.NewReader(strings.NewReader(read(t, dir+"/r.csv"))).ReadAll()
	if err != nil || len(rows) < 9 || rows[1][slices.Index(rows[0], "label")] != "'"+label {
		t.Errorf("%v: %q", err, rows)
	}

	// The browser runs in a namespace with no way out. The page's policy forbids
	// every request, and an attempt is a console message, as the second page shows.
	render := func(name string) *labtest.Result {
		return labtest.Launch(t, labtest.Namespace(t),
			exec.Command("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
				"--user-data-dir="+dir+"/profile", "--enable-logging=stderr", "--dump-dom",
				"file://"+filepath.Join(dir, name))).Wait().OK()
	}
	page := render("r.html")
	if strings.Contains(page.Stderr, "CONSOLE") || strings.Contains(page.Stdout, "<img") ||
		strings.Count(page.Stdout, "<svg") != 14 || !strings.Contains(page.Stdout, "&lt;script&gt;") {
		t.Errorf("%s\n%s", page.Stderr, page.Stdout)
	}
	labtest.Check(t, os.WriteFile(dir+"/bad.html", []byte(read(t, dir+"/r.html")+"<img src=x.png>"), 0o666))
	if bad := render("bad.html"); !strings.Contains(bad.Stderr, "CONSOLE") {
		t.Errorf("a request went unnoticed:\n%s", bad.Stderr)
	}
}

func TestAnEarlyEndKeepsTheFinishedTrials(t *testing.T) {
	for name, status := range map[string]int{"interrupted": 0, "collector dies": 1} {
		t.Run(name, func(t *testing.T) {
			pair := labtest.Pair(t, lab.Wire{})
			dir := t.TempDir()
			collector := labtest.Collect(t, pair.Collector, "--max-rate 20k")
			p := labtest.Start(t, pair.Sender, "bench 192.0.2.2 --trial 300ms --timeout 2s -o", dir+"/r.json --csv",
				dir+"/r.csv --report", dir+"/r.html")
			labtest.Eventually(t, "a trial has ended", func() bool { return strings.Contains(p.Stdout(), "10,000") })
			if status == 0 {
				p.Signal(syscall.SIGINT)
			} else {
				collector.Signal(syscall.SIGKILL)
			}
			table := p.Wait().Fails(status).Stdout
			var r result
			labtest.Check(t, json.Unmarshal([]byte(read(t, dir+"/r.json")), &r))
			if !r.Incomplete || len(r.Trials) == 0 || r.LimitedBy != "unknown" ||
				strings.Contains(r.Error, "silent") != (status == 1) {
				t.Errorf("%+v", r)
			}
			rows := read(t, dir+"/r.csv")
			if !strings.Contains(table, "INCOMPLETE") || !strings.Contains(read(t, dir+"/r.html"), "Incomplete") ||
				strings.Count(rows, ",true,keywrite") != len(r.Trials) {
				t.Errorf("%s\n%s", table, rows)
			}
			labtest.Run(t, nil, "bench compare --max-regression 5%", dir+"/r.json", dir+"/r.json").
				Fails(1, "incomplete")
		})
	}
}

func TestWrongUsageIsRefusedBeforeTheFirstTrial(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	dir := t.TempDir()
	collector := labtest.Collect(t, pair.Collector)
	for flags, want := range map[string]string{
		"--report " + dir + "/no/r.html":        "no such file",
		"--csv " + dir:                          "not a regular file",
		"-o " + dir + "/a --csv " + dir + "/a":  "both name",
		"--loss 1":                              "percentage",
		"--sweep colour=red":                    "size=8,64,1024",
		"--sweep batch=3":                       "--batch is",
		"--sweep batch=1,2 --primitive write":   "changes nothing",
		"--search burst --min-rate 1k":          "--min-rate",
		"--search burst --shard 0/2":            "--search burst",
		"--op send --primitive append":          "--primitive write",
		"--sweep region-len=1Ki,1Gi":            "fewer than --region-len",
		"--sweep size=8,64Ki --search burst":    "path MTU",
		"--shard 2/2":                           "I/N",
		"--shard 0/2 --sweep size=8,64":         "--rate",
		"--start-at noon":                       "seconds since 1970",
		"--metrics 9464":                        "127.0.0.1:9464",
		"--backend null":                        "no collector",
		"--sweep size=4 --sweep size=12":        "twice",
		"--sweep primitive=append,write -p 999": "--port",
	} {
		labtest.Run(t, pair.Sender, bench, flags).Fails(2, want)
	}
	left, _ := os.ReadDir(dir)
	if s := collector.Stop().OK().Summary(); s.Executed != 0 || len(left) != 0 {
		t.Errorf("%d frames were sent, and %v left behind", s.Executed, left)
	}
}
