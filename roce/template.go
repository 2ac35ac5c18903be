package roce

// templateLen covers the longest constant part: VLAN, IPv6, UDP, BTH and RETH.
const templateLen = 96

// Slack is how many bytes past the end of a frame Stamp may overwrite.
const Slack = 20

// Template stamps out the frames of one queue pair and one Shape.
//
// Such frames differ only in PSN, address and body. The CRC is linear, so the
// ICRC of a frame is that of the frame with those three zeroed, computed once,
// XOR a share for each of them.
type Template struct {
	header  [templateLen]byte
	icrc    uint32 // with PSN, address and body all zero
	psnAt   int    // the address follows the PSN directly
	bodyAt  int
	icrcAt  int
	shares  *shares
	shape   Shape
	recSize int
}

// NewTemplate returns the template for frames of the shape on f, to the queue
// pair dest and the region rkey. They have MigReq set and the default P_Key.
func NewTemplate(f *Flow, dest QPN, rkey RKey, shape Shape) *Template {
	p := Packet{BTH: BTH{MigReq: true, PKey: DefaultPKey, DestQP: dest}}
	shape.Expand(&p, make([]byte, shape.RecordLen()), rkey, make([]byte, shape.Size))
	frame := Encode(nil, f, &p)
	t := &Template{
		psnAt:   f.HeaderLen() + bthPSNWord,
		bodyAt:  f.HeaderLen() + bthLen + rethLen,
		icrcAt:  len(frame) - icrcLen,
		shares:  sharesOf(shape),
		shape:   shape,
		recSize: shape.RecordLen(),
	}
	if shape.Opcode == FetchAdd {
		t.bodyAt = f.HeaderLen() + bthLen + operandOffset
	}
	t.icrc = le.Uint32(frame[t.icrcAt:])
	copy(t.header[:], frame[:t.icrcAt])
	return t
}

// Shape returns the shape of the template's frames.
func (t *Template) Shape() Shape { return t.shape }

// FrameLen returns the length of each frame.
func (t *Template) FrameLen() int { return t.icrcAt + icrcLen }

// Stamp writes one frame for each record, stride bytes apart in dst, with
// consecutive PSNs from psn. With ackReq the last frame asks for an ACK. Every
// frame, the last included, owns stride bytes: at least FrameLen()+Slack.
func (t *Template) Stamp(dst []byte, stride int, records []byte, psn PSN, ackReq bool) {
	n := len(records) / t.recSize
	if n == 0 {
		return
	}
	// The kernels below trust these two bounds.
	dst, _ = dst[:n*stride], dst[:stride][t.FrameLen()+Slack-1]
	for i := 0; i < n; {
		// The share of the PSN's upper bytes holds until the low byte wraps.
		first := psn.Add(i)
		run := min(n-i, 256-int(first&0xff))
		t.stamp(dst[i*stride:(i+run)*stride], stride, records[i*t.recSize:(i+run)*t.recSize], first)
		i += run
	}
	if t.shape.Repeat {
		t.fillPayloads(dst, stride, records)
	} else if t.shape.Opcode == FetchAdd {
		for at := t.bodyAt + 8; at < len(dst); at += stride {
			le.PutUint64(dst[at:], 0) // the compare field may lie beyond the template
		}
	}
	if ackReq {
		last := dst[(n-1)*stride:]
		last[t.psnAt] |= ackReqBit >> 24
		le.PutUint32(last[t.icrcAt:], le.Uint32(last[t.icrcAt:])^t.shares.psn[3][ackReqBit>>24])
	}
}

// upperICRC returns the ICRC of the zeroed frame with the upper bytes of psn.
func (t *Template) upperICRC(psn PSN) uint32 {
	return t.icrc ^ t.shares.psn[1][uint8(psn>>8)] ^ t.shares.psn[2][uint8(psn>>16)]
}

func (t *Template) fillPayloads(dst []byte, stride int, records []byte) {
	end := t.bodyAt + int(t.shape.Size)
	for ; len(dst) > 0; dst, records = dst[stride:], records[t.recSize:] {
		Fill(dst[t.bodyAt:end], le.Uint64(records[RecordBody:]))
		clear(dst[end:t.icrcAt])
	}
}
