// `guarded` calls KERNEL with known values in the callee-saved registers, and notes what comes back.
// See driver.c.

#if defined(__aarch64__)
#define SAVED x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, d8, d9, d10, d11, d12, d13, d14, d15
	.macro	each operation, base
	.set	at, 8
	.irp	register, SAVED
	\operation \register, [\base, #at]
	.set	at, at + 8
	.endr
	.endm
	.macro	note place, operation
	ldr	x9, =\place
	mov	x10, sp
	str	x10, [x9]
	each	\operation, x9
	.endm

	.globl	guarded
guarded:
	sub	sp, sp, #160
	str	x30, [sp]
	each	str, sp
	note	before, ldr
	bl	KERNEL
	note	after, str
	ldr	x9, =before
	ldr	x9, [x9]
	mov	sp, x9
	each	ldr, sp
	ldr	x30, [sp], #160
	ret

#elif defined(__riscv)
	.macro	each operation, base
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
	\operation s\n, (8 + 16 * \n)(\base)
	f\operation fs\n, (16 + 16 * \n)(\base)
	.endr
	.endm
	.macro	note place, operation
	lla	t0, \place
	sd	sp, (t0)
	each	\operation, t0
	.endm

	.globl	guarded
guarded:
	addi	sp, sp, -208
	sd	ra, (sp)
	each	sd, sp
	note	before, ld
	call	KERNEL
	note	after, sd
	ld	sp, before
	each	ld, sp
	ld	ra, (sp)
	addi	sp, sp, 208
	ret

#else
	.macro	each is_load, base
	.set	at, 8
	.irp	register, rbx, rbp, r12, r13, r14, r15
	.if	\is_load
	movq	at(\base), %\register
	.else
	movq	%\register, at(\base)
	.endif
	.set	at, at + 8
	.endr
	.endm
	.macro	note place, is_load
	leaq	\place(%rip), %r11
	movq	%rsp, (%r11)
	each	\is_load, %r11
	.endm

	.globl	guarded
guarded:
	subq	$56, %rsp
	each	0, %rsp
	note	before, 1
	call	KERNEL
	note	after, 0
	movq	before(%rip), %rsp
	each	1, %rsp
	addq	$56, %rsp
	ret
#endif
