"""The kind of run that ``pretrain`` and ``train-replies`` write."""

from dsi_pyro.runs.kinds import Kind, register

SPACE = register(Kind("SPACE model", "dsi_pyro.downstream.space.model:from_run"))
