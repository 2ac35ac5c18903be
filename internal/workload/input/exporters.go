package input

import (
	"slices"
	"strings"
	"time"
)

// exporter is a tool that writes flows, and how it spells them.
type exporter struct {
	name string
	// columns has the names of a flow's five parts, of its bytes and of its start. Where | separates
	// several, the first that a file has is taken. Of a flow with two directions, the bytes are the source's.
	columns string
	// unit is that of a time that is a number, unless it is seconds, and dates has further layouts of a time.
	unit  time.Duration
	dates []string
	// protocols has the names that mean something else to other tools.
	protocols map[string]uint8
	// namesPorts says that a port may be the name of a service, or empty where the tool saw none.
	namesPorts bool
	// omitsUnset says that its JSON leaves out a member that has no value.
	omitsUnset bool
	// doubles says that it prints counts as Java does, where 1.2E7 has lost no digit.
	doubles bool
}

var (
	noExporter = &exporter{}
	ianaIPIP   = map[string]uint8{"ipip": 94}
)

var exporters = []*exporter{
	{name: "nfdump", columns: "sa,da,sp,dp,pr,ibyt|byt,ts"},
	{name: "nfdump", columns: "srcaddr,dstaddr,srcport,dstport,proto,bytes|inbytes,firstseen"}, // from 1.7.5
	{name: "Zeek", columns: "id.orig_h,id.resp_h,id.orig_p,id.resp_p,ip_proto|proto,orig_ip_bytes,ts",
		omitsUnset: true},
	{name: "Argus", columns: "srcaddr,dstaddr,sport,dport,proto,srcbytes|totbytes,starttime",
		protocols: ianaIPIP, namesPorts: true},
	{name: "SiLK", columns: "sip,dip,sport,dport,pro|protocol,bytes,stime"},
	{name: "goflow2", columns: "src_addr,dst_addr,src_port,dst_port,proto,bytes,time_flow_start_ns",
		unit: time.Nanosecond, protocols: ianaIPIP},
	{name: "goflow2", columns: "srcaddr,dstaddr,srcport,dstport,proto,bytes,timeflowstart"}, // version 1
	{name: "AWS VPC", columns: "srcaddr,dstaddr,srcport,dstport,protocol,bytes,start"},
	{name: "CICFlowMeter", columns: "src ip|source ip|src_ip,dst ip|destination ip|dst_ip," +
		"src port|source port|src_port,dst port|destination port|dst_port,protocol," +
		"total length of fwd packet|total length of fwd packets|totlen fwd pkts|totlen_fwd_pkts,timestamp",
		dates: []string{"2/1/2006T3:04:05 PM", "2/1/2006T15:04:05", "2/1/2006T15:04"}, doubles: true},
}

// recognise returns the exporter that has a flow's five parts among the names, and its columns. Of several,
// it is the one with the most columns there.
func recognise(names []string) (best *exporter, columns Columns) {
	best = noExporter
	most := 0
	for _, e := range exporters {
		chosen := strings.Split(e.columns, ",")
		found := 0
		for i, choices := range chosen {
			all := strings.Split(choices, "|")
			at := slices.IndexFunc(all, func(name string) bool { return slices.Contains(names, name) })
			chosen[i] = all[max(0, at)]
			if at >= 0 {
				found++
			} else if i < FlowColumns {
				break
			}
		}
		if found >= FlowColumns && found > most {
			best, most = e, found
			columns = Columns{Key: chosen[:FlowColumns], Value: chosen[FlowColumns], Time: chosen[FlowColumns+1]}
		}
	}
	return best, columns
}
