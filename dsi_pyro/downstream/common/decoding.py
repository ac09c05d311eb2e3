"""Writing a text token by token: greedily, or by nucleus sampling."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch
from torch import Tensor

from dsi_pyro.core.devices import seeded_on
from dsi_pyro.core.randomness import seeded

REPEAT_TOKENS = 4
"""No run of this many tokens is written twice, since a model that has repeated itself tends to go on."""


def next_tokens(logits: Tensor, top_p: float | None = None) -> Tensor:
    """Choose B tokens from logits of shape (B, V).

    Without `top_p`, each is the likeliest. With it, each is drawn from the fewest tokens that together have
    that much probability.
    """
    if top_p is None:
        return logits.argmax(-1)
    ordered, tokens = logits.softmax(-1).sort(descending=True)
    nucleus = ordered * (ordered.cumsum(-1) - ordered < top_p)
    return tokens.gather(-1, nucleus.multinomial(1)).squeeze(-1)


@torch.no_grad()
def decode(
    logits: Callable[[Tensor], Tensor],
    start: Tensor,
    end: int,
    max_tokens: int,
    top_p: float | None = None,
    source: Tensor | None = None,
) -> list[list[int]]:
    """Write B texts with a network that `transformers` cannot generate from. None loops.

    Parameters
    ----------
    logits : callable
        Takes the tokens so far, shape (B, n), and returns the logits of the next ones, shape (B, V). It is
        called once for each n in turn, so it may keep a cache.
    start : Tensor, shape (B,)
    end : int
        The token that ends a text.
    max_tokens : int
    top_p : float, optional
        As for `next_tokens`.
    source : Tensor, shape (B, S), optional
        Tokens that the texts may copy. A run of those may be repeated, or a name would be cut short.

    Returns
    -------
    list of list of int
        The texts, without their first token and without `end`.
    """
    tokens, allowed = start[:, None], _without_repeats(end, source)
    for _ in range(max_tokens):
        tokens = torch.cat([tokens, next_tokens(allowed(tokens, logits(tokens)), top_p)[:, None]], 1)
        if (tokens[:, 1:] == end).any(1).all():
            break
    return _until(end, tokens[:, 1:])


def generate(
    model: Any, prompts: Tensor, end: int, max_tokens: int, top_p: float | None = None, **inputs: Any
) -> list[list[int]]:
    """Continue B prompts, shape (B, n), with a language model of `transformers`.

    `inputs` go to the model, such as the ``attention_mask`` of prompts that are padded on the left. The other
    arguments and the result are as for `decode`, but repeats are allowed.
    """
    sampling = {"do_sample": False} if top_p is None else {"do_sample": True, "top_p": top_p, "top_k": 0}
    inputs = {"attention_mask": torch.ones_like(prompts)} | inputs
    tokens = model.generate(
        prompts, max_new_tokens=max_tokens, eos_token_id=end, pad_token_id=end, **sampling, **inputs
    )
    return _until(end, tokens[:, prompts.shape[1] :])


@contextmanager
def seeded_sampling(device: torch.device, seed: int) -> Iterator[None]:
    """Make a block's draws repeat on any device, and leave the caller's generators as they were."""
    with seeded(seed), seeded_on(device, seed):
        yield


def _without_repeats(end: int, source: Tensor | None) -> Callable[[Tensor, Tensor], Tensor]:
    """Return a function of tokens (B, n) and logits (B, V) that forbids completing an earlier run."""
    from transformers import EncoderNoRepeatNGramLogitsProcessor, NoRepeatNGramLogitsProcessor

    repeats: Any = NoRepeatNGramLogitsProcessor(REPEAT_TOKENS)
    copies: Any = source is not None and EncoderNoRepeatNGramLogitsProcessor(REPEAT_TOKENS, cast(Any, source))

    def allowed(tokens: Tensor, logits: Tensor) -> Tensor:
        kept = repeats(tokens, logits.clone())
        kept[:, end] = logits[:, end]  # a text that has ended goes on until the others do
        return torch.where(copies(tokens, torch.zeros_like(logits)).isinf(), logits, kept) if copies else kept

    return allowed


def _until(end: int, tokens: Tensor) -> list[list[int]]:
    return [row[: row.index(end)] if end in row else row for row in tokens.tolist()]
