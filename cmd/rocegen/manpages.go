//go:build manpages

package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// Only `make dist` builds this command, so the binary carries no Markdown converter.
func init() {
	commands = append(commands, func() *cobra.Command {
		return &cobra.Command{
			Use:    "manpages DIR",
			Hidden: true,
			Args:   cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
				return doc.GenManTree(cmd.Root(), &doc.GenManHeader{
					Section: "1", Source: "rocegen", Manual: "rocegen manual",
				}, args[0])
			},
		}
	})
}
