"""Allocate each kernel here, run it under qemu on random inputs, and compare it with a reference in Python.

python examples/assembly/run.py [KERNEL.s...] [-- OPTIONS OF ra-opt allocate]
"""

import json
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

HERE = Path(__file__).parent
MEMORY, SECOND = 1024, 512
"""The bytes that a kernel gets, and where its second buffer starts."""


def rotated(word, count, bits):
    return (word << count | word >> bits - count) % 2**bits


def addmul(random, memory):
    pairs, factor = random.randrange(33), random.choice([2**64 - 1, random.getrandbits(64)])
    size = 16 * pairs
    total, a = (int.from_bytes(memory[at : at + size], "little") for at in (0, SECOND))
    carry, total = divmod(total + a * factor, 256**size)
    memory[:size] = total.to_bytes(size, "little")
    return (0, SECOND), (pairs, factor), carry


def chacha20(random, memory):
    start = struct.unpack_from("<16I", memory, SECOND)
    state = list(start)
    for number in range(20):
        for column in range(4):
            a, b, c, d = (4 * row + (column + row * (number % 2)) % 4 for row in range(4))
            for total, addend, mixed, count in (a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7):
                state[total] = (state[total] + state[addend]) % 2**32
                state[mixed] = rotated(state[mixed] ^ state[total], count, 32)
    struct.pack_into("<16I", memory, 0, *((one + other) % 2**32 for one, other in zip(state, start)))
    return (0, SECOND), (), None


def keccak_round(random, memory):
    a, constant = struct.unpack_from("<25Q", memory), random.getrandbits(64)
    parity = [a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20] for x in range(5)]
    a = [lane ^ parity[(at - 1) % 5] ^ rotated(parity[(at + 1) % 5], 1, 64) for at, lane in enumerate(a)]
    b, x, y = list(a), 1, 0
    for step in range(24):
        lane, x, y = a[x + 5 * y], y, (2 * x + 3 * y) % 5
        b[x + 5 * y] = rotated(lane, (step + 1) * (step + 2) // 2 % 64, 64)
    a = [
        b[row + x] ^ ~b[row + (x + 1) % 5] & b[row + (x + 2) % 5] for row in range(0, 25, 5) for x in range(5)
    ]
    struct.pack_into("<25Q", memory, 0, a[0] ^ constant, *a[1:])
    return (0,), (constant,), None


def with_luma(random, memory):
    groups = random.randrange(9)
    for pixel in range(16 * groups):
        red, green, blue = struct.unpack_from("3B", memory, SECOND + 3 * pixel)
        luma = (77 * red + 150 * green + 29 * blue + 128) >> 8
        struct.pack_into("4B", memory, 4 * pixel, blue, green, red, luma)
    return (0, SECOND), (groups,), None


REFERENCES = {each.__name__: each for each in (addmul, chacha20, keccak_round, with_luma)}
"""Each changes the memory as its kernel should. It gives the pointers, the other arguments and the result."""


def agrees(target, name, allocated, reference, trials=1000):
    """Whether the allocated kernel does as its reference does, and keeps what the ABI says that it must."""
    random, requests, expected = Random(0), [], []
    for trial in range(trials):
        given = random.randbytes(MEMORY) if trial % 10 else b"\xff" * MEMORY
        memory = bytearray(given)
        pointers, numbers, result = reference(random, memory)
        requests.append(struct.pack("<5Q", *(*pointers, *numbers, 0, 0, 0, 0)[:4], len(pointers)) + given)
        expected.append((result, memory))
    program = Path(allocated).with_suffix("")
    flags = f"--target={target}-linux-gnu", "-static", "-fuse-ld=lld", f"-DKERNEL={name}"
    sources = HERE / "driver.c", HERE / "harness.S", allocated
    subprocess.run(["clang-19", *flags, *sources, "-o", program], check=True)
    done = subprocess.run(
        [f"qemu-{target}", program], input=b"".join(requests), stdout=subprocess.PIPE, timeout=60
    )
    return done.returncode == 0 and all(
        result in (None, returned) and memory == left
        for (result, memory), (returned, left) in zip(
            expected, struct.iter_unpack(f"<Q{MEMORY}s", done.stdout), strict=True
        )
    )


def main(words):
    split = words.index("--") if "--" in words else len(words)
    all_agree = True
    for kernel in map(Path, words[:split] or sorted(HERE.glob("*/*.s"))):
        target, name = kernel.parent.name, kernel.stem
        with tempfile.TemporaryDirectory() as folder:
            allocated, started = Path(folder, kernel.name), time.monotonic()
            options = "--target", f"{target}-linux-gnu", "-o", allocated, "--json", *words[split + 1 :]
            command = sys.executable, "-m", "ra_opt", "allocate", kernel, *options
            row = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            seconds, same = time.monotonic() - started, agrees(target, name, allocated, REFERENCES[name])
        counts = ", ".join(f"{row[key]} {key}" for key in ("copies", "spills", "reloads"))
        print(
            f"{target} {name}: {row['instructions']} instructions, {row['status']} at {row['cost']} "
            f"(bound {row['lower_bound']}; {counts}) in {seconds:.1f} s, {'right' if same else 'WRONG'}",
            flush=True,
        )
        all_agree &= same
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
