"""Models that use states: what induction is worth to a dialogue system. Nothing in the core imports them."""

import lazy_loader

# The names are listed in __init__.pyi, so that one model doesn't import what another needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
