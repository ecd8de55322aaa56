// void chacha20(uint32_t block[16], const uint32_t state[16])
//
// The block function of ChaCha20, as RFC 8439 defines it.

	.macro	mix a, b, d, bits
	add	w<s\a>, w<s\a>, w<s\b>
	eor	w<s\d>, w<s\d>, w<s\a>
	ror	w<s\d>, w<s\d>, #(32 - \bits)
	.endm

	.macro	quarter a, b, c, d
	mix	\a, \b, \d, 16
	mix	\c, \d, \b, 12
	mix	\a, \b, \d, 8
	mix	\c, \d, \b, 7
	.endm

	.text
	.globl	chacha20
	.type	chacha20, %function
chacha20:	// ra-opt: returns none
	.irp	i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	ldr	w<s\i>, [x1, #(4 * \i)]
	.endr
	mov	w<rounds>, #10
1:
	quarter	0, 4, 8, 12
	quarter	1, 5, 9, 13
	quarter	2, 6, 10, 14
	quarter	3, 7, 11, 15
	quarter	0, 5, 10, 15
	quarter	1, 6, 11, 12
	quarter	2, 7, 8, 13
	quarter	3, 4, 9, 14
	subs	w<rounds>, w<rounds>, #1
	b.ne	1b
	.irp	i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	ldr	w<t>, [x1, #(4 * \i)]
	add	w<t>, w<t>, w<s\i>
	str	w<t>, [x0, #(4 * \i)]
	.endr
	ret
	.size	chacha20, . - chacha20
