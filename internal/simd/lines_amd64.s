#include "textflag.h"

// This file is written by hand, as neither avo nor the assembler knows PREFETCHW.

// func prefetchForWriting(b *byte, n int)
TEXT ·prefetchForWriting(SB), NOSPLIT, $0-16
	MOVQ b+0(FP), AX
	MOVQ n+8(FP), CX

next:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX)
	ADDQ $64, AX
	SUBQ $64, CX
	JGT  next
	RET

// func prefetchForReading(b *byte, n int)
TEXT ·prefetchForReading(SB), NOSPLIT, $0-16
	MOVQ b+0(FP), AX
	MOVQ n+8(FP), CX

next:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	SUBQ       $64, CX
	JGT        next
	RET
