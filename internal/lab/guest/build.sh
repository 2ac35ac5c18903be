#!/bin/bash
# build.sh KIND OUT COLLECTOR.C makes OUT/vmlinuz and OUT/initramfs.cpio from
# Debian's packages, and installs nothing. KIND "stable" takes this release's
# kernel; "zerocopy" takes one whose virtio-net and igb drivers have zero-copy AF_XDP.
set -euo pipefail
kind=$1 out=$2 source=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"
mkdir debs unpacked root

kernel_apt=()
if [ "$kind" = zerocopy ]; then
	# Another suite is read through a state folder of our own.
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' | awk '/debian/ && !/security/ && !found++ { print $1 }')
	keyring=/usr/share/keyrings/debian-archive-keyring.gpg
	echo "deb [signed-by=$keyring] $mirror trixie-backports main" >sources.list
	mkdir -p lists/partial cache
	kernel_apt=(-o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$work/lists"
		-o "Dir::Cache=$work/cache" -o Dir::State::Status=/dev/null)
	apt-get "${kernel_apt[@]}" -qq update
fi
kernel_packages=$(apt-cache "${kernel_apt[@]}" depends --recurse --important linux-image-amd64 | grep -E '^linux-(image|binary|modules)-[0-9]')
verbs_packages=$(apt-cache depends libibverbs-dev librdmacm-dev | awk '$1 == "Depends:" && $2 ~ /^lib(ibverbs|rdmacm)[0-9]/ { print $2 }' | sort -u)
(
	cd debs
	# shellcheck disable=SC2086
	apt-get "${kernel_apt[@]}" -qq -o APT::Sandbox::User=root download $kernel_packages
	# shellcheck disable=SC2086
	apt-get -qq -o APT::Sandbox::User=root download $verbs_packages ibverbs-providers libibverbs-dev librdmacm-dev \
		libnl-3-200 libnl-route-3-200 libpci3 libibumad3 perftest busybox-static
)
for deb in debs/*.deb; do dpkg -x "$deb" unpacked; done

mkdir -p root/{bin,lib,lib64,modules,proc,sys,dev,tmp,etc/libibverbs.d}
libs=$work/unpacked/usr/lib/x86_64-linux-gnu
export LD_LIBRARY_PATH=$libs:$work/unpacked/lib/x86_64-linux-gnu
gcc -O2 -Wall -Werror -o root/bin/collector "$source" -Iunpacked/usr/include -L"$libs" -Wl,-rpath-link,"$LD_LIBRARY_PATH" -lrdmacm -libverbs
cp "$(find unpacked -name busybox -type f -path '*bin*')" unpacked/usr/bin/ib_write_bw "$(PATH=$PATH:/usr/sbin:/sbin command -v rdma)" root/bin/
cp "$(PATH=$PATH:/usr/sbin:/sbin command -v ip)" root/bin/real-ip
cp "$(PATH=$PATH:/usr/sbin:/sbin command -v ethtool)" root/bin/
# No program names these two: they are opened at run time.
cp "$libs"/libibverbs/librxe-rdmav*.so "$(gcc -print-file-name=libgcc_s.so.1)" root/lib/
echo 'driver rxe' >root/etc/libibverbs.d/rxe.driver
ldd root/bin/{collector,ib_write_bw,rdma,real-ip,ethtool} | awk '$2 == "=>" { print $3 }' | sort -u | xargs cp -L -t root/lib
cp -L /lib64/ld-linux-x86-64.so.2 root/lib64/
unset LD_LIBRARY_PATH

# Each module goes into the list after those that it depends on. One that is not
# found is built into the kernel.
add_module() {
	local name=${1//-/_} file dependency
	file=$(find unpacked -regex ".*/${name//_/[-_]}\.ko\(\.xz\)?" -print -quit)
	[ -n "$file" ] && [ ! -e "root/modules/$name.ko" ] || return 0
	xz -dcf "$file" >"root/modules/$name.ko"
	for dependency in $(tr '\0' '\n' <"root/modules/$name.ko" | sed -n 's/^depends=//p' | tr , ' '); do add_module "$dependency"; done
	echo "$name" >>root/modules/order
}
for module in virtio_pci virtio_net crc32_generic rdma_rxe rdma_ucm 8021q xsk_diag; do add_module $module; done
if [ "$kind" = zerocopy ]; then
	for module in igb bonding macvlan vrf; do add_module $module; done
fi

cat >root/init <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /tmp
for module in $(cat /modules/order); do insmod /modules/$module.ko; done
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
real-ip link set lo up
stty -echo -onlcr
echo; echo "@@0"
while read -r command; do
	(eval "$command") </dev/null 2>&1
	printf '\n@@%d\n' $?
done
INIT
chmod +x root/init
(cd root && find . | bin/busybox cpio -o -H newc >../initramfs.cpio 2>/dev/null)
cp "$(find unpacked -name 'vmlinuz*' -type f -print -quit)" "$out/vmlinuz"
mv initramfs.cpio "$out/"
