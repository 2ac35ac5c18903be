// Package files owns the quirks that keep users' files whole: one process at a
// time in a directory, files that appear complete or not at all, and a version check
// before a file is believed.
package files

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/usage"
)

// ErrLocked is matched when another process has the directory.
var ErrLocked = errors.New("in use")

// Lock is a hold on a directory. The kernel ends it with the process.
type Lock struct{ dir *os.File }

// Take makes the directory if need be and locks it. user names, for the error, who
// else would want it.
func Take(path, user string) (*Lock, error) {
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, usage.Errorf("cannot make the directory: %w", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, usage.Mark(err)
	}
	err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("%s is %w by another %s; stop that one, or give another directory", path, ErrLocked, user)
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return &Lock{dir}, nil
}

// Release ends the hold. It does nothing on a nil Lock.
func (l *Lock) Release() error {
	if l == nil {
		return nil
	}
	return l.dir.Close()
}

// WriteFile replaces the file at path with data, as Replace does.
func WriteFile(path string, data []byte) error {
	return Replace(path, func(file *os.File) error {
		if _, err := file.Write(data); err != nil {
			return unwritable(path, err)
		}
		return nil
	})
}

// Replace gives the file at path what fill writes, whole or not at all, and on the disk before
// it has its name. The file keeps its mode, or takes one by the umask. A symbolic link stays one.
func Replace(path string, fill func(file *os.File) error) error {
	pending, err := stage(path)
	if err != nil {
		return err
	}
	if err := fill(pending.File); err != nil {
		return errors.Join(err, pending.Cleanup())
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return errors.Join(unwritable(path, err), pending.Cleanup())
	}
	return nil
}

// CheckWritable tries what WriteFile will do, and changes nothing.
func CheckWritable(path string) error {
	pending, err := stage(path)
	if err != nil {
		return err
	}
	return pending.Cleanup()
}

// stage makes a temporary file beside the one that path leads to.
func stage(path string) (*renameio.PendingFile, error) {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot write %s: it is not a regular file", path)
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		target = path
	}
	pending, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)),
		renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return nil, unwritable(path, err)
	}
	return pending, nil
}

// unwritable leaves the temporary name out of an error.
func unwritable(path string, err error) error {
	return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
}
