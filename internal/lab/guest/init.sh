#!/bin/busybox sh
# The first process of a guest. It runs each line of the console, and answers with
# the line's output and then "@@" and its exit status.
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /tmp
for module in $(cat /modules/order); do insmod /modules/$module.ko; done
rm -r /modules
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
ip link set lo up
stty -echo -onlcr
echo; echo "@@0"
while read -r command; do
	(eval "$command") </dev/null 2>&1
	printf '\n@@%d\n' $?
done
