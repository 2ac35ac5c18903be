. "$(dirname "$0")/lab.sh"
wire $A a0 $S ra; wire $B b0 $S rb
a ip addr add 192.0.2.1/24 dev a0; r ip addr add 192.0.2.254/24 dev ra; b ip addr add 198.51.100.2/24 dev b0; r ip addr add 198.51.100.254/24 dev rb
a ip route add default via 192.0.2.254; b ip route add default via 198.51.100.254; r sysctl -qw net.ipv4.conf.all.arp_notify=1
collect -i b0; reach 198.51.100.2
(sleep 1; r ip link set rb address 02:00:00:00:00:77; sleep .3; reach 198.51.100.2) & run send 198.51.100.2 --count 3000 --rate 1k --timeout 3s; wait $!
