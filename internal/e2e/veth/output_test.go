package veth

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// piped starts rocegen with its standard output in a pipe that is full.
func piped(t *testing.T, n *lab.Namespace, args string) *labtest.Process {
	fifo := filepath.Join(t.TempDir(), "pipe")
	script := fmt.Sprintf("mkfifo %s; exec 7<>%[1]s; head -c 65536 /dev/zero >&7; exec %s %s >&7",
		fifo, labtest.Binary(t), args)
	return labtest.Launch(t, n, exec.Command("sh", "-ec", script))
}

func TestASignalEndsARunWhoseReaderHasStalled(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	collector := labtest.Collect(t, pair.Collector, "--slots 1Ki")
	sender := piped(t, pair.Sender, send+" -v --rate 1k -D 1m --interval 10ms --verify").Await("SEND its region")
	time.Sleep(100 * time.Millisecond)
	sender.Stop().Fails(1, "reader stalled")
	if out := collector.Stop().OK().Stdout; !strings.Contains(out, `"connections_closed_by_peer":1`) {
		t.Errorf("no DREQ: %s", out)
	}
}

func TestAResultThatCannotBeWrittenIsAFailure(t *testing.T) {
	t.Parallel()
	for _, args := range []string{"send --backend null -n 1", "send --backend null -n 1 --json", "version", "--help"} {
		labtest.Launch(t, nil, exec.Command("sh", "-c", labtest.Binary(t)+" "+args+" >/dev/full")).Wait().
			Fails(1, "no space left")
	}
}

func TestNoFlagOverwritesTheFileOfAnother(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	labtest.Shell(t, nil, "cd "+dir+"; echo 1,2 >in; ln -s in link")
	for _, flags := range []string{
		"--input %s/in --pcap %[1]s/link", "--profile %s/in --trace %[1]s/./in", "--pcap %s/new --trace %[1]s//new",
	} {
		labtest.Run(t, nil, "send --backend null", fmt.Sprintf(flags, dir)).Fails(2, "both name")
	}
	labtest.Run(t, nil, "send --backend null --pcap /dev/null --trace /dev/null --input", dir+"/in").OK()
	if got := labtest.Shell(t, nil, "cd "+dir+"; ls; cat in"); strings.Join(strings.Fields(got), " ") != "in link 1,2" {
		t.Error(got)
	}
}

func TestUnknownHelpTopicsAreWrongUsage(t *testing.T) {
	t.Parallel()
	labtest.Run(t, nil, "help nosuch").Fails(2, "unknown command")
	labtest.Run(t, nil, "completion nosuch").Fails(2, "unknown command")
	for args, want := range map[string]string{
		"help bench merge": "Examples", "--version": "rocegen", "completion bash": "complete",
	} {
		if out := labtest.Run(t, nil, args).OK().Stdout; !strings.Contains(out, want) {
			t.Errorf("%s: %.200s", args, out)
		}
	}
}
