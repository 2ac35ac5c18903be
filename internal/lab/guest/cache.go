package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Cached returns a directory of the user's cache, which build fills unless it has done
// so before. build also gets a directory for scratch files. A build that fails or is
// interrupted leaves nothing that counts, and of two at once the second waits.
func Cached(ctx context.Context, name string, build func(dir, scratch string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no directory to keep the guest in: %w", err)
	}
	dir := filepath.Join(cache, "rocegen", name)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := buildOnce(ctx, dir, build); err != nil {
		if errors.Is(err, unix.ENOSPC) || errors.Is(err, os.ErrPermission) || errors.Is(err, unix.EROFS) {
			err = fmt.Errorf("%w; building the guest takes up to 600 MB in %s for a moment, and "+
				"XDG_CACHE_HOME names another place", err, filepath.Dir(dir))
		}
		return "", err
	}
	return dir, nil
}

func buildOnce(ctx context.Context, dir string, build func(dir, scratch string) error) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock, err := os.OpenFile(dir+".lock", os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := awaitLock(ctx, lock); err != nil {
		return err
	}
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	partial := dir + ".partial"
	defer os.RemoveAll(partial)
	result := filepath.Join(partial, "result")
	scratch := filepath.Join(partial, "scratch")
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(result, 0o755), os.Mkdir(scratch, 0o755)); err != nil {
		return err
	}
	if err := build(result, scratch); err != nil {
		return err
	}
	return os.Rename(result, dir)
}

func awaitLock(ctx context.Context, file *os.File) error {
	for {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Tool runs a program in a directory, and returns its standard output. The end of ctx
// ends the program and all that it has started.
func Tool(ctx context.Context, dir, program string, args ...string) ([]byte, error) {
	var messages strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	cmd.Stderr = &messages
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.Output()
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case strings.Contains(messages.String(), "No space left"), strings.Contains(messages.String(), "enough free space"):
		err = unix.ENOSPC
	}
	return nil, fmt.Errorf("%s: %w: %s", filepath.Base(program), err, strings.TrimSpace(messages.String()))
}
