#include <arm_neon.h>
/* The optimum, 5.885, pays almost only around the rare call. That of the graph space is above 2,000. */
void report(long);
float32x4_t sum(const float *in, long n) {
    float32x4_t a = vdupq_n_f32(0), b = a;
    for (long i = 0; i < n; i++) {
        float32x4x2_t pair = vld2q_f32(in + 8 * i);
        a = vaddq_f32(a, pair.val[0]);
        b = vaddq_f32(b, pair.val[1]);
        if (__builtin_expect(in[8 * i] < 0, 0)) report(i);
    }
    return vmulq_f32(a, b);
}
