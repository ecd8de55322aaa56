/* An `asm goto` with an output, and two without that share a target, while many values are live. */
int printf(const char *, ...);

#if defined(__x86_64__)
#define IF_ODD(x, label) "test $1, " x "; jnz " label
#define STEP(x) "inc " x ";"
#elif defined(__aarch64__)
#define IF_ODD(x, label) "tbnz " x ", 0, " label
#define STEP(x) "add " x ", " x ", 1;"
#elif defined(__powerpc64__)
#define IF_ODD(x, label) "andi. 0, " x ", 1; bne " label
#define STEP(x) "addi " x ", " x ", 1;"
#define SCRATCH "r0", "cr0"
#else
#define IF_ODD(x, label) "andi t0, " x ", 1; bnez t0, " label
#define STEP(x) "addi " x ", " x ", 1;"
#define SCRATCH "t0"
#endif
#ifndef SCRATCH
#define SCRATCH "cc"
#endif
#ifdef __powerpc64__
#define CHANGED "+b"
#else
#define CHANGED "+r"
#endif

__attribute__((noinline)) unsigned long walk(unsigned long a, unsigned long b, unsigned long c, int rounds) {
    unsigned long d = a * b, e = b ^ c, f = a + c, t;
    while (rounds--) {
        __asm__ goto(STEP("%0") IF_ODD("%0", "%l[odd]") : CHANGED(a) : : SCRATCH : odd);
        t = b, b = c, c = t;
        __asm__ goto(IF_ODD("%0", "%l[shared]") : : "r"(b) : SCRATCH : shared);
        t = d, d = e, e = f + a, f = t;
        __asm__ goto(IF_ODD("%0", "%l[shared]") : : "r"(e) : SCRATCH : shared);
        c += d * 3;
    odd:
        b += a ^ f;
    shared:
        a = a * 5 + (b >> 2) + (c ^ d) - e;
    }
    return a + 3 * b + 5 * c + 7 * d + 11 * e + 13 * f;
}

int main(int count, char **words) { printf("%lu\n", walk(count, 2, 7, 100)); }
