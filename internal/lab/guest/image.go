package guest

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/usage"
)

// Kernel says which kernel a guest runs.
type Kernel struct {
	// File is a kernel of the user's. Modules is the directory of its modules, by default
	// that of its version in /lib/modules.
	File, Modules string
	// suite is the one of Debian's to take the kernel from if there is no File, by
	// default the host's own.
	suite string
}

// Debian's kernels. The virtio-net and igb drivers of ZeroCopy have zero-copy AF_XDP.
var (
	Stable   = Kernel{}
	ZeroCopy = Kernel{suite: "trixie-backports"}
)

//go:embed init.sh
var initScript string

// The files of an image.
const (
	kernelFile  = "vmlinuz"
	archiveFile = "initramfs.cpio"
)

// Prepare returns the directory with the kernel and the initramfs. It builds them, and
// tells progress of each step, unless the user's cache has them.
func (k Kernel) Prepare(ctx context.Context, progress func(text string)) (dir string, err error) {
	identity := fmt.Sprint(k.suite, k.wanted(), initScript)
	if k.File != "" {
		version, err := k.locate()
		if err != nil {
			return "", err
		}
		identity += version
	}
	name := fmt.Sprintf("guest-%.6x", sha256.Sum256([]byte(identity)))
	return Cached(ctx, name, func(dir, scratch string) (err error) {
		if err := Require(Busybox); err != nil {
			return err
		}
		progress("building the guest, which is done only once")
		wanted := k.wanted()
		if k.File == "" {
			if k.File, k.Modules, err = unpackDebian(ctx, scratch, k.suite, progress); err != nil {
				return fmt.Errorf("fetch the guest's kernel: %w", err)
			}
			for i := range wanted { // newer packages do not list what is built in
				wanted[i].option = ""
			}
		}
		progress("packing the kernel's modules")
		return k.pack(ctx, wanted, dir, filepath.Join(scratch, "root"))
	})
}

// locate completes the paths of a user's kernel, and returns what tells it from any other.
func (k *Kernel) locate() (identity string, err error) {
	if k.File, err = filepath.Abs(k.File); err != nil {
		return "", err
	}
	file, err := os.Stat(k.File)
	if err != nil {
		return "", usage.Errorf("--guest-kernel: %w", err)
	}
	if unix.Access(k.File, unix.R_OK) != nil {
		return "", usage.Errorf("only root can read %s; drop --guest-kernel, so that a kernel is downloaded, or "+
			"name a copy: `sudo install -m 644 %[1]s .`", k.File)
	}
	if version, named := strings.CutPrefix(filepath.Base(k.File), "vmlinuz-"); k.Modules == "" && named {
		k.Modules = filepath.Join("/lib/modules", version)
	} else if k.Modules == "" {
		k.Modules = filepath.Dir(k.File)
	}
	k.Modules, err = filepath.Abs(k.Modules)
	directory, statErr := os.Stat(k.Modules)
	if err := errors.Join(err, statErr); err != nil {
		return "", usage.Errorf("name the directory of the kernel's modules with --guest-modules: %w", err)
	}
	return fmt.Sprint(k.File, file.Size(), file.ModTime().UnixNano(), k.Modules, directory.ModTime().UnixNano()), nil
}

// pack writes an image to dir. It lays the initramfs out in root.
func (k *Kernel) pack(ctx context.Context, wanted []module, dir, root string) error {
	for _, directory := range []string{"bin", "modules", "proc", "sys", "dev", "tmp"} {
		if err := os.MkdirAll(filepath.Join(root, directory), 0o755); err != nil {
			return err
		}
	}
	if err := copyModules(ctx, k.Modules, filepath.Join(root, "modules"), wanted); err != nil {
		return err
	}
	err := errors.Join(
		copyFile(k.File, filepath.Join(dir, kernelFile)),
		copyFile(Busybox.Path(), filepath.Join(root, "bin", "busybox")),
		os.WriteFile(filepath.Join(root, "init"), []byte(initScript), 0o755))
	if err != nil {
		return err
	}
	return Archive(ctx, root, filepath.Join(dir, archiveFile))
}

// Archive writes a directory to a file, in the format of an initramfs.
func Archive(ctx context.Context, directory, file string) error {
	archive, err := Tool(ctx, directory, "sh", "-ec", `"$0" find . | "$0" cpio -o -H newc`, Busybox.Path())
	if err != nil {
		return err
	}
	return os.WriteFile(file, archive, 0o644)
}

func copyFile(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o755)
}

func glob(in fs.FS, pattern string) []string {
	paths, _ := fs.Glob(in, pattern) // the patterns are constants
	return paths
}

// extend returns an initramfs in dir that is base, then the archives, and then the programs in /bin.
func extend(ctx context.Context, base, dir string, archives, programs []string) (string, error) {
	bin := filepath.Join(dir, "root", "bin")
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return "", err
	}
	for _, program := range programs {
		if err := copyFile(program, filepath.Join(bin, filepath.Base(program))); err != nil {
			return "", err
		}
	}
	if err := Archive(ctx, filepath.Dir(bin), filepath.Join(dir, "programs")); err != nil {
		return "", err
	}
	args := append([]string{"-ec", `cat "$@" programs >` + archiveFile, "sh", base}, archives...)
	_, err := Tool(ctx, dir, "sh", args...)
	return filepath.Join(dir, archiveFile), err
}
