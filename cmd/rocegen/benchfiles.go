package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/folder"
	"github.com/rocegen/rocegen/internal/ingest"
	"github.com/rocegen/rocegen/internal/ingest/report"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/internal/workload"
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
func (r *resultFiles) check(shard workload.Shard) error {
	for _, path := range []*string{&r.json, &r.csv, &r.html} {
		if *path == "" {
			continue
		}
		*path = shard.Path(*path)
		if err := folder.CheckWritable(*path); err != nil {
			return usage.Errorf("%w; give another path", err)
		}
	}
	return nil
}

func marshalLine[T any](value *T) ([]byte, error) {
	text, err := json.Marshal(value)
	return append(text, '\n'), err
}

func writeResult[T any](path string, result *T, render func(*T) ([]byte, error)) error {
	if path == "" {
		return nil
	}
	data, err := render(result)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return folder.WriteFile(path, data)
}

// write writes every file that it can.
func (r *resultFiles) write(result *ingest.Result) error {
	return errors.Join(writeResult(r.json, result, marshalLine), writeResult(r.csv, result, report.CSV),
		writeResult(r.html, result, report.HTML))
}
