"""Every Python process of the tests runs this first.

Left to itself, the garbage collector takes a third of the time that it takes to import torch and numba and to exit.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
