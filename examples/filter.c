/* A filter of 14 taps. Its weights, its history and its pointers need more registers than there are. */
enum { TAPS = 14 };

void filter(long *restrict out, const long *restrict in, const long *restrict weights, long count) {
    long history[TAPS] = {0};
    for (long i = 0; i < count; i++) {
        long sum = 0;
#pragma clang loop unroll(full)
        for (int tap = TAPS - 1; tap >= 0; tap--) {
            history[tap] = tap ? history[tap - 1] : in[i];
            sum += history[tap] * weights[tap];
        }
        out[i] = sum >> 16;
    }
}
