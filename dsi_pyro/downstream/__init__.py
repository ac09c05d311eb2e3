"""Systems that use states, and show what induction is worth. Of the library, only `cli` imports them.

Each system is a folder with the same modules. ``docs/systems.md`` describes them, and how to add a system.
"""

import lazy_loader

# The names are listed in __init__.pyi, so that one system doesn't import what another needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
