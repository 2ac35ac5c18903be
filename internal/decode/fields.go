package decode

import (
	"bytes"
	"net"
	"net/netip"
	"strings"

	"github.com/rocegen/rocegen/internal/cm"
	"github.com/rocegen/rocegen/internal/fields"
	"github.com/rocegen/rocegen/roce"
)

// headers lists the extension headers in the order of the wire.
var headers = [...]struct {
	trait roce.Traits
	name  string
	write func(w *fields.Writer, p *roce.Packet)
}{
	{roce.HasRDETH, "rdeth", func(w *fields.Writer, p *roce.Packet) { w.Hex("ee_context", uint64(p.EEContext)) }},
	{roce.HasDETH, "deth", func(w *fields.Writer, p *roce.Packet) {
		w.Hex("qkey", uint64(p.DETH.QKey))
		w.Hex("src_qp", uint64(p.DETH.SrcQP))
	}},
	{roce.HasRETH, "reth", func(w *fields.Writer, p *roce.Packet) {
		w.Hex("addr", p.RETH.Addr)
		w.Hex("rkey", uint64(p.RETH.RKey))
		w.Uint("len", uint64(p.RETH.Length))
	}},
	{roce.HasAtomicETH, "atomic_eth", func(w *fields.Writer, p *roce.Packet) {
		w.Hex("addr", p.Atomic.Addr)
		w.Hex("rkey", uint64(p.Atomic.RKey))
		w.Uint("swap_add", p.Atomic.SwapAdd)
		w.Uint("compare", p.Atomic.Compare)
	}},
	{roce.HasAETH, "aeth", func(w *fields.Writer, p *roce.Packet) {
		w.Hex("syndrome", uint64(p.AETH.Syndrome))
		w.Text("meaning", p.AETH.Syndrome.String())
		w.Uint("msn", uint64(p.AETH.MSN))
	}},
	{roce.HasAtomicAckETH, "atomic_ack_eth", func(w *fields.Writer, p *roce.Packet) { w.Uint("original", p.Original) }},
	{roce.HasImmediate, "immdt", func(w *fields.Writer, p *roce.Packet) { w.Hex("immediate", uint64(p.Immediate)) }},
	{roce.HasIETH, "ieth", func(w *fields.Writer, p *roce.Packet) { w.Hex("invalidate_rkey", uint64(p.Invalidate)) }},
}

// Fields appends the transport's fields, and of the lower layers the addresses.
func (f *Frame) Fields(w *fields.Writer) {
	if f.Kind == Pause {
		w.Group("pause")
		f.pauseFields(w)
		w.End()
		return
	}
	if w.JSON {
		hostField(w, "src", f.From())
		hostField(w, "dst", f.To())
		f.tunnelField(w)
		if f.Fault != "" {
			w.Text("malformed", f.Fault)
		}
	} else if f.Kind == RoCE {
		w.Group("bth") // in JSON its fields are the frame's own
	}
	if f.Kind == Report {
		w.Group("report")
		f.reportFields(w)
		w.End()
		return
	}
	if f.Kind == Undelivered {
		w.Group("undelivered")
		f.icmpFields(w)
		w.End()
		return
	}
	if f.HasBTH {
		w.Hex("opcode", uint64(f.Opcode))
		w.Text("name", OpcodeName(f.Opcode))
		w.Hex("qp", uint64(f.DestQP))
		w.Uint("psn", uint64(f.PSN))
		w.Bool("ack_req", f.AckReq)
	}
	w.Text("icrc", string(f.Check))
	if !f.HasHeaders {
		return
	}
	w.Uint("payload_len", uint64(f.PayloadLen()))
	if row := &layouts[f.Opcode]; row.field != "" {
		w.Group(row.group)
		w.Hex(row.field, f.extraWord())
		w.End()
	}
	for i := range headers {
		if h := &headers[i]; f.Like.Is(h.trait) {
			w.Group(h.name)
			h.write(w, &f.Packet)
			w.End()
		}
	}
	if f.HasCM {
		w.Group("cm")
		cmFields(w, &f.CM)
		w.End()
	}
}

func hostField(w *fields.Writer, name string, h Host) {
	if h.IP.IsValid() {
		w.Addr(name, h.IP)
	} else {
		w.Text(name, h.String())
	}
}

func (f *Frame) tunnelField(w *fields.Writer) {
	if tunnels := f.Captured.Tunnels; len(tunnels) > 0 {
		w.Text("tunnel", strings.Join(tunnels, ","))
	}
}

// Details appends the fields that Fields leaves out.
func (f *Frame) Details(w *fields.Writer) {
	c := f.Captured
	w.Group("link")
	w.Uint("len", uint64(c.Length))
	w.Uint("captured", uint64(len(c.Data)))
	if c.SrcMAC != nil {
		w.Text("src_mac", net.HardwareAddr(c.SrcMAC).String())
	}
	if c.DstMAC != nil {
		w.Text("dst_mac", net.HardwareAddr(c.DstMAC).String())
	}
	if n := len(c.VLANs); n > 0 {
		w.Uint("vlan", uint64(c.VLANs[n-1]&0xfff))
		w.Uint("pcp", uint64(c.VLANs[n-1]>>13))
		if n > 1 {
			w.Uint("outer_vlan", uint64(c.VLANs[0]&0xfff))
		}
	}
	w.End()
	if f.Kind != RoCE {
		return
	}
	if f.Src.IsValid() {
		f.networkFields(w)
	}
	if f.HasBTH {
		f.transportFields(w)
	}
}

func (f *Frame) networkFields(w *fields.Writer) {
	w.Group("network")
	w.Uint("dscp", uint64(f.TrafficClass>>2))
	w.Uint("ecn", uint64(f.TrafficClass&3))
	w.Uint("hop_limit", uint64(f.HopLimit))
	if f.Src.Is4() {
		w.Uint("ip_id", uint64(f.IPID))
	} else {
		w.Hex("flow_label", uint64(f.FlowLabel))
	}
	w.Bool("rocev1", f.V1 && !f.Captured.InfiniBand)
	if !f.V1 {
		w.Uint("src_port", uint64(f.SrcPort))
	}
	w.End()
}

func (f *Frame) transportFields(w *fields.Writer) {
	w.Group("transport")
	w.Bool("solicited", f.Solicited)
	w.Bool("mig_req", f.MigReq)
	w.Uint("pad", uint64(f.Transport[1]>>4&3))
	w.Hex("pkey", uint64(f.PKey))
	w.Bool("fecn", f.FECN)
	w.Bool("becn", f.BECN)
	if f.Covered != nil {
		w.Hex("icrc_carried", uint64(f.ICRC))
		w.Hex("icrc_computed", uint64(roce.ICRC(f.Covered, f.V1)))
	}
	w.End()
}

func service(w *fields.Writer, id cm.ServiceID) {
	if port, ok := id.Port(); ok {
		w.Uint("port", uint64(port))
	} else {
		w.Hex("service_id", uint64(id))
	}
}

func queuePair(w *fields.Writer, qpn roce.QPN, psn roce.PSN) {
	w.Hex("qpn", uint64(qpn))
	w.Uint("start_psn", uint64(psn))
}

func identities(w *fields.Writer, m *cm.Message) {
	w.Hex("local_id", uint64(m.LocalID))
	if m.Type != cm.REQ {
		w.Hex("remote_id", uint64(m.RemoteID))
	}
}

func private(w *fields.Writer, data []byte) {
	data = bytes.TrimRight(data, "\x00")
	if len(data) > 0 {
		w.Bytes("private_data", data)
	}
}

func cmFields(w *fields.Writer, m *cm.Message) {
	w.Text("type", m.Type.String())
	w.Hex("transaction", m.Transaction)
	identities(w, m)
	switch m.Type {
	case cm.REQ:
		requestFields(w, &m.Request)
	case cm.REP:
		r := &m.Reply
		queuePair(w, r.QPN, r.PSN)
		w.Hex("guid", r.GUID)
		w.Uint("responder_resources", uint64(r.ResponderResources))
		w.Uint("initiator_depth", uint64(r.InitiatorDepth))
		w.Uint("target_ack_delay", uint64(r.TargetAckDelay))
		w.Uint("rnr_retry_count", uint64(r.RNRRetryCount))
		w.Bool("flow_control", r.FlowControl)
		private(w, r.Private[:])
	case cm.REJ:
		w.Uint("reason", uint64(m.Rejection.Reason))
		w.Text("meaning", m.Rejection.Reason.String())
		private(w, m.Rejection.Private[:])
	case cm.MRA:
		w.Uint("service_timeout", uint64(m.ServiceTimeout))
	case cm.DREQ:
		w.Hex("remote_qpn", uint64(m.RemoteQPN))
	}
}

func requestFields(w *fields.Writer, r *cm.Request) {
	service(w, r.Service)
	queuePair(w, r.QPN, r.PSN)
	w.Hex("guid", r.GUID)
	w.Hex("pkey", uint64(r.PKey))
	w.Addr("local_gid", netip.AddrFrom16(r.LocalGID.As16()))
	w.Addr("remote_gid", netip.AddrFrom16(r.RemoteGID.As16()))
	if r.Src.IsValid() {
		w.Addr("src_ip", r.Src.Addr())
		w.Uint("src_port", uint64(r.Src.Port()))
		w.Addr("dst_ip", r.Dst)
	}
	w.Uint("path_mtu", uint64(r.MTU))
	w.Hex("flow_label", uint64(r.FlowLabel))
	for _, small := range [...]struct {
		name  string
		value uint8
	}{
		{"transport", r.Transport}, {"traffic_class", r.TrafficClass}, {"hop_limit", r.HopLimit},
		{"responder_resources", r.ResponderResources}, {"initiator_depth", r.InitiatorDepth},
		{"remote_cm_timeout", uint8(r.RemoteTimeout)}, {"local_cm_timeout", uint8(r.LocalTimeout)},
		{"max_cm_retries", r.MaxCMRetries},
		{"ack_timeout", uint8(r.AckTimeout)}, {"retry_count", r.RetryCount}, {"rnr_retry_count", r.RNRRetryCount},
		{"packet_rate", r.PacketRate}, {"service_level", r.ServiceLevel},
	} {
		w.Uint(small.name, uint64(small.value))
	}
	w.Bool("flow_control", r.FlowControl)
	w.Bool("subnet_local", r.SubnetLocal)
	private(w, r.Private[:])
}

func (f *Frame) reportFields(w *fields.Writer) {
	if f.Fault != "" {
		return
	}
	r := &f.report
	w.Text("primitive", r.Primitive.String())
	if r.Long {
		w.Uint("sequence", uint64(r.Sequence))
		w.Bool("retransmittable", r.Retransmittable)
	}
	w.Bool("immediate", r.Immediate)
	traits := r.Primitive.Traits()
	w.Uint(traits.KeyName(), uint64(r.Key))
	if traits.Paths {
		w.Uint("hop", uint64(r.Hop))
	}
	if traits.ReportsRedundancy {
		w.Uint("redundancy", uint64(r.Redundancy))
	}
	w.Bytes("data", r.Data)
}
