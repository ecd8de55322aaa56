/* One round of a hash: straight-line code with 64-bit constants, and a call in the middle. */
typedef unsigned long word;

word absorb(word);

static word rotate(word x, int by) { return x << by | x >> (64 - by); }

void hash_round(word *state, const word *message) {
    word a = state[0], b = state[1], c = state[2], d = state[3];
    a += b + message[0], d = rotate(d ^ a, 32);
    c += d * 0x9e3779b97f4a7c15, b = rotate(b ^ c, 40);
    a = absorb(a + b + message[1]), d = rotate(d ^ a, 48);
    c += d * 0x9e3779b97f4a7c15, b = rotate(b ^ c, 1);
    state[0] = a, state[1] = b, state[2] = c, state[3] = d;
}
