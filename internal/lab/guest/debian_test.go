package guest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Ubuntu has no linux-image-amd64, and keeps rdma_rxe in a package of its own.
func TestUbuntusKernelComesWithItsExtraModules(t *testing.T) {
	dir := t.TempDir()
	for name, script := range map[string]string{
		"apt-cache": `case $* in *linux-image-generic) printf '%s\n' linux-image-generic linux-firmware \
			linux-image-6.8.0-9-generic linux-image-unsigned-6.8.0-9-generic linux-modules-6.8.0-9-generic \
			linux-modules-extra-6.8.0-9-generic;; *) echo 'E: No packages found' >&2; exit 100;; esac`,
		"apt-get": `echo "$@" >asked`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
	err := (&apt{dir: dir, progress: func(string) {}}).download(t.Context())
	asked, _ := os.ReadFile(filepath.Join(dir, "asked"))
	const want = "download linux-image-6.8.0-9-generic linux-modules-6.8.0-9-generic " +
		"linux-modules-extra-6.8.0-9-generic\n"
	if err != nil || !strings.HasSuffix(string(asked), want) {
		t.Errorf("%v: %s", err, asked)
	}
}
