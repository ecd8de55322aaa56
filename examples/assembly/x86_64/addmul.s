# uint64_t addmul(uint64_t *sum, const uint64_t *a, size_t pairs, uint64_t b)
#
# Adds a * b to sum, where both numbers have 2 * pairs words, and returns the word that is carried out.

	.intel_syntax noprefix
	.text
	.globl	addmul
	.type	addmul, @function
addmul:
	mov	r<pairs>, rdx
	xor	r<carry>d, r<carry>d
	test	r<pairs>, r<pairs>
	jz	.Ldone
.Lpair:
	.irp	at, 0, 8
	mov	rax, [rsi + \at]
	mul	rcx
	add	rax, r<carry>
	adc	rdx, 0
	add	[rdi + \at], rax
	adc	rdx, 0
	mov	r<carry>, rdx
	.endr
	add	rdi, 16
	add	rsi, 16
	dec	r<pairs>
	jnz	.Lpair
.Ldone:
	mov	rax, r<carry>
	ret
	.size	addmul, . - addmul
