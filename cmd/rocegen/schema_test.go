package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/rocegen/rocegen/internal/option"
)

const schemaPath = "../../docs/config.schema.json"

// schema is the part of JSON Schema that a configuration file needs.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []json.RawMessage  `json:"enum,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Additional  json.RawMessage    `json:"additionalProperties,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Definitions map[string]*schema `json:"$defs,omitempty"`
}

func closedObject() *schema {
	return &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, Additional: marshalled(false)}
}

// definitions are what lists and maps hold: a text, a map's part, and an item that may be a map itself.
var definitions = map[string]*schema{
	"text": {Type: []string{"string", "number"}},
	"part": {Type: []string{"string", "number", "array"}, Items: defined("text")},
	"item": {Type: []string{"string", "number", "object"}, Additional: marshalled(defined("part"))},
}

func defined(name string) *schema { return &schema{Ref: "#/$defs/" + name} }

func schemaOfFlag(f *pflag.Flag) *schema {
	v := valueOf(f)
	_, help := pflag.UnquoteUsage(f)
	s := &schema{Description: help, Type: []string{"string", "number"}}
	if v.Kind == option.KindSwitch {
		s.Type = []string{"boolean"}
	}
	for _, choice := range v.Choices {
		s.Type, s.Enum = nil, append(s.Enum, marshalled(choice))
		if choice == "null" { // which YAML takes for no text unless it is quoted
			s.Enum = append(s.Enum, json.RawMessage(choice))
		}
	}
	if v.TakesList() {
		s.Type, s.Items = append(s.Type, "array"), defined("text")
	}
	if v.FromMap != nil {
		s.Type, s.Items, s.Additional = append(s.Type, "object"), defined("item"), marshalled(defined("part"))
	}
	return s
}

// configSchema describes each flag once, under the first command that has it, and refers to that elsewhere.
func configSchema() *schema {
	top, commands := closedObject(), closedObject()
	top.Dialect, top.Description = "https://json-schema.org/draft/2020-12/schema", "A file for rocegen --config"
	top.Properties[versionKey] = &schema{Enum: []json.RawMessage{marshalled(configVersion)}}
	top.Properties[commandsKey], top.Definitions = commands, definitions
	meanings, refs := map[string][]*schema{}, map[string][]*schema{}
	all := configurable(testRoot())
	slices.Reverse(all) // send before bench, whose help is more particular
	for _, cmd := range all {
		own := closedObject()
		commands.Properties[commandName(cmd)] = own
		for _, f := range settable(cmd) {
			s := schemaOfFlag(f)
			own.Properties[f.Name] = s
			i := slices.IndexFunc(meanings[f.Name], func(other *schema) bool { return reflect.DeepEqual(other, s) })
			if i >= 0 {
				own.Properties[f.Name] = refs[f.Name][i]
			} else if !onlyInSection(cmd, f.Name) && cmd.Parent() == cmd.Root() {
				ref := &schema{Ref: "#/properties/commands/properties/" + cmd.Name() + "/properties/" + f.Name}
				meanings[f.Name], refs[f.Name] = append(meanings[f.Name], s), append(refs[f.Name], ref)
				top.Properties[f.Name] = &schema{AnyOf: refs[f.Name]}
			} else if !onlyInSection(cmd, f.Name) && top.Properties[f.Name] == nil {
				top.Properties[f.Name] = s
			}
		}
	}
	return top
}

func TestReferenceSchemaIsUpToDate(t *testing.T) {
	want, err := json.MarshalIndent(configSchema(), "", "\t")
	if want = append(want, '\n'); err == nil && *update {
		err = os.WriteFile(schemaPath, want, 0o644)
	}
	if text, _ := os.ReadFile(schemaPath); err != nil || string(text) != string(want) {
		t.Errorf("%s is out of date (%v); run `make generate`", schemaPath, err)
	}
}

// validator returns a function that checks YAML as an editor does. The schema is itself checked against its dialect.
func validator(t *testing.T) func(text string) error {
	compiled, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	return func(text string) error {
		var document any // as the validator takes it
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			return err
		}
		return compiled.Validate(document)
	}
}

func TestTheSchemaTakesTheExamples(t *testing.T) {
	validate := validator(t)
	paths, _ := filepath.Glob("../../docs/examples/experiments/*.yaml")
	if len(paths) == 0 {
		t.Fatal("there are no examples")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err = cmp.Or(err, validate(string(text))); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestTheSchemaRefusesWhatRocegenRefuses(t *testing.T) {
	validate := validator(t)
	for _, text := range []string{
		"trail: 1s", "keys: zipff", "qps: [1, 2]", "qps: {a: 1}", "qps:", "json: 3", "csv: x", "bench: {qps: 1}",
		"commands: {bensh: {}}", "commands: {send: {trial: 1s}}", "config: other.yaml", "version: 2", "- a",
		"sweep: [[8]]", "sweep: {size: {a: 1}}", "queue: [{a: [1]}]",
	} {
		_, _, own := configured("bench", "--config", saved(t, "c.yaml", text))
		if err := validate(text); own == nil || !errors.As(err, new(*jsonschema.ValidationError)) {
			t.Errorf("%q: the schema says %v, and rocegen %v", text, err, own)
		}
	}
}
