package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/usage"
)

// socketBackend is the default backend of report.
const socketBackend = "socket"

// reportLink is the link flags of report: those of send that mean something without RoCE.
type reportLink struct {
	linkFlags
	backend rocegen.Backend
	names   []string // of the flags that need the datapath
}

func (l *reportLink) register(cmd *cobra.Command, o *rocegen.Link) {
	group(cmd, "Datapath", func(f *pflag.FlagSet) {
		f.Var(named(&l.backend, append([]string{socketBackend}, backendNames...)), "backend",
			"socket is the host's UDP; xdp, packet and the other backends of send build the frames themselves")
	})
	l.finishAfter(cmd)
	ofSend := new(cobra.Command)
	l.linkFlags.register(ofSend, o)
	ofSend.Flag("iface").Usage = "interface `NAME` (default: that of the route to ADDRESS)"
	ofSend.Flag("ecn").Usage = "ECN bits (default 0)"
	ofSend.Flag("queue").Usage = "the one NIC queue to send on (default 0)"
	ofSend.Flags().VisitAll(func(f *pflag.Flag) {
		if cmd.Flag(f.Name) == nil && !slices.Contains([]string{"mtu", "inject"}, f.Name) {
			cmd.Flags().AddFlag(f)
			l.names = append(l.names, f.Name)
		}
	})
	ignoreEnvironment(cmd, "backend")
	ignoreEnvironment(cmd, l.names...)
}

func (l *reportLink) onDatapath() bool { return l.backend != "" && l.backend != socketBackend }

// prepare completes the options, and refuses the flags that a socket cannot obey.
func (l *reportLink) prepare(cmd *cobra.Command, o *rocegen.Options, out *output) error {
	if l.onDatapath() {
		o.Link.Backend = l.backend
		return l.attach(&o.Link, &hook.Of(o).Trace, out)
	}
	for _, name := range l.names {
		if given(cmd, name) {
			return usage.Errorf("--%s does nothing for a UDP socket; give --backend xdp or --backend packet", name)
		}
	}
	return nil
}
