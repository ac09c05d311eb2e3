"""``python -m dsi_pyro.cli``."""

from dsi_pyro.cli import main

main()
