package released

import (
	"regexp"
	"strings"
	"testing"
)

func TestCommandsAndFlags(t *testing.T) {
	holdTo(t, "flags.txt", func(t *testing.T, p program) []string { return describeCommand(t, p, "") })
}

var (
	commandList = regexp.MustCompile(`(?m)^Commands:\n((?:  .*\n)+)`)
	wrapped     = regexp.MustCompile(`\n {8,}`)
	flagLine    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )--([\w-]+)(?: (\S+))?  +(.*)$`)
	defaultNote = regexp.MustCompile(`\(default(:?) ([^)]*)\)`)
	figure      = regexp.MustCompile(`\d[\w.]*`)
)

// operands get a command past the counting of its arguments. None names a host.
var operands = map[string]string{
	"bench compare": "? ?", "bench merge": "?", "query": "append", "report": "?", "resolve": "?",
}

// describeCommand lists what the help and the completions tell of a command and those below it.
func describeCommand(t *testing.T, p program, command string) []string {
	dir := t.TempDir()
	help := wrapped.ReplaceAllString(p.run(t, nil, dir, command+" --help").OK().Stdout, " ")
	name := strings.TrimSpace("rocegen " + command)
	facts := about(name, "exists")
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		f := helpedFlag{command: command, shorthand: match[1], name: match[2], kind: match[3], usage: match[4]}
		facts = append(facts, about(name+" --"+f.name, f.describe()...)...)
		facts = append(facts, about(name+" --"+f.name, f.probe(t, p, dir)...)...)
	}
	if list := commandList.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			below := strings.TrimSpace(command + " " + strings.Fields(line)[0])
			facts = append(facts, describeCommand(t, p, below)...)
		}
	}
	return facts
}

// helpedFlag is a flag as the help shows it.
type helpedFlag struct{ command, shorthand, name, kind, usage string }

func (f helpedFlag) describe() (facts []string) {
	switch {
	case f.kind == "":
		facts = append(facts, "takes no value")
	case strings.Contains(f.kind, "|"):
		for choice := range strings.SplitSeq(f.kind, "|") {
			facts = append(facts, "choice "+choice)
		}
	default:
		facts = append(facts, "takes "+f.kind)
	}
	if f.shorthand != "" {
		facts = append(facts, "shorthand "+f.shorthand)
	}
	if !strings.Contains(f.usage, "(required)") {
		facts = append(facts, "optional")
	}
	for _, note := range defaultNote.FindAllStringSubmatch(f.usage, -1) {
		if note[1] == "" {
			facts = append(facts, "default "+note[2])
			continue
		}
		// A default in prose may be reworded, so only its figures are held.
		for _, number := range figure.FindAllString(note[2], -1) {
			facts = append(facts, "default mentions "+number)
		}
	}
	return facts
}

// probe asks the binary for a flag's choices, and whether it reads the flag's
// variable. That shows in the refusal of a wrong value, so flags that take any
// text are left to the command lines of runs_test.go.
func (f helpedFlag) probe(t *testing.T, p program, dir string) (facts []string) {
	if f.kind == "NAME" {
		completions := p.run(t, nil, dir, "__complete "+f.command+" --"+f.name+"=").OK().Stdout
		choices, _, _ := strings.Cut(completions, ":")
		for choice := range strings.FieldsSeq(choices) {
			facts = append(facts, "choice "+choice)
		}
	}
	// The wrong --kernel, which is read last, keeps every command from starting.
	variable := "ROCEGEN_" + strings.ToUpper(strings.ReplaceAll(f.name, "-", "_"))
	refusal := p.run(t, nil, dir, "ROCEGEN_KERNEL=? "+variable+"=? "+f.command+" "+operands[f.command])
	if refusal.Status == 2 && strings.Contains(refusal.Stderr, variable+":") {
		facts = append(facts, "variable "+variable)
	}
	return facts
}
