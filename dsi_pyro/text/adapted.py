"""An encoder that was trained further, and that a run holds whole: its tokenizer, settings and weights."""

import json
from typing import Any

import torch

from dsi_pyro.core.errors import DSIError
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.tensors import to_arrays, to_tensors

PART = "adapted_encoder"
_SPECIAL = ("cls_token", "sep_token", "mask_token", "unk_token", "pad_token")


def with_encoder(run: Run, tokenizer: Any, network: Any) -> Run:
    """Return a run that also holds this tokenizer and ``BertModel``."""
    config = {key: x for key, x in network.config.to_dict().items() if not key.startswith("_")}
    rules = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
    special = {name: str(getattr(tokenizer, name)) for name in _SPECIAL}
    weights = {name: x for name, x in network.state_dict().items() if "pooler" not in name}
    document = {"config": config, "tokenizer": json.dumps(rules), "special_tokens": special}
    return run.with_documents(**{PART: document}).with_tensors(**{PART: to_arrays(weights)})


def encoder_in(run: Run) -> tuple[Any, Any]:
    """Return the tokenizer and the network that `with_encoder` put in a run.

    Raises
    ------
    DSIError
        If the run has none.
    """
    if PART not in run.documents:
        raise DSIError(f"the {run.kind} in {run.source} has no encoder of its own: give a run of pretrain")
    from tokenizers import Tokenizer
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    document = run.documents[PART]
    rules = Tokenizer.from_str(document["tokenizer"])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=rules, **document["special_tokens"])
    with torch.random.fork_rng(devices=[]):
        network = BertModel(BertConfig.from_dict(document["config"]), add_pooling_layer=False)
    network.load_state_dict(to_tensors(run.tensors[PART]))
    return tokenizer, network.eval()
