package doctor

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/xdp"
	"github.com/rocegen/rocegen/internal/node"
)

func capable(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

func grant() string {
	program, err := os.Executable()
	if err != nil {
		program = "$(command -v rocegen)"
	}
	return "sudo setcap cap_net_raw,cap_net_admin,cap_bpf,cap_ipc_lock+ep " + program
}

func privileges() Check {
	var missing []string
	if !capable(unix.CAP_NET_RAW) {
		missing = append(missing, "CAP_NET_RAW")
	}
	if !capable(unix.CAP_NET_ADMIN) {
		missing = append(missing, "CAP_NET_ADMIN")
	}
	if !capable(unix.CAP_BPF) && !capable(unix.CAP_SYS_ADMIN) {
		missing = append(missing, "CAP_BPF")
	}
	switch lacks := strings.Join(missing, ", "); {
	case missing == nil:
		return verdict(OK, "CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF are there")
	case capable(unix.CAP_NET_RAW):
		return verdict(Warn, "this process lacks %s, so only the slower packet backend works", lacks).fix("%s",
			grant())
	default:
		return verdict(Fail, "this process lacks %s; run as root, or grant them", lacks).fix("%s", grant())
	}
}

// lockedMemory judges the limit against the most that a run on any of the interfaces locks.
func (e *examination) lockedMemory(forecasts []*node.Forecast) Check {
	var need uint64
	for _, f := range forecasts {
		if mode, _ := e.expect(f); mode != datapath.ModePacket {
			need = max(need, uint64(f.Plan.LockedBytes(mode)))
		}
	}
	if capable(unix.CAP_IPC_LOCK) {
		return verdict(OK, "CAP_IPC_LOCK lifts the limit; a sender locks %d KiB", need>>10)
	}
	xdp.RaiseMemoryLimit() // of this process, as a run does
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil {
		return verdict(Skip, "the limit cannot be read: %v", err)
	}
	switch {
	case limit.Cur == unix.RLIM_INFINITY:
		return verdict(OK, "there is no limit; a sender locks %d KiB", need>>10)
	case limit.Cur < need:
		return verdict(Fail, "the limit is %d KiB, and a sender locks %d KiB",
			limit.Cur>>10, need>>10).fix("sudo prlimit --pid $$ --memlock=unlimited")
	default:
		return verdict(OK, "the limit of %d KiB holds the %d KiB that a sender locks", limit.Cur>>10, need>>10)
	}
}

// kernel makes a socket and loads the program, but binds and attaches neither.
func kernel(forecasts []*node.Forecast) Check {
	plan := new(xdp.Plan)
	if len(forecasts) > 0 {
		plan = forecasts[0].Plan
	}
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad pointer
	release := "Linux " + unix.ByteSliceToString(name.Release[:])
	fd, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
		err = plan.Verify()
		if err == nil {
			return verdict(OK, "%s has AF_XDP and accepts the XDP program", release)
		}
	}
	if errors.Is(err, unix.EPERM) || errors.Is(err, datapath.ErrPermission) {
		if privileges().Status == OK {
			return verdict(Warn, "%s refuses AF_XDP or BPF despite the capabilities, "+
				"as in a user namespace or under seccomp", release).fix("rocegen send --backend packet")
		}
		return verdict(Skip, "%s; trying AF_XDP and BPF takes the privileges above", release)
	}
	return verdict(Fail, "%s cannot run the xdp backend (%v), which takes Linux 5.15 with CONFIG_XDP_SOCKETS",
		release, err).fix("rocegen send --backend packet")
}
