package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestFaultsInAnEditedFileAreNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "edited.json")
	for text, want := range map[string]string{
		"\ufeff{\"version\": 1,\r\n\"count\": 7}": "<nil>",
		"{\"version\": 1,\n\"count\": 7,\n}":      "line 3: invalid character '}'",
		`{"version": 1, "count": "7"}`: "count takes a whole number of 8 bits, in digits alone, " +
			"and has a JSON string",
		`{"version": 1, "count": 256}`: "and has a JSON number 256",
		`{"version": 1.0}`:             "version takes a whole number",
		`{"version": 2}`:               "format version 2",
		`{"count": 7}`:                 "no version",
	} {
		if err := WriteFile(path, []byte(text)); err != nil {
			t.Fatal(err)
		}
		var file struct {
			Count uint8 `json:"count"`
		}
		err := ReadJSON(path, 1, func(text []byte) error { return json.Unmarshal(text, &file) })
		if !strings.Contains(fmt.Sprint(err), want) || err == nil && file.Count != 7 {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestWritingKeepsALinkAndNamesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	target := filepath.Join(dir, "target")
	link := filepath.Join(dir, "link")
	err := errors.Join(WriteFile(target, nil), os.Symlink(target, link), WriteFile(link, []byte("new")))
	if err != nil {
		t.Fatal(err)
	}
	if text, _ := os.ReadFile(target); string(text) != "new" {
		t.Errorf("the link's target holds %q", text)
	}
	missing := filepath.Join(dir, "missing", "file")
	if got := fmt.Sprint(WriteFile(missing, nil)); got != "cannot write "+missing+": no such file or directory" {
		t.Error(got)
	}
}

func TestTheUmaskAndAnOldModeHold(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"new": 0o600, "private": 0o600, "shared": 0o664} {
		path := filepath.Join(dir, name)
		var err error
		if name != "new" {
			err = errors.Join(os.WriteFile(path, nil, mode), os.Chmod(path, mode))
		}
		if err := errors.Join(err, WriteFile(path, []byte("text"))); err != nil {
			t.Fatal(err)
		}
		if info, _ := os.Stat(path); info.Mode() != mode {
			t.Errorf("the %s file has mode %v, want %v", name, info.Mode(), mode)
		}
	}
}

func TestAFailedReplacementLeavesTheFolderAsItWas(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	err := errors.Join(WriteFile(path, []byte("earlier")), Replace(path, func(file *os.File) error {
		_, err := file.WriteString("half")
		return errors.Join(err, os.ErrInvalid)
	}))
	text, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(dir); !errors.Is(err, os.ErrInvalid) || string(text) != "earlier" || len(files) != 1 {
		t.Errorf("%v; %q; %v", err, text, files)
	}
}
