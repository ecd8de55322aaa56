/* Instructions of x86-64 that commute or have a three-address form, with values that live on after them. */
#include <stdio.h>
#define APART __attribute__((noinline))
typedef unsigned long word;

APART word widening(word a, word b, unsigned c, unsigned char d, unsigned char e) {
    unsigned __int128 wide = (unsigned __int128)a * b;
    __int128 signed_wide = (__int128)(long)a * (long)(b + c);
    return (word)wide + (word)(wide >> 64) * 3 + (word)(signed_wide >> 64) + (unsigned char)(d * e) + a;
}

APART word chosen(word a, word b, word c, int n) {
    for (int i = 0; i < n; i++) {
        word least = a < b ? a : b;
        a = (long)c > (long)least ? c + i : a ^ b;
        b = (least << 13 | c >> 51) * a;
        c = (c | least) + (a & b);
    }
    return a + b * c;
}

APART word narrow(unsigned char *bytes, unsigned short *halves, unsigned *words, int n) {
    unsigned char x = 1;
    unsigned short y = 2;
    unsigned z = 3;
    word sum = 0;
#pragma nounroll
    for (int i = 0; i < n; i++) {
        bytes[i] = x += bytes[i + 1] * x + 200;
        halves[i] = y = (y << 3) + halves[i + 1] * y;
        words[i] = z = (z * z << 2) - 128;
        sum += (z ^ sum) + 128;
    }
    return sum + x + y;
}

APART double real(double a, double b, double c, int n) {
    while (n--) {
        double next = a * b + c;
        c = b * c - a;
        b = (a + next) * 0.25;
        a = next * c + 0.5;
    }
    return a + b * c;
}

int main(int count, char **words) {
    unsigned char bytes[9] = {3, 250, 7, 129, 11, 13, 99, 255, 1};
    unsigned short halves[9] = {60000, 5, 40001, 7, 9, 65535, 3, 2, 1};
    unsigned out[8];
    word seed = 0x9e3779b97f4a7c15 * count;
    printf("%lx %lx\n", widening(seed, ~seed * 5, -count, 201 * count, 77 * count), chosen(seed, 3, 5, 9 * count));
    printf("%lx %a\n", narrow(bytes, halves, out, 8 * count), real(0.5 * count, 0.25, 0.125, 7 * count));
}
