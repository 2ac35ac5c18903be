package main

import (
	"errors"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/rocegen/rocegen/cmd/rocegen/internal/sniff"
)

func init() { commands = append(commands, newDevicesCommand) }

func newDevicesCommand() *cobra.Command {
	var out output
	cmd := &cobra.Command{
		Use:     "devices",
		Short:   "List the interfaces and RDMA ports, and what each can do",
		Example: "  rocegen devices\n  rocegen devices --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			list, err := sniff.Devices()
			table := tabwriter.NewWriter(escaping{stdout}, 0, 0, 2, ' ', 0)
			for _, d := range list {
				if !out.json {
					fmt.Fprintf(table, "%s\t%s\t%s\n", d.Name, d.State, d.Description)
				} else if err := printJSON(d); err != nil {
					return err
				}
			}
			return errors.Join(err, table.Flush())
		},
	}
	out.register(cmd)
	return cmd
}
