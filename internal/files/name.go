package files

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// TakeName locks a name in the calling thread's network namespace, until it is closed
// or the process ends. It is an abstract socket that listens for nothing, so it needs
// no file and no privilege.
func TakeName(name string) (io.Closer, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), name)
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: "@rocegen/" + name}); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}
