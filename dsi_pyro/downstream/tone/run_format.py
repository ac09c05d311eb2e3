"""The tone control's kind of run."""

from dsi_pyro.runs.kinds import Kind, register

TONE_CONTROL = register(Kind("tone control", "dsi_pyro.downstream.tone.model:from_run"))
