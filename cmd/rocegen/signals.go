package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// catchSignals returns a context that SIGINT or SIGTERM ends. Another one ends the
// process at once, unless it comes so soon that it is a copy from sudo or timeout.
func catchSignals() context.Context {
	const copiesWithin = time.Second
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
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

// releaseSignals lets SIGINT and SIGTERM end the process, as suits a command that
// has nothing to wind up.
func releaseSignals() { signal.Reset(os.Interrupt, syscall.SIGTERM) }

// limited returns a context that ends after a --duration, unless that is 0.
func limited(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}
