package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/cmd/rocegen/internal/doctor"
)

func init() { commands = append(commands, newDoctorCommand) }

func newDoctorCommand() *cobra.Command {
	var flags senderFlags
	var out output
	var attach bool
	cmd := &cobra.Command{
		Use:   "doctor [COLLECTOR]",
		Short: "Check this host and the path to a collector, and say how to fix them",
		Long: "doctor changes no setting. To a collector it sends a few pings, " +
			"and a connect request for a port where\n" +
			"nothing listens, so the collector's own ports stay unused. The exit status is 1 if a check fails.\n" +
			"Give it the flags of the run that you plan, and it tells which mode that run would get. With flags\n" +
			"that describe the peer it connects to that, or probes its queue pairs, and writes nothing.",
		Example: "  rocegen doctor\n  rocegen doctor 192.0.2.2\n  rocegen doctor 192.0.2.2 --attach --dscp 26",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			host, err := flags.host(args)
			if err := cmp.Or(err, flags.checkRegion()); err != nil {
				return err
			}
			if attach { // a link that was reset takes as long to return as in a run
				flags.options.Link.Log = stderr.notice
				if !given(cmd, "timeout") {
					flags.options.Link.Timeout = 8 * time.Second
				}
			}
			var result struct {
				OK     bool           `json:"ok"`
				Checks []doctor.Check `json:"checks"`
				Error  string         `json:"error,omitempty"`
			}
			err = doctor.Examine(cmd.Context(), host, flags.options, attach, func(c doctor.Check) {
				c.Detail = inFlagTerms(c.Detail)
				result.Checks = append(result.Checks, c)
				if !out.json {
					printCheck(escaping{stdout}, c)
				}
			})
			result.OK = err == nil
			return finish(&out, &result, &result.Error, nil, err)
		},
	}
	flags.command = cmd
	registerInquiry(cmd, &flags.options.Link)
	group(cmd, "Network", func(f *pflag.FlagSet) {
		f.StringVar(&flags.collector, "collector", "",
			"the collector's `ADDRESS` or host name, in place of the argument")
	})
	registerClass(cmd, &flags.options.Link)
	registerDatapath(cmd, &flags.options.Link)
	group(cmd, "Datapath", func(f *pflag.FlagSet) {
		f.BoolVar(&attach, "attach", false,
			"open the backend as a run would and probe through it; this resets some links")
	})
	flags.registerPort(cmd)
	flags.registerPeer(cmd)
	ignoreEnvironment(cmd, "port", "local-qpn", "peer", "remote")
	ignoreEnvironment(cmd, "pcp", "dscp", "ecn", "backend", "zerocopy", "queue", "cpus", "busy-poll")
	out.register(cmd)
	return cmd
}

func printCheck(w io.Writer, c doctor.Check) {
	status := string(c.Status)
	if c.Status == doctor.Fail {
		status = strings.ToUpper(status)
	}
	fmt.Fprintf(w, "%-4s  %-13s  %s\n", status, c.Name, c.Detail)
	if c.Fix != "" {
		fmt.Fprintf(w, "%19s  %s\n", "fix:", c.Fix)
	}
}
