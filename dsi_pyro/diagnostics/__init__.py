"""Checks of a fit, their plots, and the export to ArviZ."""

import lazy_loader

# The names are listed in __init__.pyi, so that a check doesn't import Matplotlib or ArviZ.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
