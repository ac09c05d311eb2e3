"""Dialogue state induction with Pyro: slots and states from task-oriented logs, with no labels."""

import lazy_loader

# The names are listed in __init__.pyi. Each is imported when first used, so the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
