package own

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func TestVectorsHaveBothDirectionsAndNeverDiffer(t *testing.T) {
	file := filepath.Join(t.TempDir(), "vectors.pcap")
	record := func(workload string) []byte {
		r := labtest.Run(t, nil, "send 192.0.2.2 --backend null --transport reliable --src-ip 192.0.2.1 --mtu 1024",
			"--src-mac 02:00:00:00:00:01 --dst-mac 02:00:00:00:00:02",
			"--remote qpn=17,psn=0xfffffe,addr=0,len=1Mi,rkey=1",
			"--primitive write -n 4 --pcap", file, workload).OK()
		if strings.Contains(r.Stderr, "does nothing") {
			t.Error(r.Stderr)
		}
		recording, err := os.ReadFile(file)
		labtest.Check(t, err)
		return recording
	}
	for workload, want := range map[string]map[string]int{
		"--size 2500":           {"WRITE_": 12, "RC_ACKNOWLEDGE": 12},
		"--size 2500 --op read": {"READ_REQUEST": 4, "READ_RESPONSE": 12},
		"--op fetch-add":        {"FETCH_ADD": 4, "ATOMIC_ACKNOWLEDGE": 4},
	} {
		if !bytes.Equal(record(workload), record(workload)) {
			t.Errorf("%s: two runs differ", workload)
		}
		dump := labtest.Run(t, nil, "dump --json", file).OK().Stdout
		for opcode, frames := range want {
			if got := strings.Count(dump, opcode); got != frames {
				t.Errorf("%s: %d times %s in\n%.1500s", workload, got, opcode, dump)
			}
		}
	}
}
