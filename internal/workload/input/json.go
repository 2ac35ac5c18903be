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
	if !r.hasObjects {
		r.hasObjects = true
		var names []string
		eachMember(line, 0, nil, func(path []byte, _ cell, _ bool) bool {
			names = append(names, strings.ToLower(string(path)))
			return len(path) < longestPath
		})
		r.tell(r.fit(names))
		r.nests = strings.Contains(strings.Join(r.names[:], ""), ".")
	}
	named := roleField + role(len(r.spec.fields))
	copy(r.cells[:named], r.constants[:])
	var err error
	var isInner [roles]bool
	eachMember(line, 0, nil, func(path []byte, value cell, inner bool) bool {
		for role := range named {
			name := r.names[role]
			if len(name) != len(path) || name == "" || !strings.EqualFold(name, string(path)) {
				continue
			}
			seen := r.cells[role].column != 0
			if seen && inner == isInner[role] && r.isRead(role) && err == nil {
				err = at(number, value.column, "the object has two members named %s; remove one", name)
			}
			if !seen || !inner {
				r.cells[role], isInner[role] = value, inner
			}
		}
		return r.nests && len(path) < longestPath
	})
	if err != nil {
		return err
	}
	err = r.emit(number)
	r.exemplary = r.exemplary && !slices.Contains(isInner[:], true) // to a form, an inner object is fixed text
	return err
}

// longestPath bounds how deep the members of inner objects are looked for.
const longestPath = 256

// eachMember visits the members of the first object from start on, in valid JSON. Where visit returns true,
// it goes on with those of an inner object, whose paths are the outer name, a dot and their own.
func eachMember(line []byte, start int, outer []byte, visit func(path []byte, value cell, inner bool) bool) {
	for end := start + bytes.IndexByte(line[start:], '{'); line[end] != '}'; {
		start = end + 1
		colon := start + tokenEnd(line[start:])
		if line[colon] != ':' {
			return // the object is empty
		}
		end = colon + 1 + tokenEnd(line[colon+1:])
		path := unquote(line[start:colon])
		if outer != nil {
			path = slices.Concat(outer, path)
		}
		value := bytes.TrimLeft(line[colon+1:end], " \t")
		if visit(path, cell{unquote(value), end - len(value) + 1}, outer != nil) && value[0] == '{' {
			eachMember(line, colon, slices.Concat(path, []byte(".")), visit)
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
