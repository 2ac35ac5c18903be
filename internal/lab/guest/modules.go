package guest

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rocegen/rocegen/internal/usage"
)

// module is a part of the kernel that a guest loads.
type module struct {
	name string
	// option is the one that builds a module which the guest cannot do without.
	option string
}

func (k *Kernel) wanted() []module {
	wanted := []module{
		{"virtio_pci", "CONFIG_VIRTIO_PCI"}, {"virtio_net", "CONFIG_VIRTIO_NET"},
		{name: "crc32_generic"}, // older versions of rdma_rxe ask for it at run time
		{"rdma_rxe", "CONFIG_RDMA_RXE"}, {"rdma_ucm", "CONFIG_INFINIBAND_USER_ACCESS"},
		{"9pnet_virtio", "CONFIG_NET_9P_VIRTIO"}, {"9p", "CONFIG_9P_FS"}, {"overlay", "CONFIG_OVERLAY_FS"},
		{name: "8021q"}, {name: "xsk_diag"},
	}
	if *k == ZeroCopy {
		wanted = append(wanted, module{name: "igb"}, module{name: "bonding"},
			module{name: "macvlan"}, module{name: "vrf"})
	}
	return wanted
}

// moduleTree is the modules of one kernel. The names have _ for -.
type moduleTree struct {
	files   map[string]string
	builtIn map[string]bool
	copied  map[string]bool
	order   []string
}

// copyModules copies the wanted modules, and those that they depend on, uncompressed
// to a directory. Its file "order" lists each after those that it depends on.
func copyModules(ctx context.Context, from, to string, wanted []module) error {
	tree, err := readModuleTree(from)
	if err != nil {
		return err
	}
	var missing []string
	for _, m := range wanted {
		if m.option != "" && tree.files[m.name] == "" && !tree.builtIn[m.name] {
			missing = append(missing, fmt.Sprintf("%s (%s)", m.name, m.option))
		}
		if err := tree.copy(ctx, m.name, to); err != nil {
			return err
		}
	}
	if missing != nil {
		return usage.Errorf("the kernel's modules in %s lack %s; drop --guest-kernel, so that a kernel is downloaded, "+
			"or install the package with its extra modules, or name their directory with --guest-modules",
			from, strings.Join(missing, ", "))
	}
	return os.WriteFile(filepath.Join(to, "order"), []byte(strings.Join(tree.order, "\n")), 0o644)
}

func moduleName(path string) (name string, isModule bool) {
	name, compression, isModule := strings.Cut(filepath.Base(path), ".ko")
	_, known := decompressors[compression]
	return strings.ReplaceAll(name, "-", "_"), isModule && known
}

// decompressors has the command that prints a module, by what follows .ko in its name.
var decompressors = map[string][]string{
	"": nil, ".xz": {"busybox", "xzcat"}, ".gz": {"busybox", "zcat"}, ".zst": {"zstd", "-dc"},
}

func readModuleTree(dir string) (*moduleTree, error) {
	t := &moduleTree{files: map[string]string{}, builtIn: map[string]bool{}, copied: map[string]bool{}}
	return t, filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name, isModule := moduleName(path); isModule {
			t.files[name] = path
		}
		if entry.Name() != "modules.builtin" {
			return nil
		}
		list, err := os.ReadFile(path)
		for line := range strings.FieldsSeq(string(list)) {
			name, _ := moduleName(line)
			t.builtIn[name] = true
		}
		return err
	})
}

func (t *moduleTree) copy(ctx context.Context, name, to string) error {
	path := t.files[name]
	if path == "" || t.copied[name] {
		return nil
	}
	t.copied[name] = true
	content, err := readModule(ctx, path)
	if err != nil {
		return err
	}
	depends, err := dependencies(content)
	if err != nil {
		return usage.Errorf("%s is no kernel module: %w", path, err)
	}
	for _, other := range depends {
		if err := t.copy(ctx, strings.ReplaceAll(other, "-", "_"), to); err != nil {
			return err
		}
	}
	t.order = append(t.order, name)
	return os.WriteFile(filepath.Join(to, name+".ko"), content, 0o644)
}

func readModule(ctx context.Context, path string) ([]byte, error) {
	command := decompressors[filepath.Ext(path)]
	switch {
	case command == nil:
		return os.ReadFile(path)
	case command[0] == "busybox":
		return Tool(ctx, "/", Busybox.Path(), command[1], path)
	}
	return Tool(ctx, "/", command[0], command[1], path)
}

func dependencies(module []byte) ([]string, error) {
	object, err := elf.NewFile(bytes.NewReader(module))
	if err != nil {
		return nil, err
	}
	section := object.Section(".modinfo")
	if section == nil {
		return nil, fs.ErrInvalid
	}
	info, err := section.Data()
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, found := strings.CutPrefix(field, "depends="); found {
			return strings.Split(list, ","), err
		}
	}
	return nil, err
}
