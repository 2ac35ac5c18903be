package manual

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

// asNobody returns a command that runs as an ordinary user with just these capabilities.
func asNobody(program, args string, capabilities ...uintptr) *exec.Cmd {
	const nobody = 65534
	cmd := exec.Command(program, strings.Fields(args)...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Credential:  &syscall.Credential{Uid: nobody, Gid: nobody},
		AmbientCaps: capabilities,
	}
	return cmd
}

// openDir returns a directory that every user can read.
func openDir(t *testing.T) string {
	labtest.NeedRoot(t)
	dir := t.TempDir()
	labtest.Shell(t, nil, fmt.Sprintf("chmod 755 %s %[1]s/..", dir))
	return dir
}

func expectDemo(t *testing.T, cmd *exec.Cmd, backend string) *labtest.Result {
	t.Helper()
	r := labtest.Launch(t, nil, cmd).Wait()
	if s := r.Delivered(20_000); s.Backend != backend || s.Verified == nil || !*s.Verified {
		t.Errorf("%v: %+v", cmd.Args, s)
	}
	return r
}

func demo(program string) *exec.Cmd { return exec.Command(program, "demo", "--json", "-n", "10k") }

func TestDemoWithoutRoot(t *testing.T) {
	labtest.NeedRoot(t)
	if asNobody("unshare", "-Ur true").Run() != nil {
		labtest.Launch(t, nil, asNobody(labtest.Binary(t), "demo")).Wait().Fails(1, "sudo rocegen demo")
		labtest.Lacking(t, "user namespaces, which a chroot does not have")
	}
	expectDemo(t, asNobody(labtest.Binary(t), "demo --json -n 10k"), "packet").OK("Root would add AF_XDP")

	// The limit holds for one user namespace and those below it, so the host keeps its own.
	off := `echo 0 >/proc/sys/user/max_user_namespaces; exec setpriv --bounding-set=-all --inh-caps=-all "$0" demo`
	forbidden := exec.Command("unshare", "-Ur", "sh", "-ec", off, labtest.Binary(t))
	labtest.Launch(t, nil, forbidden).Wait().Fails(1, "sudo rocegen demo", "user.max_user_namespaces")
}

func TestTheLeastCapabilities(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	least := []uintptr{unix.CAP_NET_RAW, unix.CAP_NET_ADMIN, unix.CAP_BPF, unix.CAP_IPC_LOCK}
	collect := asNobody(labtest.Binary(t), "collect -i eth1 --slots 1Ki --backend xdp", least...)
	labtest.Launch(t, pair.Collector, collect).Ready()
	send := func(backend string, capabilities ...uintptr) *labtest.Result {
		args := "--memlock=65536 " + labtest.Binary(t) + " send 192.0.2.2 --json -n 10 --backend " + backend
		return labtest.Launch(t, pair.Sender, asNobody("prlimit", args, capabilities...)).Wait()
	}
	send("packet", unix.CAP_NET_RAW).Delivered(20)
	send("xdp", least...).Delivered(20)
	for i := range least {
		send("xdp", append(least[:i:i], least[i+1:]...)...).Fails(1, "missing privileges")
	}
}

// build runs a script that compiles programs. How long that takes depends on the machine's load and on
// Go's caches, so only the time limit of `go test` bounds it, and not labtest's limit on a process.
func build(t *testing.T, script string) string {
	t.Helper()
	var messages strings.Builder
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Stderr = &messages
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s\n%v\n%s", script, err, &messages)
	}
	return string(out)
}

func TestPackages(t *testing.T) {
	dir := openDir(t)
	labtest.NeedProgram(t, "dpkg-deb")
	build(t, fmt.Sprintf("ARCHES=%s make -s -C %s dist DIST=%s VERSION=1.2.3", runtime.GOARCH, labtest.Root(), dir))
	out := labtest.Shell(t, nil, fmt.Sprintf(`cd %[1]s
		sha256sum -c SHA256SUMS >&2
		dpkg-deb -x rocegen_1.2.3_%[2]s.deb deb
		tar -xzf rocegen_1.2.3_linux_%[2]s.tar.gz
		deb/usr/bin/rocegen version
		dpkg-deb --ctrl-tarfile *.deb | tar -t
		find deb -type f
		grep ==== deb/usr/share/doc/rocegen/NOTICES`, dir, runtime.GOARCH))
	for _, want := range []string{
		"rocegen 1.2.3, commit ", "man1/rocegen-send.1.gz", "completions/rocegen\n", "_rocegen", "rocegen.fish",
		"system/rocegen-collect.service", "system/rocegen-translate.service", "github.com/cilium/ebpf",
	} {
		if !strings.Contains(out, want) || strings.Contains(out, "postinst") {
			t.Errorf("the package lacks %q, or runs a script:\n%s", want, out)
		}
	}
	for _, path := range []string{"deb/usr/bin/rocegen", "rocegen_1.2.3_linux_" + runtime.GOARCH + "/rocegen"} {
		binary, err := elf.Open(filepath.Join(dir, path))
		labtest.Check(t, err)
		if binary.Section(".interp") != nil {
			t.Errorf("%s is not static", path)
		}
		labtest.Check(t, binary.Close())
		expectDemo(t, demo(filepath.Join(dir, path)), "xdp")
	}
}

// The working tree goes into a repository of its own, which stands in for the module's URL.
func TestGoInstallAndImportThroughGit(t *testing.T) {
	dir := openDir(t)
	labtest.NeedProgram(t, "git")
	program := labtest.Blocks(pages(t)[filepath.Join(labtest.Root(), "docs", "library.md")], "go")[0]
	labtest.Check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(program), 0o644))
	out := build(t, fmt.Sprintf(`cd %[2]s; mkdir repo
		(cd %[1]s; tar -c --exclude=.git --exclude=./bin --exclude=./dist .) | tar -x --no-same-owner -C repo
		git -C repo init -q -b main; git -C repo add -A
		git -C repo -c user.name=test -c user.email=test@example.invalid commit -qm test
		export GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY) GOMODCACHE=$PWD/modules
		export GOFLAGS=-modcacherw\ -trimpath GOSUMDB=off GOBIN=$PWD CGO_ENABLED=0
		export GOPRIVATE=github.com/rocegen GIT_CONFIG_COUNT=1
		export GIT_CONFIG_KEY_0=url.file://$PWD/repo.insteadOf GIT_CONFIG_VALUE_0=https://github.com/rocegen/rocegen
		go install github.com/rocegen/rocegen/cmd/rocegen@main
		mkdir user; mv main.go user; cd user; go mod init user
		go get github.com/rocegen/rocegen@main; go build -o ../program
		../rocegen version | grep -c "commit $(git -C ../repo rev-parse --short=12 HEAD)"`, labtest.Root(), dir))
	if out != "1\n" {
		t.Errorf("version: %s", out)
	}
	expectDemo(t, demo(filepath.Join(dir, "rocegen")), "xdp")

	user := asNobody(filepath.Join(dir, "program"), "")
	answers := strings.Split(labtest.Launch(t, nil, user).Wait().OK().Stdout, "\n")
	for key := range 1000 {
		if want := fmt.Sprintf("[0 0 %d %d] true", key>>8, key&0xff); answers[key] != want {
			t.Fatalf("key %d: %s", key, answers[key])
		}
	}
}
