// Package manual tests what the README and the manual tell a new user to type.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// pages returns the text of each page, by its path.
func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/examples/*/*.md"} {
		paths, err := filepath.Glob(filepath.Join(labtest.Root(), pattern))
		labtest.Check(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			labtest.Check(t, err)
			texts[path] = string(text)
		}
	}
	return texts
}

func TestExamplesRun(t *testing.T) {
	var lines int
	for path, text := range pages(t) {
		script := strings.Join(labtest.Blocks(text, "sh"), "")
		if script == "" {
			continue
		}
		lines += strings.Count(script, "\n")
		t.Run(filepath.Base(path), func(t *testing.T) {
			labtest.NewExamples(t).RunScript(t, script)
		})
	}
	if lines < 20 {
		t.Errorf("only %d lines of examples were found", lines)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(path), link[1])
			if link[1] == "" {
				target = path
			}
			_, err := os.Stat(target)
			heading := regexp.MustCompile(`(?mi)^#+ ` + strings.ReplaceAll(link[2], "-", "[ -]") + `$`)
			if err != nil || link[2] != "" && !heading.MatchString(all[target]) {
				t.Errorf("%s: %s leads nowhere", path, link[0])
			}
		}
	}
}
