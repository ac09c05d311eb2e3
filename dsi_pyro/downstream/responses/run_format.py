"""The response generator's kind of run, and its migrations."""

from dsi_pyro.downstream.common.migrations import renamed, with_signatures
from dsi_pyro.runs.kinds import Kind, register
from dsi_pyro.runs.run import Run


def _to_version_2(run: Run) -> Run:
    """Version 1 named weights by their attributes."""
    names = {
        "exchange.embeddings": "term_embeddings",
        "context": "context",
        "decoder.embeddings": "token_embeddings",
        "decoder.positions": "position_embeddings",
        "decoder.norm": "output_norm",
        "decoder.bias": "output_bias",
    }
    in_layer = {
        "norm": "attention_norm",
        "common_in": "common_heads_input",
        "common_out": "common_heads_output",
        "heads_in": "switched_heads_input",
        "heads_out": "switched_heads_output",
        "feed_forward.0": "feed_forward_norm",
        "feed_forward.1": "feed_forward_hidden",
        "feed_forward.3": "feed_forward_output",
    }
    for number, level in enumerate(("domain", "act", "slot")):
        names |= {f"decoder.layers.{number}.{old}": f"{level}_{new}" for old, new in in_layer.items()}
    return with_signatures(run).with_tensors(model=renamed(run.tensors["model"], names))


RESPONSE_GENERATOR = register(
    Kind("response generator", "dsi_pyro.downstream.responses.model:from_run", {1: _to_version_2})
)
