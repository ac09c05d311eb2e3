"""The importance-sampled likelihood."""

import math

from torch import Tensor

from dsi_pyro.core.batch import Batch

CHUNK_DIALOGUES = 64
"""How many dialogues' weights are drawn at a time."""


def estimated_log_likelihood(log_weights: Tensor, batch: Batch) -> Tensor:
    """Return each dialogue's log density, shape (N,), from its turns' log weights, shape (samples, T).

    A turn's density is the plain mean of its weights, and the turns are independent.
    """
    turns = log_weights.logsumexp(0) - math.log(len(log_weights))
    return turns.new_zeros(batch.dialogues).index_add(0, batch.turn_dialogue, turns)
