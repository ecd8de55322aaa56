# uint64_t addmul(uint64_t *sum, const uint64_t *a, size_t pairs, uint64_t b)
#
# Adds a * b to sum, where both numbers have 2 * pairs words, and returns the word that is carried out.

	.text
	.globl	addmul
	.type	addmul, @function
addmul:
	li	x<carry>, 0
	beqz	a2, 2f
1:
	.irp	at, 0, 8
	ld	x<a>, \at(a1)
	ld	x<s>, \at(a0)
	mul	x<low>, x<a>, a3
	mulhu	x<high>, x<a>, a3
	add	x<low>, x<low>, x<carry>
	sltu	x<first>, x<low>, x<carry>
	add	x<s>, x<s>, x<low>
	sltu	x<second>, x<s>, x<low>
	add	x<carry>, x<high>, x<first>
	add	x<carry>, x<carry>, x<second>
	sd	x<s>, \at(a0)
	.endr
	addi	a0, a0, 16
	addi	a1, a1, 16
	addi	a2, a2, -1
	bnez	a2, 1b
2:	mv	a0, x<carry>
	ret
	.size	addmul, . - addmul
