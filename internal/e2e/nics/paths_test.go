package nics

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// In each script the path is at fault, or changes, and the collector is sound.
func TestThePathIsFollowedOrBlamed(t *testing.T) {
	labtest.NeedRoot(t)
	for script, want := range map[string][]string{
		"address-comes-later":            {"exit 0"},
		"gateway-mac-changes":            {"exit 0"},
		"collectors-gateway-mac-changes": {"exit 0"},
		"reply-on-other-uplink": {"rocegen: .*seems silent.*answers arrive on a1",
			`(?s)FAIL  cm probe.*arrive\s+on\s+a1`},
		"two-nics-one-subnet":      {"for 192.0.2.3 arrive on b0"},
		"verify-through-small-mtu": {"still answers a small probe", "lower --mtu"},
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			command := exec.Command("bash", "testdata/paths/"+script+".sh")
			command.Env = append(os.Environ(), "ROCEGEN="+labtest.Binary(t))
			output := labtest.Launch(t, nil, command).Wait().Stdout
			for _, pattern := range want {
				if !regexp.MustCompile(pattern).MatchString(output) {
					t.Errorf("no %q in\n%s", pattern, output)
				}
			}
		})
	}
}

func TestACollectorFollowsItsHost(t *testing.T) {
	for _, backend := range []string{"xdp", "packet"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			pair := labtest.Pair(t, lab.Wire{})
			labtest.Collect(t, pair.Collector, "--slots 4Ki --backend", backend)
			labtest.Shell(t, pair.Collector, "ip link set lo up; ip addr add 192.0.2.9/32 dev lo")
			labtest.Run(t, pair.Sender, "send 192.0.2.9 --json -n 10").Delivered(20)

			labtest.Shell(t, pair.Collector, "ip addr del 192.0.2.9/32 dev lo; sleep 1")
			labtest.Run(t, pair.Sender, "send 192.0.2.9 -n 10 --timeout 1s").Fails(1, "silent")
		})
	}
}
