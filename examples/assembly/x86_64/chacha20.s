# void chacha20(uint32_t block[16], const uint32_t state[16])
#
# The block function of ChaCha20, as RFC 8439 defines it.

	.macro	mix a, b, d, bits
	addl	%r<s\b>d, %r<s\a>d
	xorl	%r<s\a>d, %r<s\d>d
	roll	$\bits, %r<s\d>d
	.endm

	.macro	quarter a, b, c, d
	mix	\a, \b, \d, 16
	mix	\c, \d, \b, 12
	mix	\a, \b, \d, 8
	mix	\c, \d, \b, 7
	.endm

	.text
	.globl	chacha20
	.type	chacha20, @function
chacha20:	# ra-opt: returns none
	movq	%rdi, %r<block>
	movq	%rsi, %r<state>
	.irp	i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movl	4 * \i(%r<state>), %r<s\i>d
	.endr
	movl	$10, %r<rounds>d
1:
	quarter	0, 4, 8, 12
	quarter	1, 5, 9, 13
	quarter	2, 6, 10, 14
	quarter	3, 7, 11, 15
	quarter	0, 5, 10, 15
	quarter	1, 6, 11, 12
	quarter	2, 7, 8, 13
	quarter	3, 4, 9, 14
	decl	%r<rounds>d
	jnz	1b
	.irp	i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	addl	4 * \i(%r<state>), %r<s\i>d
	movl	%r<s\i>d, 4 * \i(%r<block>)
	.endr
	ret
	.size	chacha20, . - chacha20
