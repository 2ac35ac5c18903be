package released

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// upgrades are the changes that the released manual's examples need. Each quotes its step in CHANGELOG.md.
var upgrades = []struct{ old, new, changelog string }{}

// releasedBlocks returns the released manual's blocks in a language, by page and upgraded.
func releasedBlocks(t *testing.T, language string) map[string][]string {
	blocks := map[string][]string{}
	for path, page := range releasedPages(t) {
		for _, block := range labtest.Blocks(page, language) {
			for _, u := range upgrades {
				block = strings.ReplaceAll(block, u.old, u.new)
			}
			blocks[path] = append(blocks[path], block)
		}
	}
	return blocks
}

func releasedPages(t *testing.T) map[string]string {
	pages := map[string]string{}
	for path := range strings.Lines(git(t, "ls-tree", "-r", "--name-only", release, "README.md", "docs")) {
		if path = strings.TrimSpace(path); strings.HasSuffix(path, ".md") {
			pages[path] = git(t, "show", release+":"+path)
		}
	}
	return pages
}

func TestEachUpgradeIsInTheChangelog(t *testing.T) {
	changelog := strings.Join(strings.Fields(read(t, labtest.Root(), "CHANGELOG.md")), " ")
	manual := fmt.Sprint(releasedPages(t))
	for _, u := range upgrades {
		if u.changelog == "" || !strings.Contains(changelog, u.changelog) {
			t.Errorf("CHANGELOG.md lacks %q", u.changelog)
		}
		if !strings.Contains(manual, u.old) {
			t.Errorf("the released manual lacks %q", u.old)
		}
	}
}

func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	labtest.NeedRoot(t)
	pages := releasedBlocks(t, "sh")
	if len(pages) != 14 {
		t.Errorf("%d pages have commands", len(pages))
	}
	for path, blocks := range pages {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			labtest.NewExamples(t).RunScript(t, strings.Join(blocks, ""))
		})
	}
}

func TestTheManualsProgramsRun(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it links a program for each example")
	}
	var thousandKeys strings.Builder
	for key := range uint32(1000) {
		fmt.Fprintf(&thousandKeys, "%d true\n", binary.BigEndian.AppendUint32(nil, key))
	}
	// Some programs read what an earlier one of their page has sent.
	outputs := map[string][]string{
		"docs/debug.md": {"74 bytes\n"},
		"docs/library.md": {
			thousandKeys.String(),
			`"hello" at 64` + "\n0 [5 0 0 0 0 0 0 0]\n",
			"100000 reports, 200000 frames acknowledged\n",
			"",
			"1 true 1\n2 true 2\n3 true 3\n",
			`192.0.2.1 writes "hello"` + "\n",
			"",
		},
	}
	pages := releasedBlocks(t, "go")
	if len(pages) != len(outputs) {
		t.Errorf("%d pages have programs", len(pages))
	}
	for path, blocks := range pages {
		t.Run(path, func(t *testing.T) {
			examples := labtest.NewExamples(t)
			for i, block := range blocks {
				if got := examples.Run(t, labtest.Compile(t, block)).Stdout; got != outputs[path][i] {
					t.Errorf("program %d printed %.200q, not %.200q", i+1, got, outputs[path][i])
				}
			}
		})
	}
}
