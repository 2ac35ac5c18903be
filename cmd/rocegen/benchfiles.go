package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/bench"
	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// resultFiles are the files that a benchmark's result goes to.
type resultFiles struct{ json, csv, html string }

func (r *resultFiles) register(cmd *cobra.Command) {
	group(cmd, "Output", func(f *pflag.FlagSet) {
		f.StringVarP(&r.json, "output", "o", "", "write the result as JSON to `FILE`")
		f.StringVar(&r.csv, "csv", "", "write a row for each trial to `FILE`")
		f.StringVar(&r.html, "report", "", "write an HTML report that needs no network to `FILE`")
	})
}

// check gives a shard its own names, and refuses paths that cannot be written.
func (r *resultFiles) check(shard scenario.Shard) error {
	for _, path := range []*string{&r.json, &r.csv, &r.html} {
		if *path == "" {
			continue
		}
		if extension := filepath.Ext(*path); shard.Count > 1 { // result.json becomes result.3.json
			*path = fmt.Sprintf("%s.%d%s", strings.TrimSuffix(*path, extension), shard.Index, extension)
		}
		if err := files.CheckWritable(*path); err != nil {
			return usage.Errorf("%w; give another path", err)
		}
	}
	return nil
}

func writeResult(path string, render func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var data bytes.Buffer
	if err := render(&data); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return files.WriteFile(path, data.Bytes())
}

// write writes every file that it can. failure is what the result's error tells of, or nil.
func (r *resultFiles) write(result *bench.Result, failure error) error {
	asJSON := func(w io.Writer) error {
		object, err := withFailure(result, failure)
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(object)
	}
	return errors.Join(writeResult(r.json, asJSON), writeResult(r.csv, result.WriteCSV),
		writeResult(r.html, result.WriteHTML))
}
