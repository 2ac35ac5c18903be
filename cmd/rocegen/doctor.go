package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/cmd/rocegen/internal/doctor"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

func init() { commands = append(commands, newDoctorCommand) }

func newDoctorCommand() *cobra.Command {
	var s settings
	var attach bool
	var saved doctorReport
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
			if err == nil {
				err = saved.prepare()
			}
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
			err = doctor.Examine(cmd.Context(), host, s.Options, attach, saved.report, func(c doctor.Check) {
				c.Detail = oneLine(c.Detail)
				result.Checks = append(result.Checks, c)
				if !s.out.json {
					printCheck(escaping{stdout}, c)
				}
			})
			result.OK = err == nil
			if !isUsage(err) {
				err = errors.Join(err, saved.write(host, result.Checks))
			}
			return finish(&s.out, &result, nil, err)
		},
	}
	s.register(cmd, option.InDoctor)
	group(cmd, "Datapath", func(f *pflag.FlagSet) {
		f.BoolVar(&attach, "attach", false,
			"open the backend as a run would and probe through it; this resets some links")
	})
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.StringVar(&saved.file, "report", "",
			"save what a bug report needs to `FILE`; with --attach it also tries each mode")
		f.BoolVar(&saved.addresses, "report-addresses", false, "keep IP and MAC addresses in that file")
	})
	return cmd
}

// doctorReport is the file of --report.
type doctorReport struct {
	file      string
	addresses bool
	report    *doctor.Report // nil without a file
}

func (d *doctorReport) prepare() error {
	switch {
	case d.file != "":
		d.report = new(doctor.Report)
		return usage.Mark(files.CheckWritable(d.file))
	case d.addresses:
		return usage.Errorf("--report-addresses goes with --report")
	}
	return nil
}

func (d *doctorReport) write(host string, checks []doctor.Check) error {
	if d.report == nil {
		return nil
	}
	d.report.Checks = slices.Clone(checks)
	if !d.addresses {
		d.report.Anonymize(host)
	}
	text, err := json.MarshalIndent(d.report, "", "  ")
	if err != nil {
		return err
	}
	return files.WriteFile(d.file, append(text, '\n'))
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
