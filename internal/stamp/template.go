package stamp

import (
	"github.com/rocegen/rocegen/internal/crc"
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
	dst = t.stampRecords(dst, stride, records, psn, ackReq)
	if t.shape.Repeat {
		t.fillPayloads(dst, stride, records)
	}
}

// StampPayloads is Stamp for payloads that lie elsewhere, one for each record. The
// shape has Repeat, and the words of the records are zero.
func (t *Template) StampPayloads(dst []byte, stride int, records []byte, payloads [][]byte, psn roce.PSN, ackReq bool) {
	dst = t.stampRecords(dst, stride, records, psn, ackReq)
	for i, payload := range payloads {
		frame := dst[i*stride:]
		padded := frame[t.frame.BodyAt:t.frame.ICRCAt]
		clear(padded[copy(padded, payload):])
		t.addShare(frame, crc.Update(0, padded))
	}
}

func (t *Template) addShare(frame []byte, share uint32) {
	icrc := frame[t.frame.ICRCAt:][:icrcLen]
	le.PutUint32(icrc, le.Uint32(icrc)^share)
}

// stampRecords writes all but a repeated payload, and returns the slots that it used.
func (t *Template) stampRecords(dst []byte, stride int, records []byte, psn roce.PSN, ackReq bool) []byte {
	n := len(records) / t.frame.RecordLen
	if n == 0 {
		return nil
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
		t.addShare(last, t.shares.psn[3][ackReqBit])
	}
	return dst
}

// upperICRC returns the ICRC of the zeroed frame with the upper bytes of psn.
func (t *Template) upperICRC(psn roce.PSN) uint32 {
	return t.icrc ^ t.shares.psn[1][uint8(psn>>8)] ^ t.shares.psn[2][uint8(psn>>16)]
}

func (t *Template) fillPayloads(dst []byte, stride int, records []byte) {
	end := t.frame.BodyAt + int(t.shape.Size)
	for len(dst) > 0 {
		Fill(dst[t.frame.BodyAt:end], le.Uint64(records[RecordBody:]))
		if end < t.frame.ICRCAt {
			clear(dst[end:t.frame.ICRCAt])
		}
		dst = dst[stride:]
		records = records[t.frame.RecordLen:]
	}
}
