"""Montgomery multiplication modulo the prime of NIST's curve P-256, for SVP64.

    python examples/svp64_p256.py

This allocates the kernel, holds it against Python's arithmetic, and prints its assembly.
"""

import ra_opt
from ra_ir.svp64.assembly import write_assembly
from ra_ir.svp64.kernel import Kernel
from ra_ir.svp64.simulator import run

P = 2**256 - 2**224 + 2**192 + 2**96 - 1


def montgomery_multiply(machine="svp64"):
    """The kernel stores a * b / 2^256 mod P, for factors below P. It has no branch."""
    k = Kernel("p256_multiply", machine)
    product_address = k.argument("product")
    a = k.load(k.argument("a"), words=4)
    b = k.load(k.argument("b"), words=4)

    def times(number, word):
        low, high = k.multiply(number, word)
        return k.concat(low, high)

    def reduce(t):
        """Divide by 2^64. As P ends in a word of ones, adding t[0] * P clears the low word."""
        t, carry = k.add(t, times(P, t[0]))
        return k.concat(t[1:], k.carry_word(carry))

    t = reduce(times(a, b[0]))
    for word in b[1:]:
        t, _ = k.add(t, times(a, word))  # As t is below 2P, the sum fits in five words.
        t = reduce(t)

    difference, no_borrow = k.subtract(t, P)
    k.store(product_address, k.select(no_borrow, difference[:4], t[:4]))
    return k.build()


def expected(a, b):
    return a * b * pow(2, -256, P) % P


if __name__ == "__main__":
    function = montgomery_multiply()
    result = ra_opt.allocate(function)
    assert run(function, [P - 1, 3**160], result.allocation) == [expected(P - 1, 3**160)]
    print(write_assembly(function, result.allocation))
    print(f"# cost {result.cost:g}: {result.status} in the {result.space} space")
