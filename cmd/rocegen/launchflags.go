package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// launchFlags make a command one of many senders.
type launchFlags struct {
	shard   scenario.Shard
	startAt time.Time
}

func (l *launchFlags) register(cmd *cobra.Command) {
	group(cmd, "Many senders", func(f *pflag.FlagSet) {
		f.Var(&flagValue{kind: "I/N", set: func(t string) error { return l.shard.UnmarshalText([]byte(t)) }}, "shard",
			"take share I of N of the keys, the rate and the queue pairs (default: the rank under mpirun or srun)")
		f.Var(parsed("TIME", &l.startAt, units.ParseTime), "start-at",
			"connect, and begin at this time: RFC 3339, or seconds since 1970")
	})
}

// settle takes the shard from the launcher, unless the flag gave one.
func (l *launchFlags) settle() error {
	if time.Until(l.startAt) > 24*time.Hour {
		return usage.Errorf("--start-at %s is more than a day away; check the date and the zone",
			l.startAt.Format(time.RFC3339))
	}
	if l.shard.Count > 0 {
		return nil
	}
	shard, from, err := workload.ShardFromEnvironment(os.Getenv)
	if err != nil {
		return usage.Errorf("%w; give --shard", err)
	}
	l.shard = shard
	if shard.Count > 1 {
		stderr.notice(fmt.Sprintf("this is shard %d/%d, as %s says; --shard 0/1 sends the whole workload",
			shard.Index, shard.Count, from))
	}
	return nil
}

// await returns at --start-at, or when ctx ends.
func (l *launchFlags) await(ctx context.Context) {
	if l.startAt.IsZero() {
		return
	}
	left := time.Until(l.startAt)
	if left < 0 {
		stderr.notice(fmt.Sprintf("--start-at passed %v ago, so this sender starts late; "+
			"allow more time to connect, and check the clocks", -left.Round(time.Millisecond)))
		return
	}
	stderr.notice(fmt.Sprintf("connected; waiting %v for --start-at", left.Round(time.Millisecond)))
	select {
	case <-ctx.Done():
	case <-time.After(left):
	}
}
