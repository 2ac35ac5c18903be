package result

import (
	"cmp"
	"regexp"
	"runtime/debug"
)

// The Makefile sets these with -ldflags, as a build may record nothing of git.
var version, commit string

// pseudoVersion matches the commit at the end of a module's untagged version.
var pseudoVersion = regexp.MustCompile(`\d{14}-([0-9a-f]{12})(\+dirty)?$`)

// Release returns this rocegen's version, and the commit if the build knows it.
func Release() (string, string) {
	info, ok := debug.ReadBuildInfo()
	if version != "" || !ok {
		return cmp.Or(version, "(devel)"), commit
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			return info.Main.Version, setting.Value
		}
	}
	if parts := pseudoVersion.FindStringSubmatch(info.Main.Version); parts != nil {
		return info.Main.Version, parts[1]
	}
	return info.Main.Version, ""
}
