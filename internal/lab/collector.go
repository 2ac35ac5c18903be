package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// ownCollector is `rocegen collect` in a namespace, which takes the place of a guest.
type ownCollector struct {
	*terminal
	config *Config
	in     *Namespace
	output *os.File // that the terminal reads

	process *os.Process
}

// runWithOwnCollector is Run for a lab with no guest.
func (c *Config) runWithOwnCollector(ctx context.Context) (status int, err error) {
	pair, err := NewPair(Wire{})
	if err != nil {
		return 0, err
	}
	defer pair.Close()
	from, to, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	own := &ownCollector{terminal: watch(from, c.GuestOutput, "ready on "), config: c, in: pair.Collector, output: to}
	if err = own.start(ctx); err == nil {
		c.Progress(fmt.Sprintf("rocegen's collector is ready at %v; this side is %v on %s",
			CollectorIPv4, SenderIPv4, Interface))
		status, err = c.runHostCommand(ctx, pair.Sender, own)
	}
	own.end()
	endAll(own.in, own.process)
	_ = to.Close() // it is a pipe
	<-own.closed
	return status, orInterrupted(ctx, err)
}

func (o *ownCollector) start(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command("/bin/sh", "-c", `exec "$0" collect --iface `+Interface+" "+o.config.CollectFlags, self)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { // those are for the host command
		return strings.HasPrefix(setting, "ROCEGEN_")
	})
	cmd.Stdout, cmd.Stderr = o.output, o.output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // a Ctrl-C in the lab's shell is not for it
	if err := o.in.Start(cmd); err != nil {
		return fmt.Errorf("start the collector: %w", err)
	}
	o.process = cmd.Process
	go func() {
		_ = cmd.Wait() // the status is read below
		fmt.Fprintf(o.output, "%s%d\n", o.mark, statusOf(cmd.ProcessState))
	}()
	select {
	case <-o.ready:
		return nil
	case <-o.exited:
		return fmt.Errorf("the collector %s before it was ready; check --collect", ending(o.status))
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(o.config.ReadyWithin):
		return fmt.Errorf("the collector is not ready after %v; raise --ready-timeout", o.config.ReadyWithin)
	}
}

// end has the collector print its summary and close its stores.
func (o *ownCollector) end() {
	const patience = 10 * time.Second
	if o.process == nil {
		return
	}
	o.expectExit()
	_ = o.process.Signal(syscall.SIGTERM) // it may have ended already
	defer time.AfterFunc(patience, func() { _ = o.process.Kill() }).Stop()
	<-o.exited
}

func (o *ownCollector) restart(ctx context.Context) error {
	o.end()
	o.renew()
	return o.start(ctx)
}

func (o *ownCollector) exec(ctx context.Context, command string) (Outcome, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	if err := o.in.Start(cmd); err != nil {
		return Outcome{}, err
	}
	_ = cmd.Wait() // the status is read below
	return Outcome{Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), Status: statusOf(cmd.ProcessState)}, nil
}

func (o *ownCollector) troubles() (failed, stopped <-chan struct{}) { return o.failed, nil }

func (o *ownCollector) failure(context.Context) error {
	if happened(o.failed) {
		return errors.New("the collector " + ending(o.status) + " while the lab ran")
	}
	return nil
}
