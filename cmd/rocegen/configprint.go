package main

import (
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/rocegen/rocegen/internal/option"
)

// givenTexts returns the values of a flag that count, as they were given. A switch and a choice, which have
// several spellings, get that of the schema.
func givenTexts(f *pflag.Flag) []string {
	own, ok := f.Value.(*flagValue)
	if !ok {
		return []string{f.Value.String()}
	}
	texts, v := slices.Clone(own.texts), valueOf(f)
	for i, text := range texts {
		if on, err := strconv.ParseBool(text); err == nil && v.Kind == option.KindSwitch {
			texts[i] = strconv.FormatBool(on)
		} else if v.Choices != nil {
			texts[i] = strings.ToLower(strings.TrimSpace(text))
		}
	}
	return texts
}

// scalar is a text that is quoted where YAML would read it as neither a text nor a number.
func scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if !slices.Contains([]string{"!!str", "!!int", "!!float"}, node.ShortTag()) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func mapping(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: content}
}

// printConfig prints the file that stands for a command line. Its paths are absolute, so that it
// may be saved anywhere.
func printConfig(w io.Writer, cmd *cobra.Command, args []string) (err error) {
	top := mapping(scalar(versionKey), scalar(strconv.Itoa(configVersion)))
	own := mapping()
	if host := cmd.Flags().Lookup(option.Host.Flag); host != nil && len(args) > 0 {
		err = cmd.Flags().Set(host.Name, args[0])
	} else if len(args) > 0 {
		stderr.notice("a file has only flags, so the arguments stay on the command line")
	}
	eachGiven(cmd, func(f *pflag.Flag) {
		value := &yaml.Node{Kind: yaml.SequenceNode}
		for _, text := range givenTexts(f) {
			if valueOf(f).IsPath() && text != "" && text != "-" && err == nil {
				text, err = filepath.Abs(text)
			}
			item := scalar(text)
			if valueOf(f).Kind == option.KindSwitch {
				item.Style = 0
			}
			value.Content = append(value.Content, item)
		}
		if len(value.Content) == 1 {
			value = value.Content[0]
		}
		in := top
		if onlyInSection(cmd, f.Name) {
			in = own
		}
		in.Content = append(in.Content, scalar(f.Name), value)
	})
	if own.Content != nil {
		top.Content = append(top.Content, scalar(commandsKey), mapping(scalar(commandName(cmd)), own))
	}
	if err != nil {
		return err
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return encoder.Encode(top)
}
