package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/rocegen/rocegen/internal/option"
)

// configured returns a command whose flags are set from a command line and its files, and its arguments.
func configured(args ...string) (*cobra.Command, []string, error) {
	root, config := newRoot()
	cmd, rest, err := root.Find(args)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil {
		err = applyEnvironment(cmd.Flags())
	}
	if err == nil {
		err = config.apply(cmd)
	}
	return cmd, cmd.Flags().Args(), err
}

func givenValues(cmd *cobra.Command) map[string][]string {
	values := map[string][]string{}
	eachGiven(cmd, func(f *pflag.Flag) { values[f.Name] = givenTexts(f) })
	return values
}

func saved(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// sampleTexts has some that each flag takes, and texts that YAML would read as something else.
var sampleTexts = []string{
	"true", "false", "0", "1", "16", "0x10", "010", "1e3", "1024", "2Gi", "1.5k", "2", "500ms", "5%", "10Gbps", "0-1",
	"all",
	"192.0.2.9", "2001:db8::1", "192.0.2.0/24", "127.0.0.1:9", "02:00:00:00:00:01", "1/2", "1k:1s,0:2s", "append=3",
	"append",
	"size=8,64", "qps=1,2", "drop=1%", "addr=0,len=8,rkey=1", "qpn=17",
	"qpn=17,peer=192.0.2.1,peer-qpn=5,addr=0,rkey=1",
	"2026-01-02T03:04:05Z", "portable", "Write", "a:le32=seq", "slots=8",
	"", "null", "~", "no", "-", "a: b", "# c", "*d", "[e", "{f}", " g ", "h\ni", "'", `"`, "ü\u2028", "\t", "\x1b",
}

func TestRandomFlagsPrintedAndReadBackAreTheSame(t *testing.T) {
	path := saved(t, "printed.yaml", "")
	random := rand.New(rand.NewPCG(1, 2))
	validate := validator(t)
	for _, cmd := range configurable(testRoot()) {
		name := strings.Fields(commandName(cmd))
		taken := map[string][]string{}
		var flags []string
		for _, f := range settable(cmd) {
			for _, text := range slices.Concat(valueOf(f).Choices, sampleTexts) {
				if valueOf(f).IsPath() && text != "" && text != "-" {
					text = "/" + text
				}
				if own, ok := f.Value.(*flagValue); f.Name != "kernel" && (ok && own.row != nil &&
					own.row.Value(new(option.Settings)).Set(text) == nil || (!ok || own.row == nil) &&
					f.Value.Set(text) == nil) {
					taken[f.Name] = append(taken[f.Name], text)
				}
			}
			if taken[f.Name] != nil {
				flags = append(flags, f.Name)
			} else if f.Name != "kernel" { // which would change this process
				t.Errorf("no sample suits %s --%s", name, f.Name)
			}
		}
		for range 6 {
			args := slices.Clone(name)
			for _, i := range random.Perm(len(flags))[:random.IntN(len(flags)+1)] {
				texts := taken[flags[i]]
				for range 1 + random.IntN(2) {
					args = append(args, "--"+flags[i]+"="+texts[random.IntN(len(texts))])
				}
			}
			typed, _, err := configured(args...)
			if err != nil { // some flags refuse to be repeated so
				typed, _, err = configured(slices.CompactFunc(args, sameFlag)...)
			}
			if err != nil {
				t.Fatal(err)
			}
			var text bytes.Buffer
			if err = printConfig(&text, typed, nil); err == nil {
				err = os.WriteFile(path, text.Bytes(), 0o644)
			}
			read, _, readErr := configured(append(slices.Clone(name), "--config", path)...)
			if err != nil || readErr != nil || !reflect.DeepEqual(givenValues(read), givenValues(typed)) {
				t.Fatalf("%v, %v: %q became %q through\n%s", err, readErr, givenValues(typed), givenValues(read), &text)
			}
			if err := validate(text.String()); err != nil {
				t.Errorf("the schema refuses what %s printed: %v", name, err)
			}
		}
	}
}

func sameFlag(a, b string) bool { return strings.Split(a, "=")[0] == strings.Split(b, "=")[0] }

func TestWhoWins(t *testing.T) {
	first := saved(t, "first.yaml",
		"count: 1\nseed: 1\nkeyspace: 1\nqps: 1\nwindow: 1\ninject: drop=1%\ninput: in.csv\nport: 7")
	second := saved(t, "second.json", "{\n\t\"count\": 2, \"seed\": 2, \"keyspace\": 2, \"qps\": 2, \"inject\": [],\n"+
		"\t\"commands\": {\"send\": {\"qps\": 3}, \"bench\": {\"csv\": \"x\", \"window\": 9}}\n}")
	t.Setenv("ROCEGEN_COUNT", "4")
	t.Setenv("ROCEGEN_SEED", "4")
	for command, want := range map[string]string{
		"send --count 5": "map[count:[5] inject:[] input:[" + filepath.Dir(first) +
			"/in.csv] keyspace:[2] port:[7] qps:[3] seed:[4] window:[1]]",
		"report": "map[count:[4] input:[" + filepath.Dir(first) + "/in.csv] keyspace:[2] seed:[4]]",
	} {
		cmd, _, err := configured(append(strings.Fields(command), "--config", first, "--config", second)...)
		if got := fmt.Sprint(givenValues(cmd)); err != nil || got != want {
			t.Errorf("%s: %v, %s", command, err, got)
		}
	}
}

func TestListsAndMapsAreTheFlagsOwnSpelling(t *testing.T) {
	validate := validator(t)
	for text, flags := range map[string]string{
		"sweep: {size: [8, 64], qps: 2}":                    "bench --sweep size=8,64 --sweep qps=2",
		"mix: {keywrite: 70, append: 30}":                   "send --mix keywrite=70 --mix append=30",
		"steps:\n- {rate: 1k, duration: 1s}\n- 0:2s":        "send --steps 1k:1s --steps 0:2s",
		"region: {addr: 0x10, rkey: 1}\nqueue: [0, 2-3]":    "send --region addr=0x10,rkey=1 --queue 0,2-3",
		"remote: [{qpn: 17, psn: 0}, qpn=18]":               "send --remote qpn=17,psn=0 --remote qpn=18",
		"backend: null\nzerocopy: off\nseed: &a 7\nqps: *a": "send --backend null --zerocopy off --seed 7 --qps 7",
		"record: {seq: le32=seq, _: u8}\nring: {slots: 8, tail: le64@0}": "send --record seq:le32=seq,_:u8 " +
			"--ring slots=8,tail=le64@0",
		"record:\n- _: u8\n- _:bytes3": "send --record _:u8,_:bytes3",
		"# nothing\n":                  "send",
	} {
		if err := validate(text); err != nil {
			t.Errorf("the schema refuses %q: %v", text, err)
		}
		want, _, _ := configured(strings.Fields(flags)...)
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		for _, form := range []string{text, "\ufeff" + windows, utf16} {
			got, _, err := configured(want.Name(), "--config", saved(t, "c.yaml", form))
			if err != nil || !reflect.DeepEqual(givenValues(got), givenValues(want)) {
				t.Errorf("%q: %v, %q", form, err, givenValues(got))
			}
		}
	}
}

func TestABadFileNamesItsLine(t *testing.T) {
	expanding := "label: &a " + strings.Repeat("x", 5000) + "\nsweep: {size: [" + strings.Repeat("*a,", 1000) + "]}"
	for text, want := range map[string]string{
		"seed: 1\ntrail: 1s":                   `c.yaml, line 2: no command has the flag "trail"; did you mean trial?`,
		"entry_size: 8":                        "did you mean entry-size?",
		"seed: 1\nqps: 2\nseed: 2":             `line 3: "seed" is given twice, first in line 1`,
		"\nqps: 0":                             `line 2: qps: "0" is wrong: expected a number from 1 to 1024`,
		"keys: zipff":                          "did you mean zipf?",
		"qps: [1, 2]":                          "line 1: qps takes one value",
		"qps: {a: 1}":                          "line 1: qps takes a number or a word",
		"qps:":                                 "line 1: qps has no value",
		"json: 3":                              "expected true or false",
		"csv: x":                               "put it under `commands: NAME:`",
		"bench: {qps: 1}":                      "belongs under `commands:`",
		"commands: {bensh: {}}":                "did you mean bench?",
		"commands:\n  send:\n    trial: 1s":    `line 3: send has no flag "trial"`,
		"config: other.yaml":                   "no command has the flag",
		"version: 2":                           "format version",
		"- a":                                  "expected a map",
		"a: b: c":                              "cannot read",
		"seed: 1\n---\nseed: 2":                "more than one document",
		"sweep: &a [*a]":                       "not a list or a map",
		expanding:                              "expand to more than 1 MiB",
		strings.Repeat("#\n", 1<<19+1):         "longer than 1 MiB",
		`{"version":1,"command":"bench"}`:      "has no config",
		`{"version":1,"command":"bench","conf`: "not a whole result",
		`{"command":"send","config":{"input":"/etc/passwd"}}`: "the run had --input",
	} {
		_, _, err := configured("bench", "--config", saved(t, "c.yaml", text))
		if !isUsage(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: %v, want %q", text, err, want)
		}
	}
}

// Each flag that a result may set is listed here, so that a new one gets a second look.
func TestAResultGivesNoCommandPathOrAddress(t *testing.T) {
	var taken []string
	for _, cmd := range configurable(testRoot()) {
		for _, f := range settable(cmd) {
			if takenFromResults(f) {
				taken = append(taken, f.Name)
			}
		}
	}
	slices.Sort(taken)
	if got := slices.Compact(taken); !slices.Equal(got, strings.Fields(harmless)) {
		t.Errorf("a result may set %s", got)
	}
	theirs := saved(t, "theirs.json", `{"interval_seconds":1}
		{"version":1,"command":"bench","config":{"collector":"192.0.2.66","iface":"eth0","overwrite":true,"qps":2,
		"pcap":"x","metrics":":1","commands":{"bench":{"output":"/x"},"lab":{"guest":"reboot","collect":";reboot"}}}}`)
	for command, want := range map[string]string{"bench": "map[qps:[2]]", "lab": "map[]"} {
		cmd, _, err := configured(command, "--config", theirs)
		if got := fmt.Sprint(givenValues(cmd)); err != nil || got != want {
			t.Errorf("%s: %v, %s", command, err, got)
		}
	}
}

const harmless = `ack-every ack-timeout backend batch burst busy-poll cache cc count dscp duration ecn
	entry-size hash head imm inject interleave key-columns keys keyspace label lists local-qpn loop
	loss max-value min-rate mix mtu op outstanding path-timeout pattern pcp peer pkey port primitive
	private-data qps queue rate record redundancy region-from region-len repeat ring search seed
	service settle size slots speed src-port steps sweep table time-column time-unit timeout
	trace-frames transport trial value-column verify wait window zerocopy`

func FuzzConfig(f *testing.F) {
	f.Add("sweep: {size: [8, 64]}\ncommands: {bench: {csv: &a x, label: *a}}")
	f.Add(`{"command":"send","config":{"steps":[{"rate":1,"duration":1}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "kernel") { // it would change this process
			return
		}
		cmd, _, _ := configured("bench")
		file, err := parseConfig(strings.NewReader(text), "c.yaml")
		if err == nil {
			err = file.checkKeys(keysByCommand(cmd.Root()))
		}
		if err == nil {
			err = file.apply(cmd)
		}
		if err != nil && (!isUsage(err) || !strings.Contains(err.Error(), "c.yaml")) {
			t.Errorf("%v", err)
		}
	})
}

func TestShortHelpFitsAScreen(t *testing.T) {
	for _, cmd := range configurable(testRoot()) {
		var text strings.Builder
		root := testRoot()
		root.SetOut(&text)
		root.SetArgs(append(strings.Fields(commandName(cmd)), "-h"))
		if err := root.Execute(); err != nil || strings.Count(text.String(), "\n") > 42 {
			t.Errorf("%v:\n%s", err, &text)
		}
	}
}
