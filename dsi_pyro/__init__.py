"""Dialogue state induction with Pyro: slots and states from task-oriented logs, with no labels."""

import os

import lazy_loader

# On a CPU, torch keeps a compiled kernel for each of the last 1,024 shapes. Batches of text seldom repeat
# one, and the kept kernels fragment the heap by gigabytes. The limits are read at the first use of a kernel.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")

# The names are listed in __init__.pyi. Each is imported when first used, so the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
