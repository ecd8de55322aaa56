/* Pressure on values of every size, across calls, switches and inline assembly. */
#include <stdint.h>
#include <stdio.h>
#define APART __attribute__((noinline))
#define EACH(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8)

typedef int32_t quad __attribute__((vector_size(16)));
typedef float octet __attribute__((vector_size(32)));
volatile int seed = 77;
uint8_t bytes[256];
float reals[256];

APART int next(void) { return seed = (seed * 75 + 74) % 65537; }

APART uint64_t widths(int rounds) {
#define DECLARE(i) uint8_t b##i = next(); int16_t h##i = next(); uint32_t w##i = -next(); uint64_t x##i = next();
    EACH(DECLARE)
    uint64_t sum = 0;
    while (rounds--) {
#define MIX(i) b##i += h##i >> 8; h##i ^= w##i / (b##i | 1); w##i -= x##i << (b##i & 7); x##i += w##i + sum;
        EACH(MIX)
        if (rounds & 1)
            sum += next() + (uint8_t)(w3 >> 8) + b0 % (b1 | 1);
    }
#define GATHER(i) sum = sum * 31 + b##i + h##i + w##i + x##i;
    EACH(GATHER)
    return sum;
}

APART double floats(int rounds) {
#define DECLARE_REAL(i) float f##i = next(); double d##i = next() * 0.125; quad q##i = {next(), i, rounds, 0};
    EACH(DECLARE_REAL)
    while (rounds--) {
#define MIX_REAL(i) f##i = f##i * 0.5f + q##i[0] % 9; d##i = d##i < f##i ? -d##i : d##i / 3; q##i = ~q##i ^ q0 >> 1;
        EACH(MIX_REAL)
        if (next() & 1)
            d1 += 1;
    }
    double sum = 0;
#define GATHER_REAL(i) sum += f##i + d##i + (q##i[0] ^ q##i[1] ^ q##i[2] ^ q##i[3]);
    EACH(GATHER_REAL)
    return sum;
}

APART float wide(int n) {
    octet a = {1, 2, 3, 4, 5, 6, 7, 8}, b = {0};
    for (int i = 0; i < n; i++)
        b += a * (float)(next() & 7), a -= b * 0.25f;
    for (int i = 0; i < n; i++)
        reals[i] = bytes[i] > 99 ? bytes[i] * b[7] : reals[i] + 1;
    return a[0] + a[5] + b[6] + reals[n / 2];
}

APART uint64_t interpret(int n) {
    uint64_t a = 1, b = 2, c = 3, d = 0;
    for (int i = 0; i < n; i++) {
        uint64_t kept = a;
        switch (bytes[i] % 9) {
        case 0: a = b, b = kept; break;
        case 1: a = b, b = c, c = kept; break;
        case 2: d = 0; continue;
        case 3: d += next(); /* Fall through. */
        case 4: c = (uint32_t)(c * d); break;
        case 5: b = 0x123456789abc; break;
        case 6: d = (unsigned __int128)a * b >> 64; break;
        case 7: continue;
        }
        d += a < b ? c : i;
    }
    return a + 3 * b + 5 * c + 7 * d;
}

APART long assembly(long a, long b) {
    long tied = a, early;
#if defined(__x86_64__)
    __asm__("mov %2, %1; add %3, %1; add %1, %0; xor %%ebx, %%ebx" : "+r"(tied), "=&r"(early) : "r"(a), "c"(b) : "rbx");
#elif defined(__aarch64__)
    __asm__("mov %1, %2; add %1, %1, %3; add %0, %0, %1; mov x19, 0" : "+&r"(tied), "=&r"(early) : "r"(a), "r"(b) : "x19");
#elif defined(__powerpc64__)
    __asm__("add %1, %2, %3; add %0, %0, %1; li 14, 0" : "+&r"(tied), "=&r"(early) : "r"(a), "r"(b) : "r14");
#else
    __asm__("mv %1, %2; add %1, %1, %3; add %0, %0, %1; li s1, 0" : "+&r"(tied), "=&r"(early) : "r"(a), "r"(b) : "s1");
#endif
    return next() + tied * early + a - b;
}

#define TEN long a, long b, long c, long d, long e, long f, long g, long h, long i, long j
APART long weigh(TEN) { return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j; }

/* A tail call may store its arguments over those that came in on the stack. */
APART long reverse(TEN) { return weigh(j, i, h + next(), g, f, e, d, c, j, i); }

int main(void) {
    for (int i = 0; i < 256; i++)
        bytes[i] = next();
    printf("%lx\n", widths(seed % 5 + 6));
    printf("%a\n", floats(seed % 5 + 6));
    printf("%a\n", wide(seed % 5 + 90));
    printf("%lx\n", interpret(seed % 5 + 200));
    printf("%ld\n", assembly(seed, 5));
    printf("%ld\n", reverse(seed, 2, 3, 4, 5, 6, 7, 8, seed + 9, seed - 10));
}
