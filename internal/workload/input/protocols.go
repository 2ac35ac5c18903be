package input

import "strings"

// protocolNames has a word for each IP protocol from 0 on: IANA's keyword, and after each | what nfdump or
// Argus print in its place. Argus calls some flows of UDP by what they carry.
const protocolNames = `hopopt|ip icmp igmp ggp ipv4|ipip|ipnip st|st2 tcp cbt egp igp
bbn-rcc-mon|bbn|bbn-rcc nvp-ii|nvpii|nvp pup argus emcon|encom xnet chaos udp|rtp|rtcp|udt mux dcn-meas|dcn
hmp prm xns-idp|xns trunk-1|trnk1 trunk-2|trnk2 leaf-1|leaf1 leaf-2|leaf2 rdp irtp iso-tp4|iso-4
netblt|netbk mfe-nsp|mfesp merit-inp|meinp dccp|sep 3pc idpr xtp ddp idpr-cmtp tp++
il ipv6 sdrp ipv6-route|rte6 ipv6-frag|frag6 idrp rsvp gre dsr|mhrp bna
esp ah i-nlsp|inlsp swipe narp mobile|mobil tlsp skip ipv6-icmp|icmp6|icmpv6 ipv6-nonxt|nohe6|ipv6-no
ipv6-opts|opts6 host cftp net sat-expak|satnt kryptolan|klan rvd ippc fs sat-mon|satm
visa ipcv cpnx cphb wsn pvp br-sat-mon|bsatm sun-nd|sunnd wb-mon|wbmon wb-expak|wbexp
iso-ip|isoip vmtp secure-vmtp|svmtp vines iptm|ttp nsfnet-igp|nsigp dgp tcf eigrp ospfigp|ospf
sprite-rpc|s-rpc larp mtp ax.25 os micp scc-sp|sccsp|aes-sp3-d etherip|ethip encap pri-enc
gmtp ifmp pnni pim aris scps qnx a/n ipcomp|ipcmp snp
compaq-peer|cpqpp ipx-in-ip|ipxip|ipx-n-ip vrrp pgm 0hop|zero l2tp ddx iatp stp srp
uti smp sm ptp isis|isis4 fire crtp crudp sscopmce|sccopmce iplt
sps pipe sctp fc rsvp-e2e-ignore mobility-header|mhead udplite|udp-l mpls-in-ip|mpls manet hip
shim6 wesp rohc ethernet aggfrag nsh`

// protocols has the numbers by name. Argus takes 253, which is for experiments, for InfiniBand.
var protocols = func() map[string]uint8 {
	numbers := map[string]uint8{"ib": 253}
	for number, names := range strings.Fields(protocolNames) {
		for name := range strings.SplitSeq(names, "|") {
			numbers[name] = uint8(number)
		}
	}
	return numbers
}()

// noProtocols has what exports write in the protocol's column of a row that has no key.
var noProtocols = map[string]Reason{
	"man": StatusRow, "arp": NotIP, "rarp": NotIP, "2054": NotIP, "32821": NotIP, "llc": NotIP, "ipx/spx": NotIP,
	"unas": UnnamedProtocol, "any": UnnamedProtocol, "unknown_transport": UnnamedProtocol, "unknown": UnnamedProtocol,
}
