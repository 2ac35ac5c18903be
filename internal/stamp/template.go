package stamp

import (
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

// Slack is how many bytes past the end of a frame Stamp may overwrite.
const Slack = 20

// Template stamps out the frames of one queue pair and one Shape.
//
// Such frames differ only in PSN, address and body. The CRC is linear, so the
// ICRC of a frame is that of the frame with those three zeroed, computed once,
// XOR a share for each of them. One goroutine at a time may use a Template.
type Template struct {
	frame  simd.Frame
	icrc   uint32 // with PSN, address and body all zero
	shape  Shape
	shares *shares
}

// NewTemplate returns the template for frames of the shape on f, to the queue
// pair dest and the region rkey. They have MigReq set and the default P_Key.
func NewTemplate(f *roce.Flow, dest roce.QPN, rkey roce.RKey, shape Shape) *Template {
	p := roce.Packet{BTH: roce.BTH{MigReq: true, PKey: roce.DefaultPKey, DestQP: dest}}
	shape.Expand(&p, make([]byte, shape.RecordLen()), rkey, make([]byte, shape.Size))
	frame := roce.Encode(nil, f, &p)
	t := &Template{shape: shape, shares: sharesOf(shape)}
	t.frame = simd.Frame{
		PSNAt: f.HeaderLen() + psnOffset, BodyAt: f.HeaderLen() + payloadOffset, ICRCAt: len(frame) - icrcLen,
		RecordLen: shape.RecordLen(), Whole: !shape.Repeat,
	}
	if !shape.Repeat || shape.Size%8 == 0 { // no single product gives the share of a repeated word that is cut
		t.frame.Products = &t.shares.products
	}
	if shape.Opcode == roce.FetchAdd {
		t.frame.BodyAt = f.HeaderLen() + operandOffset
	}
	t.icrc = le.Uint32(frame[t.frame.ICRCAt:])
	copy(t.frame.Header[:], frame[:t.frame.ICRCAt])
	return t
}

// Shape returns the shape of the template's frames.
func (t *Template) Shape() Shape { return t.shape }

// FrameLen returns the length of each frame.
func (t *Template) FrameLen() int { return t.frame.ICRCAt + icrcLen }

// Stamp writes one frame for each record, stride bytes apart in dst, with
// consecutive PSNs from psn. With ackReq the last frame asks for an ACK. Every
// frame, the last included, owns stride bytes: at least FrameLen()+Slack.
func (t *Template) Stamp(dst []byte, stride int, records []byte, psn roce.PSN, ackReq bool) {
	n := len(records) / t.frame.RecordLen
	if n == 0 {
		return
	}
	// The routines below check no bounds, so these two lines do it for them.
	_ = dst[:stride][t.FrameLen()+Slack-1]
	dst = dst[:n*stride]
	for i := 0; i < n; {
		// The share of the PSN's upper bytes holds until the low byte wraps.
		first := psn.Add(i)
		run := min(n-i, 256-int(first&0xff))
		frames := dst[i*stride:]
		from := records[i*t.frame.RecordLen:]
		if !t.frame.Stamp(frames, stride, from, run, uint32(first), t.upperICRC(first)) {
			t.stampPortable(frames, stride, from, run, first)
		}
		i += run
	}
	if t.shape.Repeat {
		t.fillPayloads(dst, stride, records)
	} else if t.shape.Opcode == roce.FetchAdd && t.frame.ICRCAt > simd.HeaderLen {
		for at := t.frame.BodyAt + 8; at < len(dst); at += stride {
			le.PutUint64(dst[at:], 0) // the compare field lies beyond the template
		}
	}
	if ackReq {
		last := dst[(n-1)*stride:]
		last[t.frame.PSNAt] |= ackReqBit
		le.PutUint32(last[t.frame.ICRCAt:], le.Uint32(last[t.frame.ICRCAt:])^t.shares.psn[3][ackReqBit])
	}
}

// upperICRC returns the ICRC of the zeroed frame with the upper bytes of psn.
func (t *Template) upperICRC(psn roce.PSN) uint32 {
	return t.icrc ^ t.shares.psn[1][uint8(psn>>8)] ^ t.shares.psn[2][uint8(psn>>16)]
}

func (t *Template) fillPayloads(dst []byte, stride int, records []byte) {
	end := t.frame.BodyAt + int(t.shape.Size)
	for len(dst) > 0 {
		Fill(dst[t.frame.BodyAt:end], le.Uint64(records[RecordBody:]))
		clear(dst[end:t.frame.ICRCAt])
		dst = dst[stride:]
		records = records[t.frame.RecordLen:]
	}
}
