package dta

import "errors"

// ErrLost says that valid reports did not reach their store.
var ErrLost = errors.New("lost")

// DTA numbers retransmittable reports with eight bits, which cannot tell a late report
// from a new one, one run from the next, or a translator from its successor. So
// rocegen's reporter and translator add a tag to each report, and a receipt to each
// answer, once an opening report has shown that both understand them.

const (
	// tagMark is no opcode of DTA.
	tagMark    = 0xd7
	tagLen     = 17
	flagGap    = 0x80
	gapLen     = 2
	receiptLen = tagLen + 4
	fateLen    = 5
)

// Fate is what a translator knows of all the reports that it took of a run.
type Fate uint8

// The fates. An answer has none unless it is to a closing report.
const (
	// FatePending says that some have not been acknowledged yet.
	FatePending Fate = iota + 1
	FateAcknowledged
	// FateDoubtful says that one of their stores lost frames or its connection during the run.
	FateDoubtful
)

// TellsFate is the Number in the answer to an opening report, if the translator answers closing ones.
const TellsFate = 1

// Tag names one report for good.
type Tag struct {
	// Translator is the ID that a translator drew when it started. No other takes the report.
	Translator uint32
	// Run is the ID that the reporter drew. It is never 0.
	Run uint64
	// Number counts the run's reports from 1, modulo 2^32.
	Number uint32
}

// Append appends the tag to b.
func (t Tag) Append(b []byte) []byte {
	b = be.AppendUint32(append(b, tagMark), t.Translator)
	return be.AppendUint32(be.AppendUint64(b, t.Run), t.Number)
}

func parseTag(b []byte) Tag {
	return Tag{Translator: be.Uint32(b[1:]), Run: be.Uint64(b[5:]), Number: be.Uint32(b[13:])}
}

// Reply is what a translator says to a retransmittable report that is out of sequence.
type Reply struct {
	// LastGood is the sequence number of the last report that was in sequence.
	LastGood uint8
	// Receipt says that Last and Rejected follow DTA's two bytes.
	Receipt bool
	// Last has the ID of the translator that answers, and the number of the run's last
	// report that it took or rejected. The answer to an opening report has the run 0.
	Last Tag
	// Rejected is how many reports up to Last were rejected, modulo 2^32.
	Rejected uint32
	// Fate, if not 0, follows a receipt. So does Progress, which changes while the reports
	// that are pending move on.
	Fate     Fate
	Progress uint32
}

// Append appends the answer's UDP payload to b.
func (a Reply) Append(b []byte) []byte {
	b = append(b, a.LastGood, flagGap)
	if !a.Receipt {
		return b
	}
	b = be.AppendUint32(a.Last.Append(b), a.Rejected)
	if a.Fate == 0 {
		return b
	}
	return be.AppendUint32(append(b, byte(a.Fate)), a.Progress)
}

// ParseReply undoes Append. Other bytes after the first two are ignored, since a switch
// leaves the rest of the report there.
func ParseReply(b []byte) (a Reply, ok bool) {
	if len(b) < gapLen || b[1]&flagGap == 0 {
		return a, false
	}
	a.LastGood = b[0]
	rest := b[gapLen:]
	withFate := len(rest) == receiptLen+fateLen && rest[receiptLen] != 0
	if (len(rest) == receiptLen || withFate) && rest[0] == tagMark {
		a.Receipt = true
		a.Last = parseTag(rest)
		a.Rejected = be.Uint32(rest[tagLen:])
	}
	if a.Receipt && withFate {
		a.Fate = Fate(rest[receiptLen])
		a.Progress = be.Uint32(rest[receiptLen+1:])
	}
	return a, true
}
