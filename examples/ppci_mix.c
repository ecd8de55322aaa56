/* For ppci_adapter.py: more values live across the call than there are callee-saved registers. */
int scramble(int word, int round);

int mix(int *words, int rounds) {
    int a = words[0], b = words[1], c = words[2], d = words[3], e = words[4], f = words[5];
    int g = words[6], h = words[7], i = words[8], j = words[9], k = words[10];
    for (int round = 0; round < rounds; round++) {
        a = scramble(a + b, round);
        b = b ^ c;
    }
    return a + b + c + d + e + f + g + h + i + j + k;
}
