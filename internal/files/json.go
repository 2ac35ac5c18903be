package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rocegen/rocegen/internal/usage"
)

// Text returns a reader of UTF-8 for text that may have been saved as UTF-16. It goes by the
// byte-order mark, which it drops, and leaves text without one as it is.
func Text(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// ReadText reads a file of at most longest bytes of [Text].
func ReadText(path string, longest int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, usage.Mark(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(Text(file), int64(longest)+1))
	if len(text) > longest {
		err = fmt.Errorf("it is longer than %d bytes", longest)
	}
	if err != nil {
		return nil, usage.Errorf("cannot read %s: %w", path, err)
	}
	return text, nil
}

// ReadJSON reads a small JSON object with a "version" field, and hands its text
// to decode if that is the given version.
func ReadJSON(path string, version int, decode func(text []byte) error) error {
	text, err := ReadText(path, 64<<20)
	if err != nil {
		return err
	}
	var head struct{ Version *int }
	err = json.Unmarshal(text, &head)
	switch {
	case err != nil:
	case head.Version == nil:
		err = errors.New("it has no version, so rocegen did not write it")
	case *head.Version != version:
		err = fmt.Errorf("it has format version %d, and this rocegen reads version %d", *head.Version, version)
	default:
		err = decode(text)
	}
	if err != nil {
		return usage.Errorf("cannot read %s: %w", path, ExplainJSON(err, text))
	}
	return nil
}

// ExplainJSON words an error of package json for someone who has edited the file.
// Given the file's text, it names the line of a fault in the syntax.
func ExplainJSON(err error, text []byte) error {
	var syntax *json.SyntaxError
	var kind *json.UnmarshalTypeError
	switch {
	case errors.As(err, &syntax) && len(text) > 0:
		return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:min(len(text), int(syntax.Offset))], []byte("\n")), err)
	case errors.As(err, &kind) && kind.Field != "":
		wanted := "another kind of value"
		switch zero := reflect.Zero(kind.Type); {
		case zero.CanUint():
			wanted = fmt.Sprintf("a whole number of %d bits, in digits alone", kind.Type.Bits())
		case zero.CanInt():
			wanted = "a whole number, in digits alone"
		case zero.CanFloat():
			wanted = "a number"
		case kind.Type.Kind() == reflect.Bool:
			wanted = "true or false"
		}
		field := kind.Field[strings.LastIndexByte(kind.Field, '.')+1:]
		return fmt.Errorf("%s takes %s, and has a JSON %s", strings.ToLower(field), wanted, kind.Value)
	}
	return err
}
