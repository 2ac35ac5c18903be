package released

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// The released files must mean what they meant, and not merely be accepted.
func TestFilesOfVersion1(t *testing.T) {
	holdTo(t, "files.txt", func(t *testing.T, p program) (facts []string) {
		dir := fixtures(t)
		for _, query := range []string{"keywrite 0 1 2 3 4", "keyincrement 0 1", "postcard 0 1", "append"} {
			rows := p.run(t, nil, dir, "query --store format-1/stores --csv "+query).OK().Stdout
			facts = append(facts, about("query "+query, strings.Join(strings.Fields(rows), " "))...)
		}
		for _, line := range []string{
			"bench compare --json files/bench.json files/bench.json",
			"bench merge --json files/shard.0.json files/shard.1.json",
			"bench merge --json files/send-ranks.json",
			"dump files/handshake.pcap --profile -",
		} {
			facts = append(facts, about(line, numbersOf(t, p.run(t, nil, dir, line).OK().Stdout)...)...)
		}
		return facts
	})
}

func numbersOf(t *testing.T, text string) []string {
	t.Helper()
	var value any
	labtest.Check(t, json.Unmarshal([]byte(text), &value))
	return numbers("", value)
}

// numbers lists the numbers in a JSON value, to six digits. Of an array it takes the last element.
func numbers(path string, value any) (facts []string) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			facts = append(facts, numbers(path+"."+name, member)...)
		}
	case []any:
		if last := len(value) - 1; last >= 0 {
			facts = numbers(fmt.Sprintf("%s[%d]", path, last), value[last])
		}
	case float64:
		facts = append(facts, fmt.Sprintf("%s is %.6g", path, value))
	}
	return facts
}
