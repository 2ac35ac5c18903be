package main

import (
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocegen/rocegen/internal/node"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
)

func init() { commands = append(commands, newResolveCommand) }

func newResolveCommand() *cobra.Command {
	var s settings
	cmd := &cobra.Command{
		Use:     "resolve ADDRESS",
		Short:   "Show the path that frames to an address would take",
		Long:    "resolve finds the path as send does. It sends nothing but ARP requests or neighbour solicitations.",
		Example: "  rocegen resolve 192.0.2.2\n  rocegen resolve 2001:db8::2 --src-ip 2001:db8::1 --json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s.inquire()
			record, err := node.Locate(cmd.Context(), args[0], node.Options{Link: s.Options.Link})
			if interrupted(err) {
				err = errors.New("interrupted before the next hop answered")
			}
			if record == nil || isUsage(err) {
				return finish(&s.out, new(struct{}), nil, err)
			}
			if record.Local {
				stderr.notice("that is an address of this host; send needs its collector on another host or in a " +
					"network namespace")
			}
			return finish(&s.out, record, func(w io.Writer) { printPath(w, record) }, err)
		},
	}
	s.register(cmd, option.InResolve)
	return cmd
}

// inquire gives a command that only looks at a path its shorter default time-out.
func (s *settings) inquire() { s.Link().Timeout = cmp.Or(s.Link().Timeout, 4*time.Second) }

func printPath(w io.Writer, r *node.PathRecord) {
	if r.VLAN == 0 {
		row(w, "interface", "%s", r.Interface)
	} else {
		row(w, "interface", "%s, VLAN %d on %s", r.Interface, r.VLAN, r.Wire)
	}
	row(w, "source", "%v at %s", r.SrcIP, r.SrcMAC)
	row(w, "next hop", "%v at %s (neighbour entry found: %s)",
		r.NextHop, cmp.Or(r.DstMAC, "an unknown address"), r.Neighbour)
	row(w, "GIDs", "%v to %v", r.SGID, r.DGID)
	row(w, "path MTU", "%d, on a link MTU of %d", r.PathMTU, r.LinkMTU)
	if r.RateGbps > 0 {
		row(w, "rate", "%sb/s", units.SI(r.RateGbps*1e9))
	}
}
