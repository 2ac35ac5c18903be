package simulation

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestRandomFaultSchedules(t *testing.T) {
	var resent, lost uint64
	for seed := range uint64(10_000) {
		w := newWorld(seed)
		if err := w.run(); err != nil {
			t.Fatalf("seed %d, %v, at %v: %v", seed, w.transport, w.now, err)
		}
		resent, lost = resent+w.requester.Retransmits, lost+w.requester.Lost
	}
	if t.Logf("%d frames resent, %d lost", resent, lost); resent == 0 || lost == 0 {
		t.Error("the faults did nothing")
	}
}

// The simulation has to be able to fail, so it is compiled against a package rc
// that is off by one.
func TestPlantedFaultsAreCaught(t *testing.T) {
	for file, change := range map[string][2]string{
		"responder.go": {"r.config.PSN.Add(-1)", "r.config.PSN"},                                                      // a duplicate's ACK covers one more
		"responses.go": {"r.advance(now, at)\n\t\tr.handleGap", "r.advance(now, min(at+1, r.high))\n\t\tr.handleGap"}, // a NAK covers its own PSN
	} {
		dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/rocegen/rocegen/internal/rc").Output()
		if err != nil {
			t.Fatal(err)
		}
		source := filepath.Join(strings.TrimSpace(string(dir)), file)
		text, err := os.ReadFile(source)
		if err != nil || !strings.Contains(string(text), change[0]) {
			t.Fatalf("%s lacks %q: %v", source, change[0], err)
		}
		planted, overlay := filepath.Join(t.TempDir(), file), filepath.Join(t.TempDir(), "overlay.json")
		for path, content := range map[string]string{
			planted: strings.Replace(string(text), change[0], change[1], 1),
			overlay: fmt.Sprintf(`{"Replace": {%q: %q}}`, source, planted),
		} {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		out, err := exec.Command("go", "test", "-vet=off", "-overlay", overlay, "-run", "TestRandomFaultSchedules", ".").CombinedOutput()
		_, finding, caught := strings.Cut(string(out), "seed ")
		if finding, _, _ = strings.Cut(finding, "\n"); err == nil || !caught {
			t.Errorf("%s in %s went unnoticed:\n%s", change[1], file, out)
		}
		t.Logf("%s: seed %s", file, finding)
	}
}
