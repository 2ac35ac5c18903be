#!/bin/bash
# tools.sh SOURCE.C... fills the folder "root" with what the tests run in a guest: a program
# for each source, perftest's bandwidth programs, rdma, ip (as real-ip) and ethtool, and their
# libraries. It takes them from Debian's packages, and installs nothing.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
mkdir -p unpacked root/{bin,lib,lib64,etc/libibverbs.d}

verbs_packages=$(apt-cache depends libibverbs-dev librdmacm-dev | awk '$1 == "Depends:" && $2 ~ /^lib(ibverbs|rdmacm)[0-9]/ { print $2 }' | sort -u)
# shellcheck disable=SC2086
apt-get -qq -o APT::Sandbox::User=root download $verbs_packages ibverbs-providers libibverbs-dev librdmacm-dev \
	libnl-3-200 libnl-route-3-200 libpci3 libibumad3 perftest
for deb in *.deb; do dpkg -x "$deb" unpacked; done

libs=$PWD/unpacked/usr/lib/x86_64-linux-gnu
export LD_LIBRARY_PATH=$libs:$PWD/unpacked/lib/x86_64-linux-gnu
for source; do
	gcc -O2 -Wall -Werror -o "root/bin/$(basename "$source" .c)" "$source" -Iunpacked/usr/include -L"$libs" \
		-Wl,-rpath-link,"$LD_LIBRARY_PATH" -lrdmacm -libverbs
done
cp unpacked/usr/bin/ib_{write,read,send,atomic}_bw "$(command -v rdma)" "$(command -v ethtool)" root/bin/
cp "$(command -v ip)" root/bin/real-ip
# No program names these two: they are opened at run time.
cp "$libs"/libibverbs/librxe-rdmav*.so "$(gcc -print-file-name=libgcc_s.so.1)" root/lib/
echo 'driver rxe' >root/etc/libibverbs.d/rxe.driver
ldd root/bin/* | awk '$2 == "=>" { print $3 }' | sort -u | xargs cp -L -t root/lib
cp -L /lib64/ld-linux-x86-64.so.2 root/lib64/
unset LD_LIBRARY_PATH

# "debian13 PROGRAM" runs that release's perftest, with its own libraries.
mkdir -p newer/{lists/partial,cache,unpacked} root/debian13
cd newer
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' | awk '/debian/ && !/security/ && !found++ { print $1 }')
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
apt=(apt-get -qq -o APT::Sandbox::User=root -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
	-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache" -o Dir::State::Status=/dev/null)
"${apt[@]}" update
"${apt[@]}" download perftest libibverbs1 ibverbs-providers librdmacm1t64 libibumad3 libnl-3-200 libnl-route-3-200 \
	libpci3 libudev1 libcap2 zlib1g libc6
for deb in *.deb; do dpkg -x "$deb" unpacked; done
libs=$PWD/unpacked/usr/lib/x86_64-linux-gnu
cp -L unpacked/usr/bin/ib_{write,read,send,atomic}_bw "$libs"/libibverbs/librxe-rdmav*.so "$libs"/ld-linux-x86-64.so.2 ../root/debian13/
"$libs"/ld-linux-x86-64.so.2 --library-path "$libs" --list unpacked/usr/bin/ib_write_bw | awk '$1 !~ /^\// && $2 == "=>" { print $3 }' |
	xargs cp -L -t ../root/debian13
printf '#!/bin/sh\nprogram=$1; shift\nexec /debian13/ld-linux-x86-64.so.2 --library-path /debian13:/lib "/debian13/$program" "$@"\n' >../root/bin/debian13
chmod +x ../root/bin/debian13
