"""A span tagger that learns from labels alone: the baseline that a fit with labels should beat."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange, GoldState
from dsi_pyro.evaluation.alignment import require_gold
from dsi_pyro.states.equality import matches
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction, Update, accumulate
from dsi_pyro.states.sentences import last_question
from dsi_pyro.text.encoder import Encoder, Span
from dsi_pyro.training import Schedule, epoch_of, train

WIDTH, DROPOUT = 96, 0.3
BATCH_TURNS, LEARNING_RATE = 16, 3e-3
PREDICTED_TURNS = 256
"""The turns in one batch of prediction."""

# A run of digits, one Chinese or Japanese character, or a run of other letters.
_WORD = re.compile(r"\d+|[\u3040-\u9fff]|[^\W\d\u3040-\u9fff]+")


class EncodedTurn(NamedTuple):
    """What the tagger reads of a user turn with n tokens.

    Attributes
    ----------
    tokens : Tensor, shape (n, H)
    offsets : Tensor, shape (n, 2)
    question : Tensor, shape (H,)
        The mean vector of the agent's last question, or zeros if the agent said nothing.
    """

    tokens: Tensor
    offsets: Tensor
    question: Tensor


class TurnVectors:
    """An encoder's frozen vectors of turns. Each text is encoded once, so taggers can share them."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._messages: dict[str, tuple[Tensor, Tensor]] = {}
        self._questions: dict[str, Tensor] = {"": torch.zeros(encoder.width)}

    def __call__(self, exchanges: Sequence[Exchange]) -> list[EncodedTurn]:
        """Return what the tagger reads of each exchange."""
        questions = [last_question(each.system) for each in exchanges]
        new = sorted(set(questions) - self._questions.keys())
        means = self.encoder.encode(new, [[(0, len(text))] for text in new])
        self._questions.update(zip(new, torch.from_numpy(means), strict=True))
        new = sorted({each.user for each in exchanges} - self._messages.keys())
        with torch.no_grad():
            for text, (vectors, offsets) in zip(new, self.encoder.tokens(new), strict=True):
                self._messages[text] = vectors.half().cpu(), offsets
        return [
            EncodedTurn(*self._messages[each.user], self._questions[question])
            for each, question in zip(exchanges, questions, strict=True)
        ]


class TaggerNetwork(nn.Module):
    """A bidirectional GRU. A token's tag is 0 outside any value, and k + 1 in one of slot k."""

    def __init__(self, encoder_width: int, slots: int) -> None:
        super().__init__()
        self.token = nn.Linear(encoder_width, WIDTH)
        self.question = nn.Linear(encoder_width, WIDTH, bias=False)
        self.recurrent = nn.GRU(WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.tags = nn.Linear(2 * WIDTH, slots + 1)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, turns: Sequence[EncodedTurn]) -> Tensor:
        """Return the logits of the tags of all the turns' N tokens, in order, shape (N, K + 1)."""
        lengths = torch.tensor([len(turn.tokens) for turn in turns])
        tokens = self.token(self.dropout(torch.cat([turn.tokens for turn in turns]).float()))
        questions = self.question(self.dropout(torch.stack([turn.question for turn in turns])))
        inputs = (tokens + questions.repeat_interleave(lengths, dim=0)).split(lengths.tolist())
        packed = pack_padded_sequence(pad_sequence(inputs, True), lengths, True, enforce_sorted=False)
        hidden, _ = pad_packed_sequence(self.recurrent(packed)[0], batch_first=True)
        return self.tags(self.dropout(hidden[torch.arange(hidden.shape[1]) < lengths[:, None]]))


@dataclass(frozen=True)
class Tagger:
    """A trained tagger, from `train_tagger`. It sets a slot to words of the user's, and never clears one."""

    vectors: TurnVectors
    network: TaggerNetwork
    slots: list[str]

    def predict(self, corpus: Iterable[Dialogue]) -> list[DialoguePrediction]:
        """Return every user turn's update and state, under the labels' names."""
        dialogues = list(corpus)
        updates = self._updates([each for dialogue in dialogues for each in dialogue.exchanges()])
        predictions = []
        for dialogue in dialogues:
            turns: list[TurnPrediction] = []
            for _, update in zip(dialogue.user_turns, updates, strict=False):
                turns.append(TurnPrediction(update, accumulate(turns[-1].state if turns else {}, update)))
            predictions.append(DialoguePrediction(dialogue.id, turns))
        return predictions

    def _updates(self, exchanges: list[Exchange]) -> Iterator[Update]:
        for start in range(0, len(exchanges), PREDICTED_TURNS):
            batch = exchanges[start : start + PREDICTED_TURNS]
            turns = self.vectors(batch)
            with torch.no_grad():
                tags = self.network(turns).softmax(1).split([len(turn.tokens) for turn in turns])
            for exchange, turn, own in zip(batch, turns, tags, strict=True):
                spans = _tagged_spans(exchange.user, turn.offsets, own)
                yield {self.slots[k]: exchange.user[a:b].lower() for k, (a, b) in spans.items()}


def train_tagger(
    labelled: Corpus,
    vectors: TurnVectors,
    *,
    seed: int = 0,
    steps: int | None = None,
    progress: bool | None = None,
) -> Tagger:
    """Train a tagger to find the values that each labelled turn sets, where the user says them.

    Parameters
    ----------
    labelled : Corpus
        Its user turns that have a state are the examples.
    vectors : TurnVectors
    seed : int
    steps : int, optional
        By default, 30 times the square root of the number of examples.
    progress : bool, optional
        Whether to show a bar. By default there is one in a terminal or a notebook.
    """
    require_gold(labelled, "training")
    exchanges, updates = zip(*(pair for each in labelled for pair in _examples(each)), strict=True)
    slots = sorted({slot for update in updates for slot in update})
    turns = vectors(exchanges)
    tags = [
        _tags(exchange.user, turn.offsets, update, slots)
        for exchange, turn, update in zip(exchanges, turns, updates, strict=True)
    ]
    lengths = torch.tensor([len(each) for each in tags])

    def loss(batch: Tensor) -> Tensor:
        rows = batch.tolist()
        return cross_entropy(network([turns[row] for row in rows]), torch.cat([tags[row] for row in rows]))

    with seeded(seed):
        network = TaggerNetwork(vectors.encoder.width, len(slots))
        train(
            network,
            loss,
            lambda: epoch_of(torch.arange(len(turns)), BATCH_TURNS, lengths),
            [torch.optim.AdamW(network.parameters(), LEARNING_RATE)],
            Schedule(steps or math.ceil(30 * math.sqrt(len(turns)))),
            inputs=(),
            max_norm=1.0,
            progress=progress,
        )
    return Tagger(vectors, network, slots)


def find_value(text: str, spellings: Sequence[str]) -> Span | None:
    """Return the last stretch of whole words that is one of the spellings, or failing that, matches one."""
    words = [word.span() for word in _WORD.finditer(text)]
    longest = 1 + max(len(_WORD.findall(spelling)) for spelling in spellings)
    spans = [(start, end) for i, (start, _) in enumerate(words) for _, end in words[i : i + longest]]
    exact = {spelling.casefold() for spelling in spellings}
    if found := [span for span in spans if text[slice(*span)].casefold() in exact]:
        return max(found, key=lambda span: (span[1], -span[0]))
    near = [span for span in spans if matches(text[slice(*span)], spellings)]
    return min(near, key=lambda span: (span[1] - span[0], -span[0]), default=None)


def _examples(dialogue: Dialogue) -> Iterator[tuple[Exchange, GoldState]]:
    """Yield each labelled turn, with the part of its state that is new since the last labelled turn."""
    held: GoldState = {}
    for exchange, turn in zip(dialogue.exchanges(), dialogue.user_turns, strict=True):
        if (state := turn.state) is not None:
            yield exchange, {slot: v for slot, v in state.items() if set(v).isdisjoint(held.get(slot, ()))}
            held = state


def _tags(text: str, offsets: Tensor, update: GoldState, slots: list[str]) -> Tensor:
    """Return the tags of a turn's n tokens, shape (n,)."""
    tags = torch.zeros(len(offsets), dtype=torch.long)
    for slot, spellings in update.items():
        if span := find_value(text, spellings):
            tags[(offsets[:, 0] < span[1]) & (offsets[:, 1] > span[0])] = slots.index(slot) + 1
    return tags


def _tagged_spans(text: str, offsets: Tensor, probabilities: Tensor) -> dict[int, Span]:
    """Tag each word by the mean of its tokens, and return each slot's run of words with the most probability.

    The tokens' `offsets` have shape (n, 2), and their tags' `probabilities` (n, K + 1).
    """
    words = [word.span() for word in _WORD.finditer(text)]
    starts, ends = torch.tensor(words).view(-1, 2).T[:, :, None]
    inside = ((offsets[:, 0] < ends) & (offsets[:, 1] > starts)).float()
    best = (inside @ probabilities / inside.sum(1, keepdim=True).clamp(min=1)).max(1)
    tagged = zip(best.indices.tolist(), best.values.tolist(), words, strict=True)
    runs = [(tag, list(run)) for tag, run in groupby(tagged, lambda word: word[0]) if tag]
    runs.sort(key=lambda run: sum(probability for _, probability, _ in run[1]))
    return {tag - 1: (run[0][2][0], run[-1][2][1]) for tag, run in runs}
