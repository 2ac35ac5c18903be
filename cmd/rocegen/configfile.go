package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rocegen/rocegen/internal/files"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
)

// This file reads a configuration file into keys and texts. It knows no flag.

const (
	configVersion = 1
	// longestConfig bounds a file, and what its aliases expand to.
	longestConfig = 1 << 20
)

// The keys that are no flags.
const (
	versionKey  = "version"
	commandsKey = "commands"
)

// configFile is the settings of one file.
type configFile struct {
	path string
	// result says that it is the result of a run, which may be anyone's.
	result   bool
	top      []entry
	sections []section

	budget int // of bytes that values may still expand to
}

// entry is one key with its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// section is the keys for one command.
type section struct {
	entry
	entries []entry
}

func (f *configFile) errorf(line int, format string, args ...any) error {
	if f.result {
		return usage.Errorf("%s, in its config: %w", f.path, fmt.Errorf(format, args...))
	}
	return usage.Errorf("%s, line %d: %w", f.path, line, fmt.Errorf(format, args...))
}

func readConfig(path string) (*configFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, usage.Errorf("cannot read the configuration: %w", err)
	}
	defer file.Close()
	return parseConfig(files.Text(file), path)
}

func parseConfig(r io.Reader, path string) (*configFile, error) {
	f := &configFile{path: path, budget: longestConfig}
	text, err := io.ReadAll(io.LimitReader(r, longestConfig+1))
	if f.result = startOfResult.Match(text); f.result && err == nil {
		text, err = configOfResult(io.MultiReader(bytes.NewReader(text), r))
	}
	if len(text) > longestConfig {
		err = errors.New("it is longer than 1 MiB, and no result of send or bench")
	}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err == nil {
		err = decoder.Decode(&document)
	}
	switch {
	case errors.Is(err, io.EOF):
		return f, nil
	case err != nil:
		return nil, usage.Errorf("cannot read %s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
	case !errors.Is(decoder.Decode(&second), io.EOF):
		return nil, usage.Errorf("%s has more than one document; give each a file, and repeat --config", path)
	}
	return f, f.divide(document.Content[0])
}

// divide sorts the document's keys into those at the top and those of commands.
func (f *configFile) divide(root *yaml.Node) error {
	top, err := f.entries(root, "flags")
	for _, e := range top {
		switch {
		case err != nil:
		case e.key == versionKey && e.value.Value != fmt.Sprint(configVersion):
			err = f.errorf(e.line, "it has format version %.20q, and this rocegen reads version %d",
				e.value.Value, configVersion)
		case e.key == commandsKey:
			err = f.readSections(e.value)
		case e.key != versionKey:
			f.top = append(f.top, e)
		}
	}
	return err
}

func (f *configFile) readSections(node *yaml.Node) error {
	commands, err := f.entries(node, "commands")
	for _, command := range commands {
		s := section{entry: command}
		if s.entries, err = f.entries(command.value, "flags"); err != nil {
			break
		}
		f.sections = append(f.sections, s)
	}
	return err
}

// follow returns what an alias stands for. It counts each visit, since aliases can multiply a small file.
func (f *configFile) follow(node *yaml.Node) (*yaml.Node, error) {
	line := node.Line
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if f.budget -= 1 + len(node.Value); f.budget < 0 {
		return nil, f.errorf(line, "its aliases expand to more than 1 MiB")
	}
	return node, nil
}

func isEmpty(node *yaml.Node) bool { return node.Value == "" && node.Tag == "!!null" }

// entries returns the keys of a map, whose kind is named in errors.
func (f *configFile) entries(node *yaml.Node, of string) (all []entry, err error) {
	if node.Kind != yaml.MappingNode && !isEmpty(node) {
		return nil, f.errorf(node.Line, "expected a map of %s, as in `NAME: VALUE`", of)
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, err := f.follow(pair[0])
		if err != nil {
			return nil, err
		}
		e := entry{key: key.Value, line: pair[0].Line}
		if first, twice := lines[e.key]; twice && e.key != "_" { // any number of a record's fields may have that name
			return nil, f.errorf(e.line, "%.40q is given twice, first in line %d", e.key, first)
		}
		lines[e.key] = e.line
		if e.value, err = f.follow(pair[1]); err != nil {
			return nil, err
		}
		all = append(all, e)
	}
	return all, nil
}

// texts spells a key's value as its flag takes it, with one text for each time that the flag would be given.
func (f *configFile) texts(e entry, v *option.Value) (texts []string, err error) {
	items, err := f.items(e.value)
	if err != nil {
		return nil, err
	}
	if e.value.Kind == yaml.SequenceNode && !v.TakesList() {
		return nil, f.errorf(e.line, "%s takes one value, and not a list", e.key)
	}
	for _, item := range items {
		spelled := []string{item.Value}
		if item.Kind == yaml.MappingNode && v.FromMap != nil {
			spelled, err = f.fromMap(e.key, item, v)
		} else {
			err = f.requireText(e.key, item)
		}
		if err != nil {
			return nil, err
		}
		texts = append(texts, spelled...)
	}
	if !v.Adds && len(texts) > 1 {
		texts = []string{strings.Join(texts, ",")}
	}
	return texts, nil
}

// items returns those of a list, or else the node itself.
func (f *configFile) items(node *yaml.Node) (items []*yaml.Node, err error) {
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}, nil
	}
	for _, item := range node.Content {
		if item, err = f.follow(item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

func (f *configFile) requireText(key string, node *yaml.Node) error {
	switch {
	case node.Kind != yaml.ScalarNode:
		return f.errorf(node.Line, "%s takes a number or a word here, and not a list or a map", key)
	case isEmpty(node):
		return f.errorf(node.Line, "%s has no value", key)
	}
	return nil
}

func (f *configFile) fromMap(key string, node *yaml.Node, v *option.Value) ([]string, error) {
	entries, err := f.entries(node, "parts")
	if err != nil {
		return nil, err
	}
	var parts []option.Part
	for _, e := range entries {
		items, err := f.items(e.value)
		var values []string
		for _, item := range items {
			err = errors.Join(err, f.requireText(key+": "+e.key, item))
			values = append(values, item.Value)
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, option.Part{Name: e.key, Value: strings.Join(values, ",")})
	}
	texts, err := v.FromMap(parts)
	if err != nil {
		return nil, f.errorf(node.Line, "%s: %w", key, err)
	}
	return texts, nil
}
