package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/cmd/rocegen/internal/metrics"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

// metricsFlags let others watch a command while it runs. Call open before the
// link is opened, watch once there are counters, and close at the end. Without
// the flags, none of them does anything.
type metricsFlags struct {
	address  string
	interval time.Duration
	server   *metrics.Server
}

func (m *metricsFlags) register(cmd *cobra.Command) {
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.StringVar(&m.address, "metrics", "", "serve Prometheus metrics on `ADDRESS`, such as 127.0.0.1:9464")
		addFlag(f, "interval", option.Duration(&m.interval, 10*time.Millisecond),
			"print a JSON line with the counters and their rates this often")
	})
}

func (m *metricsFlags) open() (err error) {
	if m.address == "" {
		return nil
	}
	if m.server, err = metrics.Listen(m.address); err != nil {
		return usage.Errorf(
			"cannot serve --metrics: %w; give an address of this host and a free port, as in 127.0.0.1:9464", err)
	}
	stderr.notice(fmt.Sprintf("metrics are at http://%v/metrics", m.server.Addr()))
	return nil
}

// latency returns a sender's Events.Latency, which is nil without --metrics. Call it once.
func (m *metricsFlags) latency() func(sample time.Duration) {
	if m.server == nil {
		return nil
	}
	return m.server.Latency()
}

// watch serves a source's figures, and prints them at intervals until stop is called.
func (m *metricsFlags) watch(out *output, source metrics.Source) (stop func()) {
	if m.server != nil {
		m.server.Watch(source)
	}
	if m.interval == 0 {
		return func() {}
	}
	var intervals metrics.Intervals
	return every(m.interval, func(elapsed time.Duration) {
		stderr.show("")
		// A reader that has gone must not end the run.
		_, _ = out.writer().Write(intervals.Line(time.Now(), elapsed, source()))
	})
}

func (m *metricsFlags) close() {
	if m.server != nil {
		_ = m.server.Close() // the process is about to end
	}
}
