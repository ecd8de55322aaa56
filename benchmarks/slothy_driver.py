"""Run SLOTHY on one kernel. This script runs in SLOTHY's own environment, and imports nothing of ra-opt.

It takes a file of assembly, the file to write, a time limit, `spills` or `none`, and the registers to leave
alone. It writes nothing if it finds no allocation, and prints SLOTHY's version as JSON.
"""

import json
import logging
import sys
from contextlib import suppress
from importlib.metadata import version

from slothy import Slothy
from slothy.core.core import SlothyException
from slothy.targets.aarch64 import aarch64_neon, cortex_a55

source, output, seconds, spills, *reserved = sys.argv[1:]
logging.disable()

slothy = Slothy(aarch64_neon, cortex_a55, logging.getLogger("slothy"))
slothy.load_source_from_file(source)
config = slothy.config
config.reserved_regs = ["sp", *reserved]
config.timeout = int(seconds)
config.selftest = False  # That runs an emulator. Its check of the data flow stays on.
config.constraints.functional_only = True
config.constraints.allow_reordering = False
config.constraints.allow_spills = config.constraints.minimize_spills = spills == "spills"
with suppress(SlothyException):
    slothy.optimize()
    slothy.write_source_to_file(output)
print(json.dumps({"slothy": version("slothy")}))
