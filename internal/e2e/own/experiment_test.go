package own

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// inLab runs a script in a lab with rocegen's own collector.
func inLab(t *testing.T, dir, collect, script string) *labtest.Result {
	t.Helper()
	return labtest.Launch(t, nil, labIn(t, dir, "--collect", collect, "--", "sh", "-ec", script)).Wait()
}

// experiment is what a result tells of its settings.
type experiment struct {
	Config map[string]json.RawMessage
	Sweep  []struct{ Workload map[string]json.RawMessage }
}

func experimentIn(t *testing.T, path string) (e experiment) {
	t.Helper()
	text, err := os.ReadFile(path)
	labtest.Check(t, err)
	labtest.Check(t, json.Unmarshal(text, &e))
	return e
}

func TestAResultRepeatsItsRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	inLab(t, dir, "--store 'the stores' --slots 4Ki --size 12", `
		rocegen send 192.0.2.2 --duration 50ms --rate 20k --keys zipf --seed 5 --json >sent.json
		rocegen lab --restart
		rocegen expect --config sent.json --output expected.bin
		tail -c 65536 'the stores'/keywrite* | cmp - expected.bin
		rocegen bench 192.0.2.2 --sweep redundancy=1,3 --trial 10ms --rate 300 --seed 9 --label x --output first.json
		rocegen bench 192.0.2.2 --config first.json --output second.json
		rocegen bench plot first.json second.json -o both.pdf
		rocegen lab --exec 'ip address' | grep -q 192.0.2.2/
		! rocegen bench --config first.json`).OK("name the collector")
	first, second := experimentIn(t, dir+"/first.json"), experimentIn(t, dir+"/second.json")
	if len(first.Sweep) != 2 || string(first.Config["keys"]) != `"uniform"` || !reflect.DeepEqual(first, second) {
		t.Errorf("%s\n%s", first, second)
	}
	expectNoLeftovers(t, dir)
}

func TestALabWithNoGuestTellsOfItsCollector(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	inLab(t, dir, "--slots 3", "true").Fails(1, "power of two", "before it was ready")
	inLab(t, dir, "", "sleep 100 & exit 7").Fails(7, "0 connections")
	inLab(t, dir, "", `rocegen lab --exec 'kill -KILL $(ss -Hulnp | grep -o "pid=[0-9]*" | cut -c5-)'; sleep 100`).
		Fails(1, "the collector was killed")
	expectNoLeftovers(t, dir)
}

// Each example is run by the command in its comment. The variables make it short.
func TestTheExperiments(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(labtest.Root(), "docs/examples/experiments/*.yaml"))
	if err != nil || len(paths) < 5 {
		t.Fatal(paths, err)
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			text, err := os.ReadFile(path)
			labtest.Check(t, err)
			labtest.Check(t, os.WriteFile(filepath.Join(dir, name+".yaml"), text, 0o644))
			command := regexp.MustCompile(`(?m)^# +(rocegen .*)`).FindSubmatch(text)[1]
			cmd := exec.Command("sh", "-ec", string(command)+"; rocegen bench plot $0.json -o $0.svg; cat $0.svg", name)
			cmd.Dir, cmd.Env = dir, labIn(t, dir).Env
			if strings.Contains(string(text), "sweep:") {
				cmd.Env = append(cmd.Env, "ROCEGEN_REPEAT=1", "ROCEGEN_TRIAL=10ms", "ROCEGEN_RATE=200pps")
			}
			r := labtest.Launch(t, nil, cmd).Wait().OK()
			if !strings.Contains(r.Stdout, "/s</text>") {
				t.Errorf("the figure has no rate:\n%s", r.Stdout)
			}
		})
	}
}
