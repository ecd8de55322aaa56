"""The setting of Python's cycle collector in ra-opt's own processes."""

import atexit
import gc


def collect_seldom() -> None:
    """Functions, graphs and models are millions of small objects, with few cycles among them."""
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)  # Python would walk them all once more as it ends.
