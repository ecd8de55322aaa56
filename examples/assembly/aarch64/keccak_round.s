// void keccak_round(uint64_t state[25], uint64_t constant)
//
// One round of Keccak-f[1600], in place, as FIPS 202 defines it.

	.macro	column x
	.irp	y, 0, 1, 2, 3, 4
	ldr	x<a\x\y>, [x0, #(40 * \y + 8 * \x)]
	.endr
	eor	x<c\x>, x<a\x\()0>, x<a\x\()1>
	.irp	y, 2, 3, 4
	eor	x<c\x>, x<c\x>, x<a\x\y>
	.endr
	.endm

	.macro	theta x, left, right
	eor	x<d\x>, x<c\left>, x<c\right>, ror #63
	.endm

	.macro	lane to, x, y, bits	// The rest of theta, and then rho and pi.
	eor	x<b\to>, x<a\x\y>, x<d\x>
	.if	\bits
	ror	x<b\to>, x<b\to>, #(64 - \bits)
	.endif
	.endm

	.macro	chi y, x, second, third	// With iota.
	bic	x<t>, x<b\third>, x<b\second>
	eor	x<t>, x<t>, x<b\x>
	.if	\x + \y == 0
	eor	x<t>, x<t>, x1
	.endif
	str	x<t>, [x0, #(40 * \y + 8 * \x)]
	.endm

	.macro	plane y
	chi	\y, 0, 1, 2
	chi	\y, 1, 2, 3
	chi	\y, 2, 3, 4
	chi	\y, 3, 4, 0
	chi	\y, 4, 0, 1
	.endm

	.text
	.globl	keccak_round
	.type	keccak_round, %function
keccak_round:	// ra-opt: returns none
	column	0
	column	1
	column	2
	column	3
	column	4
	theta	0, 4, 1
	theta	1, 0, 2
	theta	2, 1, 3
	theta	3, 2, 4
	theta	4, 3, 0
	lane	0, 0, 0, 0
	lane	1, 1, 1, 44
	lane	2, 2, 2, 43
	lane	3, 3, 3, 21
	lane	4, 4, 4, 14
	plane	0
	lane	0, 3, 0, 28
	lane	1, 4, 1, 20
	lane	2, 0, 2, 3
	lane	3, 1, 3, 45
	lane	4, 2, 4, 61
	plane	1
	lane	0, 1, 0, 1
	lane	1, 2, 1, 6
	lane	2, 3, 2, 25
	lane	3, 4, 3, 8
	lane	4, 0, 4, 18
	plane	2
	lane	0, 4, 0, 27
	lane	1, 0, 1, 36
	lane	2, 1, 2, 10
	lane	3, 2, 3, 15
	lane	4, 3, 4, 56
	plane	3
	lane	0, 2, 0, 62
	lane	1, 3, 1, 55
	lane	2, 4, 2, 39
	lane	3, 0, 3, 41
	lane	4, 1, 4, 2
	plane	4
	ret
	.size	keccak_round, . - keccak_round
