// uint64_t addmul(uint64_t *sum, const uint64_t *a, size_t pairs, uint64_t b)
//
// Adds a * b to sum, where both numbers have 2 * pairs words, and returns the word that is carried out.

	.text
	.globl	addmul
	.type	addmul, %function
addmul:
	mov	x<carry>, #0
	cbz	x2, 2f
1:	ldp	x<a0>, x<a1>, [x1], #16
	ldp	x<s0>, x<s1>, [x0]
	mul	x<low0>, x<a0>, x3
	umulh	x<high0>, x<a0>, x3
	mul	x<low1>, x<a1>, x3
	umulh	x<high1>, x<a1>, x3
	adds	x<low0>, x<low0>, x<carry>	// One chain of carries makes the product,
	adcs	x<low1>, x<low1>, x<high0>
	adc	x<carry>, x<high1>, xzr
	adds	x<s0>, x<s0>, x<low0>		// and another adds it.
	adcs	x<s1>, x<s1>, x<low1>
	adc	x<carry>, x<carry>, xzr
	stp	x<s0>, x<s1>, [x0], #16
	subs	x2, x2, #1
	b.ne	1b
2:	mov	x0, x<carry>
	ret
	.size	addmul, . - addmul
