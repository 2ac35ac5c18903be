# setup.sh FOLDER RDMA IPV4 IPV6 HUGEPAGES runs in the guest. It builds the host's view
# of files in /host, and starts Soft-RoCE.
set -e
folder=$1 rdma=$2
over9p() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=262144,$3" "$1" "$2"; }
mkdir /host
over9p root /host ro,cache=loose
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mkdir -p /dev/shm /dev/pts /dev/hugepages
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
mount --bind /dev /host/dev
mount -t tmpfs -o size=100% shm /host/dev/shm
mount -t devpts pts /host/dev/pts
# What programs write to these stays in the guest's memory.
for scratch in tmp var/tmp run; do
	[ -d /host/$scratch ] && [ ! -L /host/$scratch ] || continue
	mkdir -p /tmp/upper/$scratch /tmp/work/$scratch
	chmod 1777 /tmp/upper/$scratch
	mount -t overlay -o lowerdir=/host/$scratch,upperdir=/tmp/upper/$scratch,workdir=/tmp/work/$scratch overlay /host/$scratch
done
mkdir -p "/host$folder"
over9p folder "/host$folder" cache=mmap
if [ "$5" != 0 ]; then
	[ "$(cat /proc/sys/vm/nr_hugepages)" = "$5" ] || { echo "the kernel did not grant $5 huge pages"; exit 1; }
	mount -t hugetlbfs huge /host/dev/hugepages
fi

hostname lab
ip link set eth0 up
ip addr add "$3" dev eth0
[ ! -e /proc/sys/net/ipv6 ] || ip addr add "$4" dev eth0
chroot /host "$rdma" link add rxe0 type rxe netdev eth0
stty -F /dev/ttyS1 raw -echo clocal
