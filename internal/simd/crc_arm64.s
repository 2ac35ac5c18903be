#include "go_asm.h"
#include "textflag.h"

// func stamp(job *Frame, frame, record *byte, psnShares *uint32, frames int, psn, icrc uint32)
//
// The share of address and body is the CRC, from an empty register, of the
// address, the constant bytes up to the body taken as zeros, and the body with
// zeros up to the ICRC.
TEXT ·stamp(SB), NOSPLIT, $0-48
	MOVD  job+0(FP), R0
	MOVD  frame+8(FP), R1
	MOVD  record+16(FP), R2
	MOVD  psnShares+24(FP), R3
	MOVD  frames+32(FP), R4
	MOVWU psn+40(FP), R5
	MOVWU icrc+44(FP), R6
	MOVD  Frame_stride(R0), R7
	MOVD  Frame_PSNAt(R0), R8
	MOVD  Frame_BodyAt(R0), R9
	MOVD  Frame_ICRCAt(R0), R10
	MOVD  Frame_RecordLen(R0), R11
	MOVD  Frame_Products(R0), R12
	ADD   $Products_Masks, R12
	ADD   $Frame_Header, R0
	VLD1.P 64(R0), [V0.B16, V1.B16, V2.B16, V3.B16]
	VLD1  (R0), [V4.B16, V5.B16]
	SUB   R8, R9, R13 // 20 before a payload, 16 before an addend
	SUB   R9, R10, R14 // from the body to the ICRC

frame:
	VST1  [V0.B16, V1.B16, V2.B16, V3.B16], (R1)
	ADD   $64, R1, R15
	VST1  [V4.B16, V5.B16], (R15)
	ADD   R8, R1, R15
	REVW  R5, R16
	MOVW  R16, (R15)
	MOVD  (R2), R16
	MOVD  R16, 4(R15)
	MOVD  ZR, R17
	CRC32X R16, R17
	ADD   R9, R1, R15
	CMP   $16, R13
	BEQ   atomic
	CRC32X ZR, R17
	MOVD  $8, R19 // the offset in the record
	MOVD  R14, R20 // bytes to go

word:
	MOVD  (R2)(R19), R16
	MOVD  (R12)(R19), R21
	AND   R21, R16
	MOVD.P R16, 8(R15)
	CMP   $4, R20
	BEQ   half
	CRC32X R16, R17
	ADD   $8, R19
	SUBS  $8, R20
	BNE   word
	B     finish

half:
	CRC32W R16, R17
	B     finish

atomic:
	MOVD  8(R2), R16
	MOVD  R16, (R15)
	CRC32W ZR, R17
	CRC32X R16, R17
	CRC32X ZR, R17

finish:
	MOVWU.P 4(R3), R16
	EORW  R16, R17
	EORW  R6, R17
	MOVW  R17, (R1)(R10)
	ADD   R7, R1
	ADD   R11, R2
	ADD   $1, R5
	SUBS  $1, R4
	BNE   frame
	RET

// func keyed(job *Keyed, records *byte, keys *uint32, data *byte, n, width int)
TEXT ·keyed(SB), NOSPLIT, $0-48
	MOVD  job+0(FP), R0
	MOVD  records+8(FP), R1
	MOVD  keys+16(FP), R2
	MOVD  data+24(FP), R3
	MOVD  n+32(FP), R4
	MOVD  width+40(FP), R5
	MOVD  Keyed_Base(R0), R6
	MOVD  Keyed_Redundancy(R0), R7
	MOVWU Keyed_Mask(R0), R8
	MOVBU Keyed_Mixed(R0), R9
	MOVD  Keyed_Hashes(R0), R11
	MOVWU Hashes_Mixers(R11), R10
	MOVWU (Hashes_Mixers+4)(R11), R11
	ADD   $Keyed_Salts, R0

key:
	MOVWU.P 4(R2), R12
	MOVW  $-1, R13
	CRC32W R12, R13
	MVNW  R13, R14 // the checksum
	CRC32B ZR, R13
	MVNW  R13, R13 // the hash of copy 0
	CMP   $8, R5
	BEQ   amount
	MOVWU.P 4(R3), R15
	ORR   R15<<32, R14, R14
	B     first

amount:
	MOVD.P 8(R3), R14

first:
	MOVD  R13, R15
	MOVD  ZR, R16

store:
	ANDW  R8, R15, R15
	ADD   R15<<3, R6, R15
	REV   R15, R15
	STP.P (R15, R14), 16(R1)
	ADD   $1, R16
	CMP   R7, R16
	BEQ   done
	MOVWU (R0)(R16<<2), R15
	CBNZ  R9, mix
	EORW  R13, R15
	B     store

mix:
	ADDW  R12, R15
	EORW  R15>>16, R15, R15
	MULW  R10, R15, R15
	EORW  R15>>13, R15, R15
	MULW  R11, R15, R15
	EORW  R15>>16, R15, R15
	B     store

done:
	SUBS  $1, R4
	BNE   key
	RET
