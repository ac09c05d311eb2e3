"""The schema-guided tracker's kind of run."""

from dsi_pyro.runs.kinds import Kind, register

SCHEMA_TRACKER = register(Kind("schema tracker", "dsi_pyro.downstream.schema_guided.model:from_run"))
