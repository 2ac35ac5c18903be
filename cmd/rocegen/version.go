package main

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/simd"
)

func init() { commands = append(commands, newVersionCommand) }

func newVersionCommand() *cobra.Command {
	var out output
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version and the commit",
		Example: "  rocegen version\n  rocegen version --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			version, commit := result.Release()
			if out.json {
				return printJSON(map[string]string{
					"version": version, "commit": commit, "go": runtime.Version(), "kernel": string(simd.InUse()),
				})
			}
			_, err := fmt.Fprintf(stdout, "rocegen %s, commit %s (%s, %s, %s frame kernel)\n",
				version, cmp.Or(commit, "unknown"), runtime.Version(), runtime.GOARCH, simd.InUse())
			return err
		},
	}
	out.register(cmd)
	return cmd
}
