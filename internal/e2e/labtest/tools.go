package labtest

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rocegen/rocegen/internal/lab/guest"
)

//go:embed tools.sh
var toolsScript string

// guestSources match the verbs programs that a test's guest has in /bin, each under its file's name.
var guestSources = []string{"docs/examples/*-collector/*.c", "internal/e2e/labtest/testdata/*.c"}

// guestTools returns the archive of what tools.sh makes, which is built unless the
// user's cache has it for these very sources.
func guestTools(t testing.TB) string {
	t.Helper()
	args := []string{"-c", toolsScript, "tools.sh"}
	identity := []byte(toolsScript)
	for _, pattern := range guestSources {
		paths, err := filepath.Glob(filepath.Join(Root(), pattern))
		Check(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			Check(t, err)
			identity = append(identity, text...)
			args = append(args, path)
		}
	}
	const archive = "tools.cpio"
	ctx := context.Background()
	dir, err := guest.Cached(ctx, fmt.Sprintf("tools-%.6x", sha256.Sum256(identity)), func(dir, scratch string) error {
		if _, err := guest.Tool(ctx, scratch, "bash", args...); err != nil {
			return fmt.Errorf("build the guest's tools (`make deps` installs what that takes): %w", err)
		}
		return guest.Archive(ctx, filepath.Join(scratch, "root"), filepath.Join(dir, archive))
	})
	Check(t, err)
	return filepath.Join(dir, archive)
}
