"""The knowledge model's kind of run."""

from dsi_pyro.runs.kinds import Kind, register

KNOWLEDGE_MODEL = register(Kind("knowledge model", "dsi_pyro.downstream.knowledge.model:from_run"))
