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
	clear(r.cells[:])
	start := bytes.IndexByte(line, '{') + 1
	for {
		colon := start + tokenEnd(line[start:])
		if line[colon] != ':' {
			return r.emit(number) // the object is empty
		}
		end := colon + 1 + tokenEnd(line[colon+1:])
		name := unquote(line[start:colon])
		for role := range roles {
			known := r.names[role]
			if known == "" || !strings.EqualFold(known, string(name)) {
				continue
			}
			value := bytes.TrimLeft(line[colon+1:end], " \t")
			column := end - len(value) + 1
			if r.cells[role].column != 0 && r.isRead(role) {
				return at(number, column, "the object has two members named %s; remove one", known)
			}
			r.cells[role] = cell{unquote(value), column}
		}
		start = end + 1
		if line[end] == '}' {
			return r.emit(number)
		}
	}
}

// isRead reports whether a member matters, as far as the object has been read.
func (r *rows) isRead(member role) bool {
	return slices.Contains(r.wanted, member) || r.cells[rolePrimitive].column != 0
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
