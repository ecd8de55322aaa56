// Constants of several instructions, addresses, and arguments on the stack, all needed on both sides of a call.
#include <stdarg.h>
#include <stdio.h>
#define APART __attribute__((noinline))
typedef unsigned long word;

word total;
__attribute__((weak)) word elsewhere[4] = {3, 5, 7, 11};
static word here[4] = {13, 17, 19, 23};
static _Thread_local word mine = 29;

APART word note(word x) { return total = total * 31 + x; }
APART word visit(word *p) { return note(p[total & 3]++); }

APART word numbers(word x) {
    for (int i = 0; i < 3; i++) {
        x = note(x ^ 0x12345678) + (x & 0xffffffff);
        x = note(x * 0x123456789abcdef1) ^ 0x12345678 ^ (x + 0x12345679);
        x += x & 1 ? visit(here) + visit(elsewhere) : visit(here + 0) * 0x100000001 + mine++;
    }
    return x * 0x123456789abcdef1 + visit(elsewhere);
}

#define EIGHT word a, word b, word c, word d, word e, word f, word g, word h
APART word narrow(EIGHT, signed char s, unsigned short t, int u, word v) {
    word x = note(s + t + u + v + a);
    return note(x * s - t) * u + v * s + t;
}

APART word last(EIGHT, word s, word t) { return note(a + 3 * s + 5 * t); }
APART word swapped(EIGHT, word s, word t) {  // On AArch64, its tail call overwrites its arguments.
    word x = note(s - t);
    return last(x, b, c, d, e, f, g, h, t, s);
}

APART word variadic(int n, ...) {
    va_list list;
    va_start(list, n);
    word first = va_arg(list, word), x = note(first);
    while (--n)
        x = note(x + va_arg(list, word)) ^ first;
    va_end(list);
    return x;
}

int main(void) {
    volatile word k = 1;
    word x = numbers(k);
    word y = narrow(k, k, k, k, k, k, k, k, -k, 65535 * k, -7 * k, x);
    word z = swapped(k, k, k, k, k, k, k, k, x, y);
    printf("%lu\n", variadic(10, x, y, z, k, k, k, k, k, y, z));
}
