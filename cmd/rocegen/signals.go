package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// endings returns the signals that end a run. SIGHUP is one, except under nohup.
var endings = sync.OnceValue(func() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
})

// catchSignals returns a context that one of endings ends. Another one ends the
// process at once, unless it comes so soon that it is a copy from sudo or timeout.
func catchSignals() context.Context {
	const copiesWithin = time.Second
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endings()...)
	go func() {
		<-signals
		cancel()
		time.Sleep(copiesWithin)
		releaseSignals()
	}()
	// A reader that goes away must not end the process before it has disconnected.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return ctx
}

// releaseSignals lets those signals end the process, as suits a command that
// has nothing to wind up.
func releaseSignals() { signal.Reset(endings()...) }

// limited returns a context that ends after a --duration, unless that is 0.
func limited(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}
