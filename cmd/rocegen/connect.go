package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/internal/connect"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

func init() { commands = append(commands, newConnectCommand) }

type connectCommand struct {
	settings
	dir string
}

func newConnectCommand() *cobra.Command {
	c := new(connectCommand)
	cmd := &cobra.Command{
		Use:   "connect [COLLECTOR]",
		Short: "Make an RDMA-CM connection, leave it open and write it to a directory",
		Long: "The directory gets the five files that DTA's controller loads (tmp_qpnum, tmp_psn, tmp_memaddr, " +
			"tmp_memlen and\n" +
			"tmp_rkey) and connection.json, which `send --resume` reads. Files of an earlier run move to DIR/previous.",
		Example: "  rocegen connect 192.0.2.2 --port 1337 --dir keywrite\n" +
			"  rocegen send --resume keywrite --count 1000",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	group(cmd, "Connection", func(f *pflag.FlagSet) {
		f.StringVar(&c.dir, "dir", "", "the directory to write, `DIR` (required)")
	})
	c.register(cmd, option.InConnect)
	return cmd
}

func (c *connectCommand) run(ctx context.Context, args []string) error {
	saved, err := c.connect(ctx, args)
	if interrupted(err) {
		err = errors.New("interrupted before the connection was ready; no files were written")
	}
	if err != nil {
		return finish(&c.out, new(struct{}), nil, err)
	}
	return finish(&c.out, &saved, func(w io.Writer) {
		row(w, "connected", "%v port %d from %v on %s, path MTU %d",
			saved.Collector, saved.Port, saved.SrcIP, saved.Interface, saved.PathMTU)
		row(w, "queue pair", "QPN %d, first PSN %d; ours is QPN %d", saved.QPN, saved.PSN, saved.LocalQPN)
		row(w, "region", "address %#x, %d bytes, rkey %#x", saved.Addr, saved.Len, saved.RKey)
		row(w, "files", "%s", c.dir)
	}, err)
}

func (c *connectCommand) connect(ctx context.Context, args []string) (saved connect.Connection, err error) {
	if c.dir == "" {
		return saved, usage.Errorf("name the directory for the connection's files with --dir")
	}
	host, err := c.prepareSender(args)
	if err != nil {
		return saved, err
	}
	err = rocegen.Connect(ctx, host, c.dir, c.Options)
	if closeErr := c.closeRecordings(ctx); closeErr != nil { // the files are good whatever became of the recording
		stderr.notice(closeErr.Error())
	}
	if err != nil {
		return saved, err
	}
	return connect.ReadConnection(c.dir)
}

// setAsideEarlierConnection does for a command line that was refused what connect
// would have done first, so that DTA's controller finds no stale file.
func setAsideEarlierConnection(cmd *cobra.Command, args []string) {
	flags := pflag.NewFlagSet("connect", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	dir := flags.String("dir", cmp.Or(cmd.Flag("dir").Value.String(), os.Getenv(environmentName("dir"))), "")
	_ = flags.Parse(args) // the fault is reported already
	if _, err := os.Stat(*dir); err == nil {
		saved, _ := connect.PrepareDirectory(*dir) // the first fault is the one to report
		_ = saved.Close()
	}
}
