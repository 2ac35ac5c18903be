package stamp

import (
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

// Slack is how many bytes past the end of a frame Stamp may overwrite.
const Slack = 20

// LeastStride is how many bytes Stamp may write for even the shortest frame.
const LeastStride = simd.HeaderLen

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

// Destination is the queue pair and the region that frames go to.
type Destination struct {
	QPN  roce.QPN
	RKey roce.RKey
	PKey uint16
	// Service is roce.RC or roce.UC.
	Service roce.Opcode
}

// NewTemplate returns the template for frames of the shape on f. They have MigReq set.
func NewTemplate(f *roce.Flow, to Destination, shape Shape) *Template {
	p := roce.Packet{BTH: roce.BTH{MigReq: true, PKey: to.PKey, DestQP: to.QPN}}
	shape.Expand(&p, make([]byte, shape.RecordLen()), to.RKey, make([]byte, shape.Size))
	p.Opcode |= to.Service
	return templateOf(roce.Encode(nil, f, &p), f.HeaderLen(), shape)
}

// templateOf takes a frame whose PSN, address and body are zero, with its BTH at bthAt.
func templateOf(frame []byte, bthAt int, shape Shape) *Template {
	t := &Template{shape: shape, shares: sharesOf(shape)}
	t.frame = simd.Frame{
		PSNAt:     bthAt + psnOffset,
		BodyAt:    bthAt + shape.bodyOffset(),
		ICRCAt:    len(frame) - icrcLen,
		RecordLen: shape.RecordLen(),
		Whole:     !shape.Repeat && (shape.Opcode == roce.WriteOnly || shape.isAtomic()),
	}
	if !shape.Repeat || shape.Size%8 == 0 { // no single product gives the share of a repeated word that is cut
		t.frame.Products = &t.shares.products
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
// frame, the last included, owns stride bytes: at least FrameLen()+Slack, and
// at least LeastStride.
func (t *Template) Stamp(dst []byte, stride int, records []byte, psn roce.PSN, ackReq bool) {
	n := len(records) / t.frame.RecordLen
	if n == 0 {
		return
	}
	// The routines below check no bounds, so these two lines do it for them.
	_ = dst[:stride][max(t.FrameLen()+Slack, LeastStride)-1]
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
	if t.shares.immediate != nil {
		t.addImmediates(dst, stride, records, n)
	} else if t.shape.isAtomic() && t.frame.ICRCAt > simd.HeaderLen {
		for at := t.frame.BodyAt + 8; at < len(dst); at += stride {
			le.PutUint64(dst[at:], 0) // the compare field lies beyond the template
		}
	}
	if ackReq {
		last := dst[(n-1)*stride:]
		last[t.frame.PSNAt] |= ackReqBit
		icrc := last[t.frame.ICRCAt:]
		le.PutUint32(icrc, le.Uint32(icrc)^t.shares.psn[3][ackReqBit])
	}
	if t.shape.Repeat {
		t.fillPayloads(dst, stride, records, n)
	}
}

// upperICRC returns the ICRC of the zeroed frame with the upper bytes of psn.
func (t *Template) upperICRC(psn roce.PSN) uint32 {
	return t.icrc ^ t.shares.psn[1][uint8(psn>>8)] ^ t.shares.psn[2][uint8(psn>>16)]
}

func (t *Template) fillPayloads(dst []byte, stride int, records []byte, n int) {
	size := int(t.shape.Size)
	for at := t.frame.ICRCAt - 4; padLen(size) > 0 && at < len(dst); at += stride {
		le.PutUint32(dst[at:], 0)
	}
	simd.Fill(dst[t.frame.BodyAt:], stride, size, records[RecordBody:], t.frame.RecordLen, n)
}
