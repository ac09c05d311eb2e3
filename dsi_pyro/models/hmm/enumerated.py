"""DSI-HMM in plain Pyro, with a site for every variable: the reference for `HMMModel.model`.

It is far too slow to train with. Read it to see what the model is, or change a copy to try an idea on a few
dialogues. The tests hold the two to the same likelihood.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.infer import TraceEnum_ELBO, config_enumerate
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.hmm.model import SPEAKERS, HMMModel


def enumerated_model(model: HMMModel, dialogue: Any) -> None:
    """Run the story for a batch of one observed dialogue, with the globals at the model's values."""
    at = {name: site.value for name, site in model.globals().items()}
    share, min_scale = model.spec.domain_share, model.spec.min_scale
    d = None
    for t in pyro.markov(range(dialogue.turns)):
        probs = at["domain_weights"] if d is None else at["transitions"][d]
        d = pyro.sample(f"domain_{t}", dist.Categorical(probs))
        for who, said in zip(SPEAKERS, dialogue.sides(), strict=False):
            a = pyro.sample(f"{who}act_{t}", dist.Categorical(at[f"{who}act_weights"]))
            words = share * at["domain_words"][d] + (1 - share) * at[f"{who}act_words"][a]
            for i in _rows_of(said.word_turn, t):
                pyro.sample(f"{who}word_{i}", dist.Categorical(words), obs=said.word[i])
            scale = (at[f"{who}slot_scale"][0] ** 2 + min_scale**2).sqrt()
            for c in pyro.markov(_rows_of(said.candidate_turn, t)):
                k = pyro.sample(f"{who}slot_{c}", dist.Categorical(at[f"{who}slot_weights"][d]))
                values, mean = at[f"{who}slot_values"][k], at[f"{who}slot_mean"][k]
                pyro.sample(f"{who}value_{c}", dist.Categorical(values), obs=said.value[c])
                for j, table in enumerate(at[f"{who}slot_context"]):
                    pyro.sample(f"{who}context_{c}_{j}", dist.Categorical(table[k]), obs=said.context[c, j])
                pyro.sample(
                    f"{who}embedding_{c}", dist.Normal(mean, scale).to_event(1), obs=said.embedding[c]
                )


def enumerated_log_likelihood(model: HMMModel, batch: Batch) -> Tensor:
    """Return each dialogue's log density, shape (N,), with Pyro summing out the discrete sites."""
    elbo, story = TraceEnum_ELBO(max_plate_nesting=0), config_enumerate(enumerated_model)
    return torch.tensor([-elbo.loss(story, lambda *_: None, model, one) for one in batch.chunks(1)])


def _rows_of(turn: Tensor, t: int) -> list[int]:
    return (turn == t).nonzero()[:, 0].tolist()
