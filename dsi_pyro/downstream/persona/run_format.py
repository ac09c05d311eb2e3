"""The persona generator's kind of run."""

from dsi_pyro.runs.kinds import Kind, register

PERSONA_GENERATOR = register(Kind("persona generator", "dsi_pyro.downstream.persona.model:from_run"))
