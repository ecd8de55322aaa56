/* A loop with a rare call. Its values are best saved around the call, and not for the whole function. */
long report(long index, long sample);

long rare_call(const long *samples, long count, long limit, long scale, long offset) {
    long sum = 0, peak = 0;
    for (long i = 0; i < count; i++) {
        long sample = samples[i] * scale + offset;
        if (__builtin_expect(sample > limit, 0))
            sample = report(i, sample);
        sum += sample;
        peak |= sample;
    }
    return sum ^ peak;
}
