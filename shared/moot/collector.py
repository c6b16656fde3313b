"""Python's cycle collector, set for Moot's own processes. A program that only uses the client keeps its own."""

import atexit
import gc


def relax() -> None:
    """Call it before the imports, which make many objects and no garbage. Later ones are mostly freed by counts."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)  # or the way out walks them all again
