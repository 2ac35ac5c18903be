package pipeline

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

// stores returns every byte of the store files, but for the number that a running collector keeps changing.
func (r *rig) stores() map[string]string {
	all := map[string]string{}
	paths, _ := filepath.Glob(r.dir + "/*.store")
	for _, path := range paths {
		text := contents(r.t, path)
		all[path] = text[:88] + text[96:]
	}
	return all
}

func TestTestsLeaveTheStoresAsTheyWere(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 4Ki --lists 1")
	r.run(send, "--mix keywrite=1,append=1,keyincrement=1,postcard=1 -n 4000").OK()
	before := r.stores()
	for _, args := range []string{
		send + " --primitive write -n 5000 --verify -q 3",
		send + " --primitive write -n 100 --op fetch-add --port 1335 --verify",
		send + " --primitive write -n 100 --port 1338",
		"bench 192.0.2.2 --trial 10ms --rate 2kpps --redundancy 1 --mix keywrite=1,append=1,keyincrement=1,postcard=1",
		"check 192.0.2.2",
		"check 192.0.2.2 --port 1338 --only write_*,wrong_rkey",
	} {
		r.run(args).OK("private copy")
		if len(before) != 4 || !maps.Equal(before, r.stores()) {
			t.Fatalf("%s changed a store", args)
		}
	}
	saved := t.TempDir()
	r.run("connect 192.0.2.2 --dir", saved).OK()
	before = r.stores()
	r.run("send --primitive write -n 1 --resume", saved).Fails(2, "--overwrite")
	r.run("bench --trial 10ms --resume", saved).Fails(2, "--overwrite")
	r.run(send, "--primitive write -n 1 --private-data 01").Fails(2, "--overwrite")
	r.run("send -n 1 --region-len 16Ki --resume", saved).Fails(2, "32768 bytes, not 16384")
	if !maps.Equal(before, r.stores()) {
		t.Fatal("a run that was refused changed a store")
	}
	r.run("send --json --primitive write -n 100 --overwrite --resume", saved).Delivered(100)
	if maps.Equal(before, r.stores()) {
		t.Error("--overwrite did not reach the store")
	}
}

func TestAResumedTestMayFillAnEmptyStore(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 64Ki")
	saved := t.TempDir()
	r.run("connect 192.0.2.2 --dir", saved).OK()
	r.run("send --json --primitive write -n 10 --resume", saved).Delivered(10)
	r.run("send --json --primitive write -n 10 --resume", saved).Fails(2, "--overwrite")
}

func TestACheckThatTriesNoRuleFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 4Ki")
	r.run("check 192.0.2.2 --only rnr").Fails(1, "none could be tried")
	r.run("check 192.0.2.2 --only rnr,write_ack").OK()
}

func TestAQueryKnowsTheRedundancy(t *testing.T) {
	t.Parallel()
	const sum = `{"key":7,"found":true,"value":450}`
	input := "--primitive keyincrement --input " + file(t, "in.csv", "7,200\n7,250\n")
	t.Run("send", func(t *testing.T) {
		r := newRig(t, "--slots 4Ki")
		r.run(send, input, "--redundancy 1").OK()
		r.await("keyincrement 7", sum)
		r.run("query --redundancy 2 keyincrement 7 --store", r.dir).Fails(2, "redundancy of at most 1")
		r.run(send, "--primitive keyincrement -n 1 --redundancy 4").OK()
		r.await("keyincrement 7", sum)
		r.run("query --redundancy 2 keyincrement 7 --store", r.dir).OK("read too low")
	})
	t.Run("translate", func(t *testing.T) {
		r := newRig(t, "--slots 4Ki")
		translator := translate(t, r.Sender, "--inject drop=10%,seed=1")
		r.run(report, input, "--redundancy 1 --retransmit").OK()
		r.await("keyincrement 7", sum)
		finish(translator)
	})
	t.Run("a sender that tells nothing", func(t *testing.T) {
		r := newRig(t, "--slots 4Ki")
		r.run(send, input, "--private-data 01").OK()
		r.await("keyincrement 7", sum)
		r.run("query keyincrement 7 --store", r.dir).OK("does not know the redundancy")
	})
}

func TestKeyIncrementSaysAtMostAndMarksSharedKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 4Ki")
	const one, other = "192.0.2.124:7143-198.51.100.88:21141/6", "192.0.2.176:13551-198.51.100.71:48948/6"
	const third = "192.0.2.5:1-192.0.2.9:80/6"
	flows := file(t, "flows.csv", "key,value\n"+one+",10\n"+third+",1\n"+other+",20\n")
	r.run(send, "--primitive keyincrement --input", flows).OK()
	if got := r.query("keyincrement 1"); !strings.Contains(got, "at most") {
		t.Error(got)
	}
	result := r.run("query keyincrement --csv --store", r.dir, "--input", flows).OK("at most", "share the key")
	for _, want := range []string{
		"value,flow,shared_key\n", ",30," + one + ",true\n", ",30," + other + ",true\n", ",1," + third + ",false\n",
	} {
		if !strings.Contains(result.Stdout, want) {
			t.Errorf("no %q in\n%s", want, result.Stdout)
		}
	}
	if got := r.query("--json keyincrement", one, third, other); strings.Count(got, `"shared_key":true}`) != 2 {
		t.Error(got)
	}
}

func TestAHighPostcardIsRefusedOrFound(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 4Ki")
	rows := strings.Repeat("1,1,262144\n", 300) + "7,1,262145\n"
	input := "--primitive postcard --input " + file(t, "in.csv", rows)
	for _, command := range []string{send, report, "expect"} {
		r.run(command, input).Fails(2, "line 301", "--max-value")
	}
	translator := translate(t, r.Sender)
	r.run(report, input, "--max-value 300000 --retransmit").Fails(1, "rejected")
	if s := labtest.Decode[translated](translator.Stop().Fails(1, "value_too_high")); s.Rejected != 1 {
		t.Errorf("%+v", s)
	}
	r.run(send, input, "--max-value 300000").OK()
	r.await("postcard 7", `{"key":7,"found":true,"hops":[262145,null,null,null,null]}`)
	translate(t, r.Sender, "--max-value 400000")
	r.run(report, "--primitive postcard --max-value 400000 --retransmit --input", file(t, "in.csv",
		"8,1,400000\n")).OK()
	r.await("postcard 8", `{"key":8,"found":true,"hops":[400000,null,null,null,null]}`)
}
