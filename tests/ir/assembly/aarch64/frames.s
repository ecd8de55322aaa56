// frames(memory, a, b) passes b on the stack. `inner` has a frame of its own, calls, and has too few registers.
	.text
	.globl	frames
frames:
	stp	x2, x30, [sp, #-16]!
	bl	inner
	ldp	x2, x30, [sp], #16
	ret

pointer	.req	x0
	// ra-opt: reserve x4..x17, x22..x28
inner:
	.cfi_startproc
	sub	sp, sp, #16
	.cfi_def_cfa_offset 16
	mov	x<memory>, pointer
	mov	x<a>, x1
	str	x<a>, [sp, #8]
	ldr	q<v>, [x<memory>]
	.set	at, 0
	.irp	n, 0, 1, 2, 3, 4, 5
	ldr	x<w\n>, [x<memory>, #at]
	.set	at, at + 8
	.endr
	and	x<count>, x<a>, #3
1:	mov	x0, x<w0>; bl twice	// ra-opt: passes x0
	mov	x<w0>, x<w1>
	mov	x<w1>, x0
	subs	x<count>, x<count>, #1
	b.pl	1b
	ldr	x<b>, [sp, #16]
	ldr	x0, [sp, #8]
	.irp	n, 0, 1, 2, 3, 4, 5
	add	x0, x<w\n>, x0, lsl #1
	.endr
	str	q<v>, [x<memory>, #64]
	add	sp, sp, #16
	.cfi_def_cfa_offset 0
	tbnz	x<b>, #0, twice
	ret
	.cfi_endproc

twice:
	add	x0, x0, x0
	movi	v0.16b, #0
	movi	v16.16b, #0
	ret
