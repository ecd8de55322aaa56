"""Divides a user's options for clang between clang, which makes the IR, and llc, which finishes it.

Most options leave their mark in the IR. Those that clang hands straight to its back end do not, so each is
either put into llc's words or reported as ignored. They are looked for in the command that clang's driver
would run (`clang -###`), where every spelling, negation and default has been resolved.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

_LEFT_OUT = re.compile(
    r"-gsplit-dwarf.*|-fstack-usage|-flto.*|--coverage|-ftest-coverage|-fprofile-arcs"
    r"|-ftime-trace|-fsave-optimization-record.*|--?save-(temps|stats).*"
)
"""These write a file that is named after clang's output, or ask for an output that is no machine code."""

_FOR_LLC = {
    "-O([13])": r"-O\1",
    "-mrelocation-model (static)": r"-relocation-model=\1",
    "-f((function|data|separate-named)-sections|emulated-tls|stack-size-section)": r"-\1",
    "-fno-unique-section-names": "-unique-section-names=false",
    "-fno-zero-initialized-in-bss": "-nozero-initialized-in-bss",
    "-fno-use-init-array": "-use-ctors",
    "-fno-xray-function-index": "-xray-function-index=false",
    "-fforce-dwarf-frame": "-force-dwarf-frame-section",
    "-ffp-contract=fast": "-fp-contract=fast",
    "-f((align-loops|binutils-version)=.*)": r"-\1",
    "-m(tls-size=.*)": r"-\1",
    "-mthread-model (.*)": r"-thread-model=\1",
    "-mrelax-relocations=no": "-x86-relax-relocations=false",
    "-mrelax-all": "-mc-relax-all",
    "-massembler-(fatal-warnings|no-warn)": r"-\1",
    "-g(strict-dwarf|dwarf64)": r"-\1",
    "-debugger-tuning=(lldb|sce|dbx)": r"-debugger-tune=\1",
    "-?-(enable-tlsdesc|crel)": r"-\1",
    "-mllvm (.*)": r"\1",
}
"""Patterns for one or two words of the driver's command, each with llc's way to say the same."""

_NOT_FOR_LLC = re.compile(
    r"-O0|-f(basic-block-(sections|address-map)|split-machine-functions|jmc).*|--compress-debug-sections.*"
    r"|-no-integrated-as|-mnoexecstack|-msave-temp-labels"
    r"|-mllvm --?(regalloc|st(art|op)-(before|after)|run-pass|enable-ipra|optimize-regalloc"
    r"|stress-regalloc|reserve-regs-for-regalloc|no-x86-call-frame-opt)(=.*)?"
)
"""llc has no such option, or it would change the passes or the registers that ra-opt counts on."""


def for_clang(cflags: Sequence[str]) -> tuple[list[str], list[str]]:
    """The options that clang is to get, and those that are ignored."""
    # Without a file and a target of its own, a list of dependencies is named after the output too.
    is_named = all(any(each.startswith(start) for each in cflags) for start in ("-MF", ("-MT", "-MQ")))
    kept: list[str] = []
    ignored: list[str] = []
    for each in cflags:
        is_ignored = _LEFT_OUT.fullmatch(each) or (each in ("-MD", "-MMD") and not is_named)
        (ignored if is_ignored else kept).append(each)
    return kept, ignored


def for_llc(command: Sequence[str]) -> tuple[list[str], list[str]]:
    """llc's options for what the driver's `command` asks of the back end, and the parts that are ignored."""
    flags, ignored = [], []
    for before, word in pairwise(command):
        phrase = f"{before} {word}" if before in ("-mllvm", "-mrelocation-model", "-mthread-model") else word
        if _NOT_FOR_LLC.fullmatch(phrase):
            ignored.append(phrase)
            continue
        for pattern, flag in _FOR_LLC.items():
            if match := re.fullmatch(pattern, phrase):
                flags.append(match.expand(flag))
    return flags, ignored
