package fields

import (
	"testing"
	"time"
)

func TestBothForms(t *testing.T) {
	for json, want := range map[bool]string{
		true:  `{"time":7.000000012,"text":"a\"b\\ \u001b\u009b.","group":{"key":255}}`,
		false: ` time=7.000000012 text="a\"b\\ \u001b\u009b."` + "\n    group: key=0xff",
	} {
		w := Writer{JSON: json}
		w.Begin()
		w.Time("time", time.Unix(7, 12))
		w.Text("text", "a\"b\\ \x1b\x9b.")
		w.Group("group")
		w.Hex("key", 255)
		w.End()
		w.End()
		if string(w.B) != want {
			t.Errorf("%s", w.B)
		}
	}
}
