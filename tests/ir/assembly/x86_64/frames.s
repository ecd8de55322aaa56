# frames(memory, a, b) passes b on the stack. `inner` has a frame of its own, calls, and has too few registers.
	.text
	.globl	frames
frames:
	pushq	%rdx
	call	inner
	popq	%rdx
	ret

inner:	# ra-opt: reserve r8..r13
	pushq	%rbp
	movq	%rsp, %rbp
	andq	$-32, %rsp
	subq	$32, %rsp
	movq	%rdi, %r<memory>
	movq	%rsi, 8(%rsp)
	vmovdqu	(%r<memory>), %ymm<v>
	.irp	n, 0, 1, 2, 3, 4, 5
	movq	8 * \n(%r<memory>), %r<w\n>
	.endr
	xorl	%r<count>d, %r<count>d
	movb	%sil, %r<count>b
	andb	$3, %r<count>b
1:	movq	%r<w0>, %rdi; call twice
	movq	%r<w1>, %r<w0>
	movq	%rax, %r<w1>
	subq	$1, %r<count>
	jnc	1b
	movq	8(%rsp), %rax
	.irp	n, 0, 1, 2, 3, 4, 5
	leaq	(%r<w\n>, %rax, 2), %rax
	.endr
	vmovdqu	%xmm<v>, 64(%r<memory>)
	vzeroupper
	movq	%rax, %rdi
	testb	$1, 16(%rbp)	# No edit, and no epilogue, may change these flags.
	leave
	jnz	twice
	ret

twice:
	leaq	(%rdi, %rdi), %rax
	vzeroall
	ret
