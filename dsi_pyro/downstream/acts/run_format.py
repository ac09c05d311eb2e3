"""The act predictor's kind of run, and its migrations."""

from dataclasses import replace

from dsi_pyro.downstream.common.migrations import renamed, with_signatures
from dsi_pyro.runs.kinds import Kind, register
from dsi_pyro.runs.run import Run


def _to_version_2(run: Run) -> Run:
    """Version 1 named weights by their attributes, and kept each file of the fit among them, as bytes."""
    from dsi_pyro.runs.layout import from_files

    arrays = run.tensors["model"]
    names = {
        "exchange.embeddings": "term_embeddings",
        "state": "state_input",
        "text": "text_input",
        "mix": "hidden",
        "levels.0": "domain_output",
        "levels.1": "act_output",
        "levels.2": "slot_output",
    }
    files = {name.removeprefix("fit/"): x.tobytes() for name, x in arrays.items() if name.startswith("fit/")}
    nested = {"states": from_files(files, run.source)} if files else {}
    return replace(with_signatures(run).with_tensors(model=renamed(arrays, names)), nested=nested)


ACT_PREDICTOR = register(Kind("act predictor", "dsi_pyro.downstream.acts.model:from_run", {1: _to_version_2}))
