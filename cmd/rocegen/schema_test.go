package main

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/spf13/pflag"

	"github.com/rocegen/rocegen/internal/option"
)

// schema is the part of JSON Schema that a configuration file needs.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []json.RawMessage  `json:"enum,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Additional  *bool              `json:"additionalProperties,omitempty"`
}

func closedObject() *schema {
	return &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, Additional: new(bool)}
}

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
		s.Type = append(s.Type, "array")
	}
	if v.FromMap != nil {
		s.Type = append(s.Type, "object")
	}
	return s
}

// configSchema describes each flag once, under the first command that has it, and refers to that elsewhere.
func configSchema() *schema {
	top, commands := closedObject(), closedObject()
	top.Dialect, top.Description = "https://json-schema.org/draft/2020-12/schema", "A file for rocegen --config"
	top.Properties[versionKey] = &schema{Enum: []json.RawMessage{marshalled(configVersion)}}
	top.Properties[commandsKey] = commands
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
	const path = "../../docs/config.schema.json"
	want, err := json.MarshalIndent(configSchema(), "", "\t")
	if want = append(want, '\n'); err == nil && *update {
		err = os.WriteFile(path, want, 0o644)
	}
	if text, _ := os.ReadFile(path); err != nil || string(text) != string(want) {
		t.Errorf("%s is out of date (%v); run `make generate`", path, err)
	}
}
