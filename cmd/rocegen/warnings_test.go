package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func warningsFor(t *testing.T, line string) string {
	cmd, args, err := testRoot().Find(strings.Fields(line))
	labtest.Check(t, err)
	labtest.Check(t, cmd.ParseFlags(args))
	return strings.Join(warnings(cmd, strings.Fields(line)), "\n")
}

func TestWhatHasNoEffectGetsAWarning(t *testing.T) {
	for line, want := range map[string]string{
		"send --primitive append --primitive write":      `--primitive is given twice: "write" replaces "append"`,
		"collect --src-ip 192.0.2.1 --src-ip=192.0.2.3":  "--src-ip is given twice",
		"send --cache 8Ki":                               "--cache does nothing without --primitive postcard",
		"send --steps 1k:1s --rate 5k":                   "--rate does nothing with --steps",
		"send -n1 --count 2":                             "--count is given twice",
		"send --primitive append --size 16":              "--size does nothing",
		"report --primitive append --redundancy 2":       "--redundancy does nothing",
		"bench --batch 8":                                "--batch does nothing",
		"send --burst 8":                                 "--burst does nothing without --pattern burst",
		"send --seed 1":                                  "--seed does nothing",
		"send --backend null --transport reliable":       "--transport does nothing",
		"send --backend null --wait 1s":                  "--wait does nothing",
		"collect --backend packet --zerocopy auto":       "--zerocopy does nothing",
		"send --transport blind --window 4":              "--window does nothing",
		"send --resume dir --profile file":               "--profile does nothing",
		"collect --trace-frames 5":                       "--trace-frames does nothing",
		"dump --reports":                                 "--reports does nothing",
		"dump --summary -x":                              "--hex does nothing",
		"send -n 1 -n 1 --primitive write --size 16":     "",
		"send --inject drop=1% --inject corrupt@1":       "",
		"send --backend null --transport blind":          "",
		"bench --sweep size=8 --sweep qps=1 --batch 8":   "",
		"dump --qp 2 --qp 3":                             "",
		"translate --batch 8 --lists 2 --redundancy 1":   "",
		"collect --lists 2 --size 12 --hash independent": "",
	} {
		got := warningsFor(t, line)
		if !strings.HasPrefix(got, want) || want == "" && got != "" || strings.Contains(got, "\n") {
			t.Errorf("%s: %q, want %q", line, got, want)
		}
	}
}

func TestAnUnknownVariableGetsItsNearName(t *testing.T) {
	t.Setenv("ROCEGEN_RAET", "1k")
	t.Setenv("ROCEGEN_MAX_REGRESSION", "5%") // that of another command
	want := "no command knows the variable ROCEGEN_RAET; did you mean ROCEGEN_RATE?"
	if got := warningsFor(t, "send"); got != want {
		t.Error(got)
	}
}

func TestEachErrorKindIsFoundAndDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../docs/formats.md")
	labtest.Check(t, err)
	kinds := map[error]string{
		io.EOF: "failed", atGate(io.EOF): "gate", errors.Join(rocegen.ErrUnconfirmed, rocegen.ErrSilent): "silent",
	}
	for _, row := range errorKinds {
		kinds[fmt.Errorf("wrapped: %w", row.err)] = row.kind
	}
	for err, want := range kinds {
		if got := errorKind(err); got != want || !strings.Contains(string(manual), "| `"+want+"` |") {
			t.Errorf("%v is %s; want %s, and that in the manual", err, got, want)
		}
	}
}

func TestControlCharactersAreEscaped(t *testing.T) {
	var got strings.Builder
	fmt.Fprint(escaping{&got}, "é\x1b[2J\r\x9b\u009b\x7f\t\"µ\n")
	if want := `é\x1b[2J\r\x9b\u009b\x7f` + "\t\"µ\n"; got.String() != want {
		t.Errorf("%q", &got)
	}
}

func TestAStalledReaderHoldsUpNoMessage(t *testing.T) {
	reader, writer := io.Pipe()
	m := newMessages(writer, false)
	for range 2 * queuedMessages {
		m.line("early")
	}
	read := make(chan []byte)
	go func() {
		text, _ := io.ReadAll(reader)
		read <- text
	}()
	<-m.written
	dropped := m.dropped
	m.line("late")
	<-m.written
	labtest.Check(t, writer.Close())
	text := string(<-read)
	if strings.Count(text, "early")+dropped != 2*queuedMessages ||
		!strings.HasSuffix(text, fmt.Sprintf("%d messages were dropped, as standard error was not read\nlate\n",
			dropped)) {
		t.Errorf("%d were dropped, and the end is %q", dropped, text[len(text)-99:])
	}
}

func TestAFileNamedLikeAnOptionKeepsItsName(t *testing.T) {
	root := testRoot()
	root.SetArgs(strings.Fields("send --backend null --input Load.Rate.csv"))
	if err := root.ExecuteContext(t.Context()); !strings.Contains(fmt.Sprint(err), "stat Load.Rate.csv:") {
		t.Error(err)
	}
}
