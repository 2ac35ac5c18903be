package own

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
)

func TestExpectAcceptsTheGuestsMemory(t *testing.T) {
	const length = 8192
	peer := labtest.SoftRoCE(t)
	path := filepath.Join(t.TempDir(), "memory")
	for _, c := range []struct {
		flags string
		port  int
		// slot is changed, and then has to be named with its key.
		slot, slotLen int
		key           string
	}{
		{"-n 300", 1337, model.Slot("dta", 299, 1, length/8), 8, "key 299"},
		{"-n 5000 --qps 4 --hash independent --size 12", 1337, 7, 16, "key "},
		{"-n 300 --primitive keyincrement --qps 2", 1335, model.Slot("dta", 299, 0, length/8), 8, "key "},
		{"-n 3001 --primitive append", 1338, 5, 4, "list 0"},
		{"-n 503 --primitive postcard", 1336, model.PathSlot(100, length/32), 32, "key 100"},
		{"-n 10 --primitive write", 1337, 500, 8, "no report goes there"},
	} {
		peer.Collect(fmt.Sprint(c.port, ":", length))
		labtest.Run(t, peer.Sender, "send 192.0.2.2 --settle 0", c.flags).OK()
		memory, err := base64.StdEncoding.DecodeString(peer.Run(fmt.Sprintf("base64 /tmp/%d.region", c.port)))
		labtest.Check(t, err)
		labtest.Check(t, os.WriteFile(path, memory, 0o644))
		labtest.Run(t, nil, "expect", c.flags, "--compare", path).OK()

		memory[c.slot*c.slotLen+1]++
		labtest.Check(t, os.WriteFile(path, memory, 0o644))
		labtest.Run(t, nil, "expect", c.flags, "--compare", path).
			Fails(1, "in 1 of", fmt.Sprintf("slot %d (%s", c.slot, c.key))
	}
}

func TestExpectsFiles(t *testing.T) {
	dir := t.TempDir()
	memory := filepath.Join(dir, "memory")
	r := labtest.Run(t, nil, "expect -n 6 --primitive postcard --slots 16 --csv - --output", memory).OK("16 slots")
	if r.Stdout != "key,hop,value\n0,1,1\n0,2,2\n0,3,3\n0,4,4\n0,5,5\n1,1,6\n" {
		t.Errorf("the CSV is\n%s", r.Stdout)
	}
	r = labtest.Run(t, nil, "expect -n 50 --slots 64 --output -").OK()
	if r.Stdout != string(model.KeyWrite("dta", 64, 4, 2, 50)) {
		t.Error("--output is not the model's memory")
	}
	r = labtest.Run(t, nil, "expect -n 5 --primitive postcard --json --compare", memory).Fails(1)
	for _, want := range []string{`"same":false`, `"slots_different":1`, `"error_kind":"different"`} {
		if !strings.Contains(r.Stdout, want) {
			t.Errorf("no %s in %s", want, r.Stdout)
		}
	}
	for flags, cause := range map[string]string{
		"":                                     "--count",
		"-n 1 --slots 100":                     "power of two",
		"-n 1 --slots 4Gi":                     "at most",
		"-n 1 --compare absent":                "absent",
		"-n 1 --compare " + dir:                "directory",
		"-n 1 --compare /dev/null":             "has 0 bytes",
		"-n 1 --slots 8 --compare " + memory:   "has 512 bytes",
		"-n 1 --mix append=1":                  "no keywrite report",
		"-n 1 --primitive append --list 1":     "no --list 1",
		"-n 1 --output " + dir + "/absent/out": "absent",
		"-n 1 --compare " + memory + " --output " + memory: "a file of its own",
	} {
		labtest.Run(t, nil, "expect", flags).Fails(2, cause)
	}
}
