"""The query rewriter's kind of run."""

from dsi_pyro.runs.kinds import Kind, register

QUERY_REWRITER = register(Kind("query rewriter", "dsi_pyro.downstream.rewriter.model:from_run"))
