package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

var errNotDebian = errors.New("this system's package manager offers neither Debian's kernel nor Ubuntu's; " +
	"name a kernel that has the module rdma_rxe with --guest-kernel, or run the lab in a Debian container")

// apt runs Debian's package tools in a directory, and installs nothing.
type apt struct {
	dir      string
	options  []string
	progress func(text string)
}

// unpackDebian unpacks the kernel of one of Debian's suites, or with "" of the host's
// own, below a directory. It returns the kernel's file and a directory above its modules.
func unpackDebian(ctx context.Context, dir, suite string, progress func(string)) (file, modules string, err error) {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return "", "", errNotDebian
	}
	a := apt{dir: dir, options: []string{"-o", "APT::Sandbox::User=root"}, progress: progress}
	if err := a.fetch(ctx, suite); err != nil {
		return "", "", err
	}
	progress("unpacking the kernel")
	unpacked := os.DirFS(dir)
	for _, deb := range glob(unpacked, "*.deb") {
		if _, err := Tool(ctx, dir, "dpkg-deb", "-x", deb, "kernel"); err != nil {
			return "", "", err
		}
	}
	files := slices.Concat(glob(unpacked, "kernel/boot/vmlinuz*"), glob(unpacked, "kernel/usr/lib/modules/*/vmlinuz*"))
	if files == nil {
		return "", "", errors.New("the packages of Debian's kernel hold no vmlinuz; name a kernel with --guest-kernel")
	}
	return filepath.Join(dir, files[0]), filepath.Join(dir, "kernel"), nil
}

func (a *apt) fetch(ctx context.Context, suite string) error {
	if suite == "" {
		if err := a.download(ctx); err == nil || errors.Is(err, syscall.ENOSPC) {
			return err
		}
	}
	if err := a.useOwnLists(ctx, suite); err != nil { // the host's may be missing or out of date
		return err
	}
	return a.download(ctx)
}

func (a *apt) run(ctx context.Context, program string, args ...string) (string, error) {
	out, err := Tool(ctx, a.dir, program, slices.Concat(a.options, args)...)
	return string(out), err
}

var kernelPackage = regexp.MustCompile(`(?m)^linux-(image|binary|modules|modules-extra)-[0-9].*`)

// kernelPackages returns those of Debian's kernel, or else of Ubuntu's generic one. The kernel
// that a cloud machine runs often lacks rdma_rxe.
func (a *apt) kernelPackages(ctx context.Context) ([]string, error) {
	for _, name := range []string{"linux-image-amd64", "linux-image-generic"} {
		depends, err := a.run(ctx, "apt-cache", "depends", "--recurse", "--important", name)
		if packages := kernelPackage.FindAllString(depends, -1); packages != nil {
			return packages, nil
		}
		if err != nil && !strings.Contains(err.Error(), "No packages found") {
			return nil, err
		}
	}
	return nil, errNotDebian
}

func (a *apt) download(ctx context.Context) error {
	packages, err := a.kernelPackages(ctx)
	if err != nil {
		return err
	}
	a.progress("downloading " + strings.Join(packages, " and ") + ", without installing it")
	_, err = a.run(ctx, "apt-get", append([]string{"-qq", "download"}, packages...)...)
	return err
}

// useOwnLists fetches the lists of packages into the directory, which needs no root.
func (a *apt) useOwnLists(ctx context.Context, suite string) error {
	if suite != "" {
		if err := a.useSuite(ctx, suite); err != nil {
			return err
		}
	}
	lists := filepath.Join(a.dir, "lists")
	cache := filepath.Join(a.dir, "cache")
	if err := cmp.Or(ctx.Err(), os.MkdirAll(lists+"/partial", 0o755), os.Mkdir(cache, 0o755)); err != nil {
		return err
	}
	a.options = append(a.options,
		"-o", "Dir::State::Lists="+lists, "-o", "Dir::Cache="+cache, "-o", "Dir::State::Status=/dev/null")
	a.progress("fetching the lists of packages")
	_, err := a.run(ctx, "apt-get", "-qq", "-o", "APT::Update::Error-Mode=any", "update")
	return err
}

// useSuite makes one suite of the host's Debian mirror the only source.
func (a *apt) useSuite(ctx context.Context, suite string) error {
	targets, err := a.run(ctx, "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)")
	if err != nil {
		return err
	}
	for target := range strings.Lines(targets) {
		if strings.Contains(target, "debian") && !strings.Contains(target, "security") {
			sources := filepath.Join(a.dir, "sources.list")
			a.options = append(a.options, "-o", "Dir::Etc::SourceList="+sources, "-o", "Dir::Etc::SourceParts=-")
			return os.WriteFile(sources, fmt.Appendf(nil,
				"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n",
				strings.Fields(target)[0], suite), 0o644)
		}
	}
	return errNotDebian
}
