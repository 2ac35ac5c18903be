#!/bin/bash
# igb.sh OUT unpacks a QEMU that can emulate an igb NIC into OUT, with the libraries
# that the host lacks, and installs nothing. OUT/qemu starts it.
set -euo pipefail
out=$1
work=$PWD

# The backports are read through a state folder of our own.
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' | awk '/debian/ && !/security/ && !found++ { print $1 }')
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
for suite in bookworm bookworm-backports; do echo "deb [signed-by=$keyring] $mirror $suite main"; done >sources.list
mkdir -p lists/partial cache/archives/partial
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$work/lists"
	-o "Dir::Cache=$work/cache" -o APT::Sandbox::User=root -o Debug::NoLocking=1)
"${apt[@]}" update
"${apt[@]}" -y -t bookworm-backports --download-only --no-install-recommends --reinstall install \
	qemu-system-x86 qemu-system-common qemu-system-data seabios
for deb in cache/archives/*.deb; do dpkg -x "$deb" "$out"; done

cat >qemu <<'START'
#!/bin/sh
here=$(dirname "$0")
export LD_LIBRARY_PATH="$here/usr/lib/x86_64-linux-gnu:$here/lib/x86_64-linux-gnu"
export QEMU_MODULE_DIR="$here/usr/lib/x86_64-linux-gnu/qemu"
exec "$here/usr/bin/qemu-system-x86_64" -L "$here/usr/share/qemu" -L "$here/usr/share/seabios" "$@"
START
install qemu "$out/qemu"
