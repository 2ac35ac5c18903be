package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// object reads one line of JSON Lines. Its columns count bytes.
func (r *rows) object(line []byte, number int) error {
	if bytes.TrimSpace(line)[0] != '{' {
		return at(number, 1, "JSON Lines has one object on each line; `jq -c '.[]'` turns an array into that")
	}
	if !json.Valid(line) {
		syntax := new(json.SyntaxError)
		err := json.Unmarshal(line, new(json.RawMessage))
		errors.As(err, &syntax)
		return at(number, max(1, int(syntax.Offset)),
			"%v; JSON Lines has one whole object on each line, as `jq -c .` writes it", err)
	}
	r.cells = [...]cell{{column: 1}, {column: 1}, {column: 1}}
	r.primitive = cell{}
	var seen [len(r.cells)]bool
	start := bytes.IndexByte(line, '{') + 1
	for {
		colon := start + tokenEnd(line[start:])
		if line[colon] != ':' {
			return r.emit(number) // the object is empty
		}
		end := colon + 1 + tokenEnd(line[colon+1:])
		name := unquote(line[start:colon])
		isName := func(wanted string) bool { return strings.EqualFold(wanted, string(name)) }
		if i := slices.IndexFunc(r.wanted, isName); i >= 0 {
			value := bytes.TrimLeft(line[colon+1:end], " \t")
			r.cells[i] = cell{unquote(value), end - len(value) + 1}
			if seen[i] {
				return at(number, r.cells[i].column, "the object has two members named %s; remove one", r.wanted[i])
			}
			seen[i] = true
		}
		if isName("primitive") {
			r.primitive = cell{unquote(line[colon+1 : end]), colon + 2}
		}
		start = end + 1
		if line[end] == '}' {
			return r.emit(number)
		}
	}
}

// tokenEnd returns the index of the colon, comma or brace that ends the name or
// value at the start of valid JSON.
func tokenEnd(b []byte) (i int) {
	// As two statements, depth and quoted would make the function too large to inline.
	for depth, quoted := 0, false; ; i++ {
		switch c := b[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case depth == 0 && (c == ':' || c == ',' || c == '}'):
			return i
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
}

// unquote returns the text of a JSON string, and any other value as it is written.
func unquote(token []byte) []byte {
	token = bytes.TrimSpace(token)
	if token[0] != '"' {
		return token
	}
	if bytes.IndexByte(token, '\\') < 0 {
		return bytes.TrimSpace(token[1 : len(token)-1])
	}
	var text string
	_ = json.Unmarshal(token, &text) // the line is valid
	return bytes.TrimSpace([]byte(text))
}
