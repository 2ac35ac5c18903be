package lab

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/rocegen/rocegen/internal/usage"
)

// execSocket is abstract, so only the processes in one lab's network namespace reach it.
const execSocket = "@rocegen-lab"

// Outcome is how a command in the guest ended.
type Outcome struct {
	Stdout, Stderr []byte
	Status         int
	// Failure says why the command could not be run.
	Failure string
}

// Request is what a process in a lab may ask of it.
type Request struct {
	// Restart has the guest command or the collector started anew. Else Command is run beside it.
	Restart bool
	Command []byte
}

// Ask hands a request to the lab that this process runs in.
func Ask(ctx context.Context, r Request) (o Outcome, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", execSocket)
	if err != nil {
		return o, usage.Errorf("--exec and --restart work only in a running lab: " +
			"in the command after --, or in its shell")
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = json.NewEncoder(conn).Encode(r); err == nil {
		err = json.NewDecoder(conn).Decode(&o)
	}
	switch {
	case ctx.Err() != nil:
		return o, errors.New("interrupted; the command may still run in the guest")
	case err != nil:
		return o, fmt.Errorf("the lab has ended: %w", err)
	case o.Failure != "":
		return o, errors.New(o.Failure)
	}
	return o, nil
}

// serveExec answers Ask, one request at a time, until stop is called.
func serveExec(in *Namespace, m peer) (stop func(), err error) {
	var listener net.Listener
	err = in.Do(func() (err error) {
		listener, err = net.Listen("unix", execSocket)
		return err
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			answer(ctx, m, conn)
		}
	}()
	return func() {
		cancel()
		_ = listener.Close()
		<-done
	}, nil
}

func answer(ctx context.Context, m peer, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var r Request
	var o Outcome
	err := json.NewDecoder(conn).Decode(&r)
	switch {
	case err != nil:
	case r.Restart:
		err = m.restart(ctx)
	default:
		o, err = m.exec(ctx, string(r.Command))
	}
	if err != nil {
		o.Failure = "in the lab: " + err.Error()
	}
	_ = json.NewEncoder(conn).Encode(o) // the asker may have gone
}

// exec runs a command in the background and polls for its end, so that the console
// stays free for the lab itself.
func (m *machine) exec(ctx context.Context, command string) (o Outcome, err error) {
	ask := func(line string) (out string) {
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			out, err = m.run(context.WithoutCancel(ctx), line)
		}
		return out
	}
	ask("rm -rf /tmp/exec; mkdir /tmp/exec")
	if err == nil {
		err = m.put(context.WithoutCancel(ctx), "/tmp/exec/script", m.asOnTheHost(command))
	}
	ask("cd /tmp/exec; : >status; { sh script >1 2>2; echo $? >status; } >/dev/null 2>&1 &")
	status := ""
	for status == "" && err == nil {
		status = ask("usleep 50000; cat /tmp/exec/status")
	}
	stdout := ask("base64 /tmp/exec/1")
	stderr := ask("base64 /tmp/exec/2")
	if err != nil {
		return o, err
	}
	var errs [3]error
	o.Status, errs[0] = strconv.Atoi(strings.TrimSpace(status))
	o.Stdout, errs[1] = base64.StdEncoding.DecodeString(stdout)
	o.Stderr, errs[2] = base64.StdEncoding.DecodeString(stderr)
	return o, errors.Join(errs[:]...)
}
