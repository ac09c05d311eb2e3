"""`Space`: an adapted model, which compares turns and ranks and writes replies, and its run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Annotated, Any

import pandas as pd
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from dsi_pyro.core.devices import Device, gpu_failures_named
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.settings import Natural, check, must_be
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import require_unseen
from dsi_pyro.downstream.common.decoding import seeded_sampling
from dsi_pyro.downstream.common.pieces import to_text
from dsi_pyro.downstream.common.replies import by_dialogue
from dsi_pyro.downstream.common.storage import restore_network, stored_data, system_run
from dsi_pyro.downstream.space.backbone import Backbone, Segment
from dsi_pyro.downstream.space.data import (
    LONGEST,
    Message,
    context_of,
    context_segment,
    examples_of,
    message_of,
    tidy_texts,
)
from dsi_pyro.downstream.space.network import SpaceNetwork
from dsi_pyro.downstream.space.run_format import SPACE
from dsi_pyro.downstream.space.scores import ranked_first, true_replies
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run
from dsi_pyro.text.adapted import encoder_in, with_encoder

BLANK = "[value]"
"""What a written reply has in place of an identifier or a rare word."""
CPU_BATCH, GPU_BATCH, DIALOGUES_PER_CHUNK = 32, 512, 500

Histories = Sequence[Sequence[Message]]


@dataclass(frozen=True, repr=False, eq=False)
class Space:
    """What `pretrain` and `train_replies` return. Nothing that it gives for a turn depends on a later one.

    Attributes
    ----------
    network : SpaceNetwork
    context : int
        The pieces of context that it reads.
    learned : frozenset of str
        The `signatures` of the dialogues that it was trained on.
    knows_replies : bool
        Whether any of them had a reply, and a loss learned from it.
    """

    network: SpaceNetwork
    context: int
    learned: frozenset[str] = frozenset()
    knows_replies: bool = True

    def understanding(self, dialogues: Corpus) -> Tensor:
        """Return u, a unit vector for what each of T user turns means in its context: shape (T, H)."""
        return torch.cat([self._vectors(histories, 1) for histories in self._histories(dialogues)])

    def policy(self, dialogues: Corpus) -> Tensor:
        """Return p, a unit vector for the reply that each of T user turns calls for: shape (T, H)."""
        self._require_replies()
        return torch.cat([self._vectors(histories, 2) for histories in self._histories(dialogues)])

    def text_vectors(self, texts: Sequence[str], by_system: bool) -> Tensor:
        """Return the unit vectors (N, H) of N texts that are read alone: r for replies, and else u."""
        tokenizer = self.network.backbone.tokenizer
        return self._vectors([[message_of(tokenizer, text, by_system)] for text in tidy_texts(texts)], 1)

    def similar_turns(self, dialogues: Corpus, text: str, count: int = 10) -> pd.DataFrame:
        """Return the user turns that are most like a text: ``dialogue``, ``turn``, ``text`` and ``score``.

        The score is a cosine. The texts are as they were typed, with nothing masked.
        """
        check(Natural, count=count)
        scores = self.understanding(dialogues) @ self.text_vectors([text], False)[0]
        table = _turn_table(dialogues).assign(score=scores.numpy())
        return table.nlargest(count, "score").reset_index(drop=True)

    def rank(self, dialogues: Corpus, replies: Sequence[str], top: int = 3) -> pd.DataFrame:
        """Return the `top` of these replies for each user turn.

        The table has a row for each: ``dialogue``, ``turn``, ``text``, ``rank`` from 1, ``reply``, and
        ``score``, the cosine of p and r. The texts are as they were typed, with nothing masked.
        """
        check(Natural, top=top)
        distinct = [reply for reply in dict.fromkeys(tidy_texts(replies)) if reply]
        if isinstance(replies, str) or not distinct:
            raise DSIError("give a list of one or more replies to rank")
        top, candidates = min(top, len(distinct)), self.text_vectors(distinct, True)
        best = [(p @ candidates.T).topk(top) for p in self.policy(dialogues).split(GPU_BATCH)]
        scores, chosen = (torch.cat(part).flatten().tolist() for part in zip(*best, strict=True))
        turns = _turn_table(dialogues)
        rows = turns.loc[turns.index.repeat(top)].reset_index(drop=True)
        return rows.assign(rank=rows.index % top + 1, reply=[distinct[i] for i in chosen], score=scores)

    def respond(self, dialogues: Corpus, top_p: float | None = None, seed: int = 0) -> list[list[str]]:
        """Write a reply to each user turn of each dialogue: greedily, or with `top_p` by nucleus sampling.

        A reply has `BLANK` where the agents write an identifier or a rare word.
        """
        check(Annotated[float | None, Field(gt=0, le=1), must_be("above 0 and at most 1")], top_p=top_p)
        self._require_replies()
        backbone, replies = self.network.backbone, []
        with seeded_sampling(backbone.device, seed):
            for histories in self._histories(dialogues):
                replies += in_batches(
                    backbone, histories, self.context, lambda x: self.network.write(x, LONGEST, top_p)
                )
        return by_dialogue(dialogues, (_with_blanks(backbone.tokenizer, pieces) for pieces in replies))

    def ranking_score(self, dialogues: Corpus) -> float:
        """Return the per cent of user turns for which the true reply is ranked first among 100.

        The other 99 are replies to random turns of these dialogues. Training dialogues are refused.
        """
        require_unseen(self.learned, dialogues)
        texts = list((true := true_replies(dialogues)).values())
        return ranked_first(self.policy(dialogues)[list(true)], self.text_vectors(texts, True), texts)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, which `load_space` reads. The arguments are those of `Fit.save`."""
        backbone = self.network.backbone
        data = {
            "context": self.context,
            "prompt": backbone.prompts.shape[1],
            "vocabulary": list(self.network.counts),
            "learned": sorted(self.learned),
            "knows_replies": self.knows_replies,
        }
        run = system_run(SPACE, data, model=self.network.stored_weights())
        write_run(with_encoder(run, backbone.tokenizer, backbone.bert), path, overwrite)

    def __repr__(self) -> str:
        layers = self.network.backbone.bert.config.num_hidden_layers
        return f"Space({layers} layers, {len(self.network.counts):,} word pieces)"

    def _histories(self, dialogues: Corpus) -> Iterator[Histories]:
        for start in range(0, max(1, len(dialogues)), DIALOGUES_PER_CHUNK):
            chunk = dialogues[start : start + DIALOGUES_PER_CHUNK]
            yield [history for history, _ in examples_of(self.network.backbone.tokenizer, chunk)]

    def _vectors(self, histories: Histories, prompts: int) -> Tensor:
        return unit_vectors(self.network.backbone, histories, self.context, prompts)

    def _require_replies(self) -> None:
        if not self.knows_replies:
            raise DSIError("this model has learned from no reply: give it dialogues with train-replies")


def unit_vectors(backbone: Backbone, histories: Histories, limit: int, prompts: int = 1) -> Tensor:
    """Return u, or with both prompts p, for N histories: shape (N, H), on the CPU."""

    def read(context: Segment) -> Tensor:
        hidden = backbone(context, prompts)
        return functional.normalize(hidden.policy if prompts == 2 else hidden.understanding).cpu()

    rows = in_batches(backbone, histories, limit, read)
    return torch.stack(rows) if rows else torch.empty(0, backbone.prompts.shape[2])


@torch.no_grad()
def in_batches(
    backbone: Backbone, histories: Histories, limit: int, function: Callable[[Segment], Any]
) -> list[Any]:
    """Apply a function to batches of contexts of like length. Return its result for each, in their order."""
    contexts = [context_of(backbone.tokenizer, history, limit) for history in histories]
    order = sorted(range(len(contexts)), key=lambda row: len(contexts[row]))
    size, results = CPU_BATCH if backbone.device.type == "cpu" else GPU_BATCH, dict[int, Any]()
    with gpu_failures_named():
        for rows in (order[start : start + size] for start in range(0, len(order), size)):
            batch = context_segment([contexts[row] for row in rows], backbone.device)
            results.update(zip(rows, function(batch), strict=True))
    return [results[row] for row in range(len(contexts))]


def load_space(path: PathLike, *, device: Device = None) -> Space:
    """Load a run of ``pretrain`` or ``train-replies``. It holds its encoder, and no code in it is ever run.

    Raises
    ------
    DSIError
        If the run is missing, damaged or of another kind.
    """
    return from_run(read_run(path, SPACE), device=device)


def from_run(run: Run, *, device: Device = None) -> Space:
    """Build the model that a run holds."""
    data = stored_data(run)

    def build() -> SpaceNetwork:
        return SpaceNetwork(Backbone(*encoder_in(run), data["prompt"]), dict.fromkeys(data["vocabulary"], 0))

    network = restore_network(run, build, device)
    return Space(network, data["context"], frozenset(data["learned"]), data["knows_replies"])


def _turn_table(dialogues: Corpus) -> pd.DataFrame:
    rows = [(d.id, number, turn.text) for d in dialogues for number, turn in enumerate(d.user_turns)]
    return pd.DataFrame(rows, columns=["dialogue", "turn", "text"])


def _with_blanks(tokenizer: Any, pieces: list[int]) -> str:
    runs = groupby(pieces, lambda piece: piece == tokenizer.unk_token_id)
    text = " ".join(BLANK if blank else to_text(tokenizer, list(run)) for blank, run in runs)
    return re.sub(r"(?<=\]) (?=[.,!?;:)])", "", text)
