# void keccak_round(uint64_t state[25], uint64_t constant)
#
# One round of Keccak-f[1600], in place, as FIPS 202 defines it. All 25 lanes are live at once, so many must be spilled.

	.macro	column x
	.irp	y, 0, 1, 2, 3, 4
	movq	40 * \y + 8 * \x(%rdi), %r<a\x\y>
	.endr
	movq	%r<a\x\()0>, %r<c\x>
	.irp	y, 1, 2, 3, 4
	xorq	%r<a\x\y>, %r<c\x>
	.endr
	.endm

	.macro	theta x, left, right
	movq	%r<c\right>, %r<d\x>
	rolq	$1, %r<d\x>
	xorq	%r<c\left>, %r<d\x>
	.endm

	.macro	lane to, x, y, bits	# The rest of theta, and then rho and pi.
	movq	%r<a\x\y>, %r<b\to>
	xorq	%r<d\x>, %r<b\to>
	.if	\bits
	rolq	$\bits, %r<b\to>
	.endif
	.endm

	.macro	chi y, x, second, third	# With iota.
	movq	%r<b\second>, %r<t>
	notq	%r<t>
	andq	%r<b\third>, %r<t>
	xorq	%r<b\x>, %r<t>
	.if	\x + \y == 0
	xorq	%rsi, %r<t>
	.endif
	movq	%r<t>, 40 * \y + 8 * \x(%rdi)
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
	.type	keccak_round, @function
keccak_round:	# ra-opt: returns none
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
