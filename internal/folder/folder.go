// Package folder owns the habits that keep users' files whole: one process at a
// time in a folder, files that appear complete or not at all, and a version check
// before a file is believed.
package folder

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/usage"
)

// ErrLocked is matched when another process has the folder.
var ErrLocked = errors.New("in use")

// Lock is a hold on a folder. The kernel ends it with the process.
type Lock struct{ dir *os.File }

// Take makes the folder if need be and locks it. user names, for the error, who
// else would want it.
func Take(path, user string) (*Lock, error) {
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, usage.Errorf("cannot make the folder: %w", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, usage.Mark(err)
	}
	err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("%s is %w by another %s; stop that one, or give another folder", path, ErrLocked, user)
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

// WriteFile replaces the file at path with data, whole or not at all. A symbolic
// link stays one.
func WriteFile(path string, data []byte) error {
	file, target, err := stage(path)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = cmp.Or(err, file.Chmod(0o644), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), target)
	}
	if err != nil {
		return errors.Join(unwritable(path, err), os.Remove(file.Name()))
	}
	return nil
}

// CheckWritable tries what WriteFile will do, and changes nothing.
func CheckWritable(path string) error {
	file, _, err := stage(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// stage makes a temporary file beside the one that path leads to.
func stage(path string) (file *os.File, target string, err error) {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return nil, "", fmt.Errorf("cannot write %s: it is not a regular file", path)
	}
	if target, err = filepath.EvalSymlinks(path); err != nil {
		target = path
	}
	if file, err = os.CreateTemp(filepath.Dir(target), "."+filepath.Base(target)+".*"); err != nil {
		return nil, "", unwritable(path, err)
	}
	return file, target, nil
}

// unwritable leaves the temporary name out of an error.
func unwritable(path string, err error) error {
	return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
}
