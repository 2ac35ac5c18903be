package released

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// unsteady matches the fields that come and go with the host or with timing.
var unsteady = regexp.MustCompile(`\.(dropped|native_xdp|zerocopy|numa_node|confirming)\b`)

// fields lists the path and type of every value in a stream of JSON, up to the first text that is none.
func fields(text string) (facts []string) {
	decoder := json.NewDecoder(strings.NewReader(text))
	for {
		var value any
		if decoder.Decode(&value) != nil {
			return facts
		}
		facts = appendFields(facts, "", value)
	}
}

func appendFields(facts []string, path string, value any) []string {
	// A corrupted frame is always counted, which holds the shape of "dropped".
	if unsteady.MatchString(path) && !strings.HasSuffix(path, ".dropped") && !strings.HasSuffix(path, ".bad_icrc") {
		return facts
	}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			facts = appendFields(facts, path+"."+name, member)
		}
	case []any:
		for _, element := range value {
			facts = appendFields(facts, path+"[]", element)
		}
	case string:
		facts = append(facts, path+" string")
	case float64:
		facts = append(facts, path+" number")
	case bool:
		facts = append(facts, path+" boolean")
	}
	return facts
}

// outcome lists a run's exit status and JSON fields.
func outcome(line string, r *labtest.Result) []string {
	return about(line, append(fields(r.Stdout), fmt.Sprint("exit status ", r.Status))...)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	labtest.Check(t, err)
	return string(content)
}
