package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/cmd/rocegen/internal/doctor"
	"github.com/rocegen/rocegen/internal/option"
)

func init() { commands = append(commands, newDoctorCommand) }

func newDoctorCommand() *cobra.Command {
	var s settings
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
			host, err := s.host(args)
			if err != nil {
				return err
			}
			if !attach { // else a link that was reset takes as long to return as in a run
				s.inquire()
				s.Link().Log = nil
			}
			var result struct {
				OK     bool           `json:"ok"`
				Checks []doctor.Check `json:"checks"`
			}
			err = doctor.Examine(cmd.Context(), host, s.Options, attach, func(c doctor.Check) {
				c.Detail = oneLine(c.Detail)
				result.Checks = append(result.Checks, c)
				if !s.out.json {
					printCheck(escaping{stdout}, c)
				}
			})
			result.OK = err == nil
			return finish(&s.out, &result, nil, err)
		},
	}
	s.register(cmd, option.InDoctor)
	group(cmd, "Datapath", func(f *pflag.FlagSet) {
		f.BoolVar(&attach, "attach", false,
			"open the backend as a run would and probe through it; this resets some links")
	})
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
