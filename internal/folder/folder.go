// Package folder owns the habits that keep users' files whole: one process at a
// time in a folder, files that appear complete or not at all, and a version check
// before a file is believed.
package folder

import (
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
	if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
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

// WriteFile replaces the file at path with data, whole or not at all.
func WriteFile(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Chmod(0o644), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
