"""`IntentClassifier`: gives each user turn an intent or none, and its run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pandas as pd

from dsi_pyro.core.devices import Device
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Dialogue
from dsi_pyro.corpus.seen import require_unseen
from dsi_pyro.downstream.common.storage import restore_network, stored_data, system_run
from dsi_pyro.downstream.intents.data import labelled_turns, require_intents, words_of
from dsi_pyro.downstream.intents.network import IntentNetwork
from dsi_pyro.downstream.intents.predictions import COLUMNS, DialogueIntents, TurnIntent
from dsi_pyro.downstream.intents.run_format import INTENT_CLASSIFIER
from dsi_pyro.downstream.intents.scores import IntentScores
from dsi_pyro.downstream.intents.sheets import Source, read_intents
from dsi_pyro.downstream.space.backbone import Backbone
from dsi_pyro.downstream.space.data import message_of, tidy_texts
from dsi_pyro.downstream.space.model import DIALOGUES_PER_CHUNK
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run
from dsi_pyro.text.adapted import encoder_in, with_encoder


class HeldOut(NamedTuple):
    """How many examples had the right nearest intent when they were held out of training, and of how many."""

    right: int
    examples: int


@dataclass(frozen=True, repr=False, eq=False)
class IntentClassifier:
    """What `train_intents` returns. It reads each text alone, and keeps none of its examples.

    Attributes
    ----------
    network : IntentNetwork
    intents : tuple of str
    threshold : float
        A text whose cosine with every centroid is below this has no intent.
    held_out : HeldOut, optional
        There is none if it was trained with ``reject=0``.
    learned : frozenset of str
        The `signatures` of the dialogues that its examples came from.
    """

    network: IntentNetwork
    intents: tuple[str, ...]
    threshold: float
    held_out: HeldOut | None = None
    learned: frozenset[str] = frozenset()

    def classify(self, texts: str | Iterable[str]) -> pd.DataFrame:
        """Return a row for each text: ``text``, and the ``intent``, ``nearest`` and ``similarity``.

        ``intent`` is missing where none fits, and for a missing text. A Series keeps its index.
        """
        index = texts.index if isinstance(texts, pd.Series) else None
        texts = tidy_texts([texts] if isinstance(texts, str) else texts)
        turns = zip(texts, self._intents_of(texts), strict=True)
        rows = [[text, *(getattr(turn, name) for name in COLUMNS)] for text, turn in turns]
        return pd.DataFrame(rows, index, ["text", *COLUMNS])

    def predict(self, dialogues: Iterable[Dialogue]) -> list[DialogueIntents]:
        """Return, for each dialogue, a `TurnIntent` for each user turn."""
        return list(self.stream(dialogues))

    def stream(self, dialogues: Iterable[Dialogue]) -> Iterator[DialogueIntents]:
        """Yield the predictions one dialogue at a time."""
        coming = iter(dialogues)
        while chunk := list(islice(coming, DIALOGUES_PER_CHUNK)):
            turns = iter(self._intents_of([turn.text for dialogue in chunk for turn in dialogue.user_turns]))
            yield from (DialogueIntents(d.id, list(islice(turns, len(d.user_turns))), d) for d in chunk)

    def evaluate(self, gold: Source) -> IntentScores:
        """Score the labelled turns of any input of `read_intents`. An unknown intent should get none.

        Raises
        ------
        DSIError
            If no turn has an intent, or these are the training examples.
        """
        require_intents(gold := read_intents(gold))
        require_unseen(self.learned, gold)
        texts, labels = zip(*(pair for pair in labelled_turns(gold) if pair[1]), strict=True)
        names = {words_of(intent): intent for intent in self.intents}
        known = [names.get(words_of(label)) for label in labels]
        return IntentScores(self.classify(texts).assign(label=labels, gold=known))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, which `load_intent_classifier` reads. The arguments are those of `Fit.save`."""
        backbone = self.network.backbone
        data = {
            "intents": self.intents,
            "threshold": self.threshold,
            "held_out": self.held_out,
            "prompt": backbone.prompts.shape[1],
            "learned": sorted(self.learned),
        }
        run = system_run(INTENT_CLASSIFIER, data, model=self.network.stored_weights())
        write_run(with_encoder(run, backbone.tokenizer, backbone.bert), path, overwrite)

    def __repr__(self) -> str:
        return f"IntentClassifier({len(self.intents):,} intents)"

    def _intents_of(self, texts: Sequence[str]) -> list[TurnIntent]:
        messages = [message_of(self.network.backbone.tokenizer, text, False) for text in texts]
        cosines, numbers = self.network.cosines(messages).max(1)
        turns = []
        for message, cosine, number in zip(messages, cosines.tolist(), numbers.tolist(), strict=True):
            nearest = self.intents[number]
            intent = nearest if message.pieces and cosine >= self.threshold else None
            turns.append(TurnIntent({}, {}, intent=intent, nearest=nearest, similarity=round(cosine, 4)))
        return turns


def load_intent_classifier(path: PathLike, *, device: Device = None) -> IntentClassifier:
    """Load a run of ``train-intents``. It holds its encoder, and no code in it is ever run.

    Raises
    ------
    DSIError
        If the run is missing, damaged or of another kind.
    """
    return from_run(read_run(path, INTENT_CLASSIFIER), device=device)


def from_run(run: Run, *, device: Device = None) -> IntentClassifier:
    """Build the classifier that a run holds."""
    data = stored_data(run)
    intents, held_out = tuple(data["intents"]), data["held_out"] and HeldOut(*data["held_out"])
    network = restore_network(
        run, lambda: IntentNetwork(Backbone(*encoder_in(run), data["prompt"]), len(intents)), device
    )
    return IntentClassifier(network, intents, data["threshold"], held_out, frozenset(data["learned"]))
