package sniff

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rocegen/rocegen/internal/capture"
	"github.com/rocegen/rocegen/internal/usage"
)

// rdmaName matches what drivers and udev call RDMA devices, with or without a port.
var rdmaName = regexp.MustCompile(`^(mlx\d_|rxe|roce|ibp|irdma|bnxt_re|qedr|hns_|erdma|ionic_)\w*(:\d+)?$`)

func namesRDMA(name string) bool { return rdmaName.MatchString(name) || hasRDMA(name) }

func hasRDMA(name string) bool {
	device, _, _ := strings.Cut(name, ":")
	return slices.ContainsFunc(hostRDMAPorts(), func(p Device) bool { return p.RDMADevice == device })
}

// readRDMA runs tcpdump, whose libpcap can put a sniffer flow on an RDMA device.
func (o *Options) readRDMA(ctx context.Context, visit func(*capture.Frame) error) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var complaint strings.Builder
	cmd := exec.CommandContext(running, "tcpdump", "-i", o.Device, "-s", "0", "-U", "-w", "-")
	cmd.Stderr = &complaint
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return o.explainRDMA(fmt.Sprintf("capturing on an RDMA device takes tcpdump, which did not start (%v)", err),
			"install tcpdump")
	}
	if hasRDMA(o.Device) {
		o.Ready()
	}
	err = o.readStream(ctx, out, visit)
	if err != nil && !errors.Is(err, usage.Err) {
		stop()
		_ = cmd.Wait() // we ended it
		return err
	}
	defer time.AfterFunc(time.Second, stop).Stop() // its output has ended, or is no capture
	if failure := cmd.Wait(); failure == nil || ctx.Err() != nil {
		return err
	}
	return o.explainRDMA(fmt.Sprintf("tcpdump failed with %+q", strings.Join(strings.Fields(complaint.String()), " ")),
		"run as root, and check that `tcpdump -D` lists the device: "+
			"that takes libpcap 1.9 or later built with libibverbs, and a NIC with a sniffer, such as a ConnectX")
}

func (o *Options) explainRDMA(what, advice string) error {
	if !hasRDMA(o.Device) {
		return usage.Errorf("this host has no interface or RDMA device %q (`rocegen devices` lists them), and %s",
			o.Device, what)
	}
	return fmt.Errorf("cannot capture on %s: %s; %s", o.Device, what, advice)
}
