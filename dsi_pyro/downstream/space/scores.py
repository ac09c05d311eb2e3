"""How well a model ranks and writes the replies of held-out dialogues."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from sacrebleu import BLEU
from torch import Tensor

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus

CANDIDATES = 100


def true_replies(dialogues: Corpus) -> dict[int, str]:
    """Return the system's replies, by the number of the user turn among all the corpus's."""
    texts = (reply for dialogue in dialogues for reply in dialogue.replies())
    if len(replies := {turn: text for turn, text in enumerate(texts) if text}) < 2:
        raise DSIError("the scored dialogues have fewer than two replies of the system")
    return replies


def ranked_first(queries: Tensor, vectors: Tensor, texts: Sequence[str]) -> float:
    """Return the per cent of T turns whose reply beats those of 99 random others, or of all if fewer.

    The turns' `queries` and their replies' `vectors` have shape (T, H). A tie loses, unless the rival has the
    same text.
    """
    numbers = {text: number for number, text in enumerate(texts)}
    order = torch.randperm(len(texts), generator=torch.Generator().manual_seed(0))
    queries, vectors, text = queries[order], vectors[order], torch.tensor([numbers[x] for x in texts])[order]
    own, first = (queries * vectors).sum(1), torch.ones(len(texts), dtype=torch.bool)
    for shift in range(1, min(CANDIDATES, len(texts))):
        first &= ((queries * vectors.roll(shift, 0)).sum(1) < own) | (text.roll(shift) == text)
    return 100 * first.float().mean().item()


def bleu(dialogues: Corpus, written: Sequence[Sequence[str]]) -> float:
    """Return the corpus BLEU of a reply to each user turn, against the true ones as typed, without case."""
    true, texts = true_replies(dialogues), [text for own in written for text in own]
    return BLEU(lowercase=True, force=True).corpus_score([texts[i] for i in true], [[*true.values()]]).score
