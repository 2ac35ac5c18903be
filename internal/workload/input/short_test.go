package input

import (
	"fmt"
	"strings"
	"testing"
)

func TestARowWithMissingCellsIsRightOrRefused(t *testing.T) {
	file := func(name string) string { return testdata(t, name) }
	regular := strings.Repeat("1|2|3|\n", 20) // enough for the bulk reader
	for _, c := range []struct {
		spec       Spec
		text, want string
	}{
		{named("srcaddr,dstaddr,sport,dport,proto", "totpkts"), file("blank-ports.txt"),
			"line 3, column 8: the row has only 7 of the header's 9 cells"},
		{export, file("cut-last-line.csv"), "line 3, column 7: the row has only 6 of the header's 8 cells"},
		{named("id.orig_h,id.resp_h,id.orig_p,id.resp_p,proto", "orig_ip_bytes"), file("fields-prefix.log"),
			fmt.Sprintf("3966884577/0=%08x 368299532/0=%08x <nil>", 1400, 800)},
		{named("a", "b"), "label:\ta\tb\tc\n1\t2\t3\n", "line 2, column 4"},
		{named("a", "b"), "a b c\n1 2 3\n1   3 \n", "line 3, column 3"},
		{keys, "time,key,value\n5,1,2\n1,2\n", "line 3, column 3"},
		{keyWrites, "key|value|n|\n" + regular + "1|3|\n" + regular, "line 22, column 4"},
		{keyWrites, "key,value,note\n1,2,\n", "1/0=00000002 <nil>"},
		{keyWrites, "key,value,,\n1,2\n", "1/0=00000002 <nil>"},
	} {
		got, err := parse(strings.NewReader(c.text), c.spec)
		if !strings.Contains(fmt.Sprint(got, " ", err), c.want) {
			t.Errorf("%q: %s, %v; want %s", c.text, got, err, c.want)
		}
		if !c.spec.KeysOnly {
			compare(t, []byte(c.text), c.spec, whole)
		}
	}
}
