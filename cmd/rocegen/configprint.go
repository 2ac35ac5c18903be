package main

import (
	"io"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/rocegen/rocegen/internal/option"
)

// givenTexts returns the values of a flag that count, as they were given.
func givenTexts(f *pflag.Flag) []string {
	if own, ok := f.Value.(*flagValue); ok {
		return own.texts
	}
	return []string{f.Value.String()}
}

// scalar is a text that is quoted only where YAML needs that, since every value is read as a text.
func scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if text == "" || node.ShortTag() == "!!null" {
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
			value.Content = append(value.Content, scalar(text))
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
