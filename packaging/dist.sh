#!/bin/bash
# `make dist` runs this with VERSION, LDFLAGS and NFPM set. It writes a tarball
# and a .deb for each architecture, and their checksums, to DIST.
set -euo pipefail
export CGO_ENABLED=0
root=$PWD
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$DIST" "$stage"/{man,completions,systemd,docs}
dist=$(realpath "$DIST")
rm -f "$dist"/rocegen_* "$dist"/SHA256SUMS

go build -tags manpages -o "$stage/generator" ./cmd/rocegen
"$stage/generator" manpages "$stage/man"
gzip -9n "$stage"/man/*
for shell in bash zsh fish; do "$stage/generator" completion $shell >"$stage/completions/rocegen.$shell"; done
rm "$stage/generator"
cp packaging/*.service packaging/*.env "$stage/systemd/"
cp -r docs/. "$stage/docs/"
cp README.md CHANGELOG.md LICENSE "$stage/"

{
	echo "rocegen contains the following software, under these licences."
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/rocegen | sort -u |
		cat - <(echo "Go $(go env GOVERSION) $(go env GOROOT)") | while read -r module version dir; do
		printf '\n==== %s %s ====\n\n' "$module" "$version"
		# Debian's Go keeps its licence elsewhere; x/sys carries the same text.
		[ "$module" != Go ] || [ -e "$dir/LICENSE" ] || dir=$(go list -m -f '{{.Dir}}' golang.org/x/sys)
		find "$dir" -maxdepth 1 -type f -iregex '.*/\(licen[cs]e\|copying\|notice\|patents\)[^/]*' | sort | xargs -d '\n' cat | grep ''
	done
} >"$stage/NOTICES"

cd "$stage"
chmod -R u=rwX,go=rX .
for arch in ${ARCHES:-amd64 arm64}; do
	GOARCH=$arch go build -C "$root" -trimpath -ldflags "-s $LDFLAGS" -o "$stage/rocegen" ./cmd/rocegen
	name=rocegen_${VERSION}_linux_$arch
	tar --owner=0 --group=0 --sort=name --transform "s,^\\.,$name," -czf "$dist/$name.tar.gz" .
	ARCH=$arch "$NFPM" package --config "$root/packaging/nfpm.yaml" --packager deb --target "$dist/rocegen_${VERSION}_$arch.deb"
done
cd "$dist"
sha256sum rocegen_* >SHA256SUMS
