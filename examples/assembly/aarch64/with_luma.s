// void with_luma(uint8_t *out, const uint8_t *in, size_t groups)
//
// Turns groups of 16 RGB pixels into BGR and a fourth channel, (77 R + 150 G + 29 B + 128) >> 8.
// Each list in braces must be in adjacent registers, and the two lists have red and blue in opposite orders.

	.text
	.globl	with_luma
	.type	with_luma, %function
with_luma:
	movi	v<kr>.16b, #77
	movi	v<kg>.16b, #150
	movi	v<kb>.16b, #29
	cbz	x2, 2f
1:	ld3	{v<r>.16b, v<g>.16b, v<b>.16b}, [x1], #48
	umull	v<low>.8h, v<r>.8b, v<kr>.8b
	umull2	v<high>.8h, v<r>.16b, v<kr>.16b
	umlal	v<low>.8h, v<g>.8b, v<kg>.8b
	umlal2	v<high>.8h, v<g>.16b, v<kg>.16b
	umlal	v<low>.8h, v<b>.8b, v<kb>.8b
	umlal2	v<high>.8h, v<b>.16b, v<kb>.16b
	rshrn	v<y>.8b, v<low>.8h, #8
	rshrn2	v<y>.16b, v<high>.8h, #8
	st4	{v<b>.16b, v<g>.16b, v<r>.16b, v<y>.16b}, [x0], #64
	subs	x2, x2, #1
	b.ne	1b
2:	ret
	.size	with_luma, . - with_luma
