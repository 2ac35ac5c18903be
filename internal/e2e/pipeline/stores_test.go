package pipeline

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/e2e/model"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestListsWrapAndASecondSenderGoesOn(t *testing.T) {
	t.Parallel()
	const slots, lists = 1 << 14, 4
	r := newRig(t, "--slots 16Ki")
	var want [lists][]string
	for _, count := range []int{1_000_003, 1001} {
		r.run(send, "--primitive append --batch 16 --lists 4 -n", fmt.Sprint(count)).OK()
		// All was acknowledged, so it outlives the collector, and so do the heads.
		r.collector.Signal(syscall.SIGKILL).Wait()
		for i := max(0, count-slots*lists); i < count; i++ {
			want[i%lists] = append(want[i%lists], fmt.Sprint(i%lists, ",", i+1))
		}
		for list, values := range want {
			got := strings.Fields(r.query("--csv append --list", fmt.Sprint(list)))[1:]
			if !slices.Equal(got, values[len(values)-slots:]) {
				t.Errorf("after %d, list %d has %d values, from %s to %s",
					count, list, len(got), got[0], got[len(got)-1])
			}
		}
		r.collect()
	}
}

// apart returns keys no two of which have a place in common.
func apart(n int, places func(key uint32) []int) (keys []uint32) {
	taken := map[int]bool{}
	random := rand.New(rand.NewPCG(1, 2))
	for len(keys) < n {
		key := random.Uint32()
		if own := places(key); !slices.ContainsFunc(own, func(p int) bool { return taken[p] }) {
			for _, p := range own {
				taken[p] = true
			}
			keys = append(keys, key)
		}
	}
	return keys
}

func TestSumsAreExactUnderLoss(t *testing.T) {
	t.Parallel()
	b := labtest.NewBridged(t, lab.Wire{})
	r := &rig{Pair: &b.Pair, t: t, dir: t.TempDir()}
	r.collect("--slots 64Ki")
	keys := apart(200, func(key uint32) []int {
		return []int{model.Slot("independent", key, 0, 1<<16), model.Slot("independent", key, 1, 1<<16)}
	})
	var rows strings.Builder
	sums := map[uint32]uint64{}
	for i := range uint64(2000) {
		key := keys[i%200]
		sums[key] += i<<32 + 1
		fmt.Fprintf(&rows, "%d,%d\n", key, i<<32+1)
	}
	input := file(t, "sums.csv", rows.String())
	labtest.Rule(t, b.Switch, "udp dport 4791 numgen random mod 100 < 5 drop")
	if s := r.run(send, "--primitive keyincrement --input", input).Delivered(4000); s.Retransmits == 0 {
		t.Errorf("nothing was lost: %+v", s)
	}
	answers := r.answers("keyincrement --input", input)
	wrong := func(a answer) bool { return a.Value != sums[a.Key] }
	if i := slices.IndexFunc(answers, wrong); i >= 0 || len(answers) != 2000 {
		t.Errorf("%d answers, and the first wrong one is %d", len(answers), i)
	}
}

func TestInterleavedPostcardsGiveEveryPath(t *testing.T) {
	t.Parallel()
	keys := apart(1000, func(key uint32) []int { return []int{model.PathSlot(key, 1<<15)} })
	var rows []string
	for i := range 5000 {
		rows = append(rows, fmt.Sprintf(`{"key":%d,"hop":%d,"value":%d}`, keys[i/5], i%5+1, i))
	}
	rand.New(rand.NewPCG(3, 4)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	input := file(t, "postcards.jsonl", strings.Join(rows, "\n"))
	for _, through := range []string{"send", "translate"} {
		r := newRig(t, "--slots 32Ki")
		if through == "send" {
			r.run(send, "--primitive postcard --input", input).Delivered(1000)
		} else {
			translator := translate(t, r.Sender)
			r.run(report, "--retransmit --primitive postcard --input", input).OK()
			peerTook(t, translator, 5000)
		}
		answers := r.answers("postcard", strings.Trim(fmt.Sprint(keys), "[]"))
		for i := range keys {
			first := uint32(5 * i)
			if !slices.Equal(answers[i].Hops, []uint32{first, first + 1, first + 2, first + 3, first + 4}) {
				t.Fatalf("through %s, flow %d: %+v", through, i, answers[i])
			}
		}
	}
}

func TestFollowTellsOfOverruns(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 16")
	follower := labtest.Start(t, nil, "query append --follow --csv --store", r.dir)
	await := func(suffix string) {
		labtest.Eventually(t, "the follower prints "+suffix, func() bool {
			return strings.HasSuffix(follower.Stdout(), suffix)
		})
	}
	r.run(send, "--primitive append -n 3").OK()
	await("0,1\n0,2\n0,3\n")
	follower.Signal(syscall.SIGSTOP)
	r.run(send, "--primitive append -n 100").OK()
	follower.Signal(syscall.SIGCONT)
	await("0,100\n")
	if result := follower.Stop().OK("overrun: 84 values"); !strings.Contains(result.Stdout, "0,3\n0,85\n") {
		t.Error(result.Stdout)
	}
}

func TestQueryReadsImages(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		image      []byte
		args, want string
	}{
		{model.KeyWrite("dta", 256, 4, 2, 9), "keywrite 8 9",
			"key         found       value\n8           true        8\n9           false       -\n"},
		{model.KeyWrite("independent", 256, 12, 2, 11), "keywrite --size 12 --hash independent --json 10",
			`{"key":10,"found":true,"value":"0000000a0000000a0000000a"}` + "\n"},
		{model.KeyIncrement("dta", 256, 2, 9), "keyincrement --csv 8 9", "key,found,value\n8,true,1\n9,false,\n"},
		{model.Postcard(256, 7), "postcard --csv 1", "key,found,hop1,hop2,hop3,hop4,hop5\n1,true,6,7,,,\n"},
		{model.Postcard(256, 7), "postcard --csv --max-value 6 1",
			"key,found,hop1,hop2,hop3,hop4,hop5\n1,false,,,,,\n"},
		{model.Append(4, 1, 0, 6), "append --head 2 --csv", "list,value\n0,3\n0,4\n0,5\n0,6\n"},
		{model.Append(4, 1, 0, 1), "append --csv", "list,value\n0,1\n"},
	} {
		got := labtest.Run(t, nil, "query --image", file(t, "image", string(c.image)), c.args).OK().Stdout
		if got != c.want {
			t.Errorf("%s:\n got %q\nwant %q", c.args, got, c.want)
		}
	}
}

func TestStoresAreLeftAsTheyWere(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	r.run(send, "-n 100").Delivered(200)
	collect := "collect -i eth1 --store " + r.dir
	r.run(collect).Fails(1, "another collector")
	r.collector.Stop().OK()
	for _, flag := range []string{"--slots 512", "--size 12", "--hash dta"} {
		r.run(collect, flag).Fails(2, "keywrite.store", "nothing was changed")
	}
	path := filepath.Join(r.dir, "keywrite.store")
	whole, err := os.ReadFile(path)
	labtest.Check(t, err)
	if !bytes.Equal(whole[4096:], model.KeyWrite("independent", 256, 4, 2, 100)) {
		t.Error("the store has changed")
	}
	newer := slices.Clone(whole)
	newer[16]++
	for cause, content := range map[string][]byte{"cut short": whole[:5000], "a newer rocegen": newer} {
		labtest.Check(t, os.WriteFile(path, content, 0o666))
		r.run(collect).Fails(2, path, cause)
		r.run("query keywrite 1 --store", r.dir).Fails(2, path, cause)
		if now, _ := os.ReadFile(path); !bytes.Equal(now, content) {
			t.Errorf("%s: the file has changed", cause)
		}
	}
}

func TestFullDiskIsAnErrorBeforeReady(t *testing.T) {
	t.Parallel()
	pair := labtest.Pair(t, lab.Wire{})
	dir := t.TempDir()
	out := labtest.Shell(t, pair.Collector, fmt.Sprintf(
		`unshare -m sh -c 'mount -t tmpfs -o size=12m none %s; `+
			`%s collect -i eth1 -D 1s --store %[1]s 2>&1; echo exit $?; ls %[1]s'`, dir, labtest.Binary(t)))
	if !strings.Contains(out, "no space left") || !strings.Contains(out, "exit 1") || strings.Contains(out, "ready") ||
		strings.Contains(out, "keywrite.store") {
		t.Error(out)
	}
}

func TestDemoShowsEachPrimitive(t *testing.T) {
	t.Parallel()
	labtest.NeedRoot(t)
	for primitive, want := range map[string]string{
		"keywrite": "has 0x000003e7", "append": "999 1000]", "keyincrement": "(0x3e7) has 1",
		"postcard": "[996 997 998 999 1000]",
	} {
		out := labtest.Run(t, nil, "demo -n 1000 --primitive", primitive).OK().Stdout
		if !strings.Contains(out, want) || !strings.Contains(out, "yes") {
			t.Error(out)
		}
	}
}

func TestWrongUsageNamesItsCause(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--slots 256")
	query := "query --store " + r.dir + " "
	image := " --image " + file(t, "image", strings.Repeat("x", 24))
	for args, cause := range map[string]string{
		"query keywrite 1":                                    "--store",
		query + "keywrit 1":                                   "no primitive",
		query + "keywrite":                                    "give the keys",
		query + "keywrite 1 4294967296":                       "32 bits",
		query + "keywrite 1 --hash dta":                       "--hash independent",
		query + "append --list 4":                             "append-4.store",
		"query keywrite 1" + image:                            "no power of two",
		"query append --head 6" + image:                       "from 0 to 5",
		"query append --image " + r.dir + "/append-0.store":   "no raw image",
		"translate 192.0.2.2 --primitives write":              "no primitive",
		"translate 192.0.2.2 --listen 192.0.2.9:40040":        "address of this host",
		"translate 192.0.2.2 --hash dta":                      "uses --hash independent",
		"translate 192.0.2.2 --batch 3":                       "--batch",
		"translate":                                           "name the collector",
		"report 192.0.2.1 --primitive write":                  "no report",
		"report 192.0.2.1:99999":                              "port",
		"report 192.0.2.1 --size 5":                           "a multiple of 4 up to 60",
		"report 192.0.2.1 --retransmit --header short":        "long header",
		"send 192.0.2.2 --input " + r.dir:                     "directory",
		"send 192.0.2.2 --input " + r.dir + "/none.csv":       "none.csv",
		"send 192.0.2.2 --input " + r.dir + "/keywrite.store": "not text",
	} {
		if result := r.run(args).Fails(2, cause); result.Stdout != "" {
			t.Errorf("%s printed %q", args, result.Stdout)
		}
	}
}
