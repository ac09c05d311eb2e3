"""The intent classifier's kind of run."""

from dsi_pyro.runs.kinds import Kind, register

INTENT_CLASSIFIER = register(Kind("intent classifier", "dsi_pyro.downstream.intents.model:from_run"))
