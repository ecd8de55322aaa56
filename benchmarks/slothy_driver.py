"""Time SLOTHY on one kernel. This script runs in SLOTHY's own environment, and imports nothing of ra-opt.

It takes a file of assembly, a time limit and the registers to leave alone, and prints one JSON object.
"""

import json
import logging
import re
import sys
import time
from importlib.metadata import version
from pathlib import Path

from slothy import Slothy
from slothy.core.core import SlothyException
from slothy.targets.aarch64 import aarch64_neon, cortex_a55

source, seconds, *reserved = sys.argv[1:]
logging.disable()


def optimise(spills):
    slothy = Slothy(aarch64_neon, cortex_a55, logging.getLogger("slothy"))
    slothy.load_source_raw(Path(source).read_text(encoding="utf-8"))
    config = slothy.config
    config.reserved_regs = ["sp", *reserved]
    config.timeout = int(seconds)
    config.selftest = False  # That runs an emulator. Its check of the data flow stays on.
    config.constraints.functional_only = True
    config.constraints.allow_reordering = False
    config.constraints.allow_spills = config.constraints.minimize_spills = spills
    started = time.monotonic()
    try:
        slothy.optimize()
    except SlothyException:
        return {"seconds": time.monotonic() - started, "spills": None, "reloads": None}
    elapsed, code = time.monotonic() - started, slothy.get_source_as_string(comments=False)
    spills, reloads = (len(re.findall(rf"{opcode} \w+, \[sp", code)) for opcode in ("str", "ldr"))
    return {"seconds": elapsed, "spills": spills, "reloads": reloads}


# Spilling makes its model larger, so it is switched on only where needed, and the failed try is not timed.
outcome = optimise(spills=False)
if outcome["spills"] is None:
    outcome = optimise(spills=True)
print(json.dumps(outcome | {"slothy": version("slothy")}))
