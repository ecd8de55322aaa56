# frames(memory, a, b) passes b on the stack. `inner` has a frame of its own, calls, and has too few registers.
	.text
	.globl	frames
frames:
	addi	sp, sp, -16
	sd	a2, 0(sp)
	sd	ra, 8(sp)
	call	inner
	ld	ra, 8(sp)
	addi	sp, sp, 16
	ret

inner:	# ra-opt: reserve a4..a7, t0..t6, s3..s11
	addi	sp, sp, -16
	sd	s0, 0(sp)
	addi	s0, sp, 16
	mv	x<memory>, a0
	mv	x<a>, a1
	sd	x<a>, -8(s0)
	fld	f<low>, 0(x<memory>)
	fld	f<high>, 8(x<memory>)
	.irp	n, 0, 1, 2, 3, 4, 5
	ld	x<w\n>, (8 * \n)(x<memory>)
	.endr
	li	x<mask>, 0x123456700000003
	and	x<count>, x<a>, x<mask>
	sext.w	x<count>, x<count>
1:	mv	a0, x<w0>; call twice
	mv	x<w0>, x<w1>
	mv	x<w1>, a0
	addi	x<count>, x<count>, -1
	bgez	x<count>, 1b
	ld	x<b>, (s0)
	ld	a0, 8(sp)
	.irp	n, 0, 1, 2, 3, 4, 5
	slli	a0, a0, 1
	add	a0, a0, x<w\n>
	.endr
	fsd	f<low>, 64(x<memory>)
	fsd	f<high>, 72(x<memory>)
	ld	s0, 0(sp)
	addi	sp, sp, 16
	andi	x<b>, x<b>, 1
	bnez	x<b>, twice
	ret

twice:
	add	a0, a0, a0
	fmv.d.x	ft0, zero
	ret
