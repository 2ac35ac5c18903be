package nics

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestDoctorsReportHoldsNoAddressUnlessAsked(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Collect(t, pair.Collector, "--slots 4Ki")
	mac := strings.Fields(labtest.Shell(t, pair.Collector, "ip -br link show eth1"))[2]
	file := filepath.Join(t.TempDir(), "nic.json")
	report := func(args string) string {
		labtest.Run(t, pair.Sender, "doctor --report", file, args).OK()
		text, err := os.ReadFile(file)
		labtest.Check(t, err)
		return string(text)
	}
	text := report("192.0.2.2 --attach")
	holds(t, text, `"driver": "veth"`, `"kernel": "`, `"firmware"`, `"rx-gro"`, "veth, has none", `"mode": "packet"`)
	text += report("2001:db8::2 --port 1337")
	for _, secret := range []string{"192.0.2.", "2001:db8", mac, "rkey 0x"} {
		if strings.Contains(text, secret) {
			t.Errorf("the report holds %s:\n%s", secret, text)
		}
	}
	holds(t, report("192.0.2.2 --report-addresses"), "192.0.2.1", mac)
}
