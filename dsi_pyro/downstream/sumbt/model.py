"""`BeliefTracker`: a trained SUMBT, with its encoder and its ontology, and its run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import pandas as pd
import torch
from torch import Tensor, nn

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange
from dsi_pyro.corpus.report import listing
from dsi_pyro.corpus.seen import require_unseen
from dsi_pyro.downstream.common.encoders import recorded_encoder
from dsi_pyro.downstream.common.identifiers import identifier_spans
from dsi_pyro.downstream.common.storage import (
    restore_network,
    restore_weights,
    stored_data,
    system_run,
    trained_weights,
)
from dsi_pyro.downstream.sumbt.data import Ontology
from dsi_pyro.downstream.sumbt.network import HEADS, SUMBT
from dsi_pyro.downstream.sumbt.run_format import TRACKER
from dsi_pyro.downstream.sumbt.token_space import TokenSpace, text_of
from dsi_pyro.evaluation import Evaluation, score
from dsi_pyro.evaluation.alignment import require_gold
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run
from dsi_pyro.runs.tensors import to_tensors
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction, Update
from dsi_pyro.text.encoder import load_encoder
from dsi_pyro.text.languages import load_language
from dsi_pyro.text.private import Masker

DIALOGUES_PER_CHUNK, TURNS_PER_BATCH = 256, 200


@dataclass(frozen=True, repr=False, eq=False)
class BeliefTracker:
    """What `train_tracker` returns.

    Attributes
    ----------
    space : TokenSpace
        The frozen encoder and its whitening.
    network : SUMBT
    tuned : torch.nn.Module or None
        The trained copy of the encoder's layers that reads the turns, if there is one.
    ontology : mapping of str to tuple of str
        The slots, and the values that each can be given.
    learned : frozenset of str
        The `signatures` of the dialogues whose gold or induced states it was trained on.
    gold_names : bool
        Whether it was trained on gold states, and so has their slots' names.
    copying : frozenset of str
        The slots that can also take any identifier that the dialogue has had so far.
    masker : Masker, optional
        What a plot may show of a text. A version 1 run has none, and its plots mask only identifiers.
    """

    space: TokenSpace
    network: SUMBT
    tuned: nn.Module | None = None
    ontology: Ontology = field(default_factory=dict)
    learned: frozenset[str] = frozenset()
    gold_names: bool = False
    copying: frozenset[str] = frozenset()
    masker: Masker | None = None

    def with_values(self, values: Mapping[str, Iterable[str]]) -> BeliefTracker:
        """Return this tracker with more slots or values, as in ``{"day": ["today"]}``.

        Names that differ only in case, hyphens or underscores are one query, so the new one replaces the old.
        """
        names: dict[str, str] = {}
        for slot in values:
            if (twin := names.setdefault(_query(str(slot)).casefold(), slot)) != slot:
                raise DSIError(f"the slots {twin!r} and {slot!r} read alike to the tracker: rename one")
        ontology = {names.get(_query(slot).casefold(), slot): known for slot, known in self.ontology.items()}
        for slot, given in values.items():
            added = [given] if isinstance(given, str) else list(given)
            if not added or not all(isinstance(text, str) for text in [slot, *added]):
                raise DSIError(f"the slot {slot!r} needs at least one value, and all must be text")
            ontology[slot] = tuple(dict.fromkeys([*ontology.get(slot, ()), *added]))
        copying = frozenset(names.get(_query(slot).casefold(), slot) for slot in self.copying)
        return replace(self, ontology=ontology, copying=copying)

    def without_identifiers(self) -> BeliefTracker:
        """Return this tracker with no identifier in its ontology. The slots that had any copy them."""
        ontology = {
            slot: tuple(value for value in values if not identifier_spans(value))
            for slot, values in self.ontology.items()
        }
        copying = {slot for slot, values in ontology.items() if values != self.ontology[slot]}
        return replace(self, ontology=ontology, copying=self.copying | copying)

    @cached_property
    def name_vectors(self) -> Tensor:
        """The vectors of the slots' names, shape (S, D)."""
        return self.space.phrases(list(map(_query, self.ontology)))

    @cached_property
    def value_vectors(self) -> Sequence[Tensor]:
        """For each slot, the vectors of its V values, shape (V, D)."""
        vectors = self.space.phrases([value for values in self.ontology.values() for value in values])
        return vectors.split([len(values) for values in self.ontology.values()])

    def predict(self, dialogues: Iterable[Dialogue]) -> list[DialoguePrediction]:
        """Return every user turn's update and state. No prediction looks at a later turn."""
        return list(self.stream(dialogues))

    def stream(self, dialogues: Iterable[Dialogue]) -> Iterator[DialoguePrediction]:
        """Yield the predictions one dialogue at a time."""
        coming = iter(dialogues)
        while chunk := list(islice(coming, DIALOGUES_PER_CHUNK)):
            texts = [dialogue.exchanges() for dialogue in chunk]
            waiting = sorted(
                (row for row, text in enumerate(texts) if text), key=lambda row: -len(texts[row])
            )
            tracked: dict[int, list[TurnPrediction]] = {}
            while waiting:
                size = max(1, TURNS_PER_BATCH // len(texts[waiting[0]]))
                rows, waiting = waiting[:size], waiting[size:]
                tracked.update(zip(rows, self._track([texts[row] for row in rows]), strict=True))
            for row, dialogue in enumerate(chunk):
                yield DialoguePrediction(dialogue.id, tracked.get(row, []), dialogue)

    def evaluate(self, gold: Corpus, name_on: Corpus | None = None) -> Evaluation:
        """Score the predictions for labelled dialogues, as a fit's are scored.

        Parameters
        ----------
        gold : Corpus
        name_on : Corpus, optional
            Other labelled dialogues, on which the slots get gold names if they don't have them.

        Raises
        ------
        DSIError
            If the tracker was trained on dialogues that are to be scored, or its slots need gold names.
        """
        require_gold(gold, "scored")
        require_unseen(self.learned, gold)
        slots = {slot for dialogue in gold for turn in dialogue.user_turns for slot in turn.state or ()}
        foreign = [slot for slot in self.ontology if slot not in slots]
        # Slots that were learned from gold states have gold names, even if few of them occur here.
        tolerated = len(self.ontology) - 1 if self.gold_names else len(self.ontology) / 2
        if name_on is None and len(foreign) > tolerated:
            raise DSIError(
                f"the gold states lack {len(foreign):,} of the tracker's slots ({listing(foreign)}): "
                "match them on other labelled dialogues, with --name-on (name_on=)"
            )
        naming = None if name_on is None else (name_on, self.predict(name_on))
        return Evaluation(score(gold, self.predict(gold), naming), {})

    @torch.no_grad()
    def attention(self, exchange: Exchange, labels: Exchange | None = None) -> pd.DataFrame:
        """Return the weights: a row for each slot and head, and a column for each speaker's token.

        The columns take their text from `labels`, such as the exchange as it is masked, if that is given.
        """
        batch = self.space.batch([[exchange]], self.tuned)
        weights = self.network.attention(batch, self.name_vectors).flatten(0, 1).cpu().numpy()
        text, offsets = text_of(labels or exchange), self.space.tokens([exchange])[0].offsets
        tokens = [text[start:end] for start, end in offsets.tolist()]
        speakers = ["user" if speaker else "system" for speaker in batch.speakers.tolist()]
        rows = pd.MultiIndex.from_product([list(self.ontology), range(HEADS)], names=["slot", "head"])
        return pd.DataFrame(
            weights, rows, pd.MultiIndex.from_arrays([speakers, tokens], names=["speaker", "token"])
        )

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, which `load_tracker` reads. The arguments are those of `Fit.save`."""
        encoder, masker, shared = self.space.encoder, self.masker, self.without_identifiers()
        data = {
            "encoder": {"name": encoder.name, "layers": encoder.layers, "fingerprint": encoder.fingerprint},
            "tuned": self.tuned is not None,
            "ontology": shared.ontology,
            "copying": sorted(shared.copying),
            "public": masker and {"language": masker.language.code, **masker.to_json()},
            "learned": sorted(self.learned),
            "gold_names": self.gold_names,
        }
        weights = {
            "model": self.network.stored_weights(),
            "whitening": {"mean": self.space.mean, "axes": self.space.axes},
        }
        if self.tuned is not None:
            weights["tuned_encoder"] = trained_weights(self.tuned)
        write_run(system_run(TRACKER, data, None, **weights), path, overwrite)

    def __repr__(self) -> str:
        return (
            f"BeliefTracker({len(self.ontology):,} slots, {sum(map(len, self.ontology.values())):,} values)"
        )

    @torch.no_grad()
    def _track(self, dialogues: list[list[Exchange]]) -> list[list[TurnPrediction]]:
        names = self.name_vectors.expand(len(dialogues), -1, -1)
        outputs = self.network(self.space.batch(dialogues, self.tuned), names)
        pairs = zip(outputs.unbind(1), self.value_vectors, strict=True)
        nearest = [self.network.logits(*pair).max(-1) for pair in pairs]
        logits, choices = (torch.stack(part, dim=1) for part in zip(*nearest, strict=True))  # (B, S, T)
        tracked = []
        for row, exchanges in enumerate(dialogues):
            copied = self._copies(exchanges, outputs[row], logits[row])
            turns: list[TurnPrediction] = []
            for chosen, copies in zip(choices[row].T.tolist(), copied, strict=False):
                known = zip(self.ontology.items(), chosen, strict=True)
                state = {slot: values[choice - 1] for (slot, values), choice in known if choice} | copies
                turns.append(TurnPrediction(_changes(turns[-1].state if turns else {}, state), state))
            tracked.append(turns)
        return tracked

    def _copies(self, exchanges: list[Exchange], outputs: Tensor, to_beat: Tensor) -> list[dict[str, str]]:
        """Return, for each exchange, the slots that are nearer to an identifier than to anything else.

        One dialogue's `outputs` have shape (S, T, D), and the ontology's best logits, `to_beat`, (S, T).
        """
        copies: list[dict[str, str]] = [{} for _ in exchanges]
        first_said: dict[str, int] = {}
        for turn, exchange in enumerate(exchanges if self.copying else ()):
            for text in exchange:
                for start, end in identifier_spans(text):
                    first_said.setdefault(text[start:end], turn)
        if not (values := list(first_said)):
            return copies
        unsaid = torch.tensor(list(first_said.values())) > torch.arange(outputs.shape[1])[:, None]
        logits = self.network.logits(outputs, self.space.phrases(values))[..., 1:]
        best, choices = logits.masked_fill(unsaid.to(logits.device), -torch.inf).max(-1)
        slots = list(self.ontology)
        for slot, turn in (best > to_beat)[:, : len(exchanges)].nonzero().tolist():
            if slots[slot] in self.copying:
                copies[turn][slots[slot]] = values[choices[slot, turn]]
        return copies


def load_tracker(path: PathLike, *, encoder: PathLike | None = None, device: Device = None) -> BeliefTracker:
    """Load a tracker's run. No code in its folder is ever run.

    Parameters
    ----------
    path : path-like
        The folder that `BeliefTracker.save` or ``dsi-pyro train-tracker`` wrote.
    encoder : str or path-like, optional
        The encoder's name or folder, if it has moved. Its weights must be those that the tracker had.
    device : str or torch.device, optional
        By default, a GPU if there is one.

    Raises
    ------
    DSIError
        If the run is missing, damaged or not a tracker's, or its encoder is missing or has other weights.
    """
    return from_run(read_run(path, TRACKER), encoder=encoder, device=device)


def from_run(run: Run, *, encoder: PathLike | None = None, device: Device = None) -> BeliefTracker:
    """Build the tracker that a run holds. The options are those of `load_tracker`."""
    place = choose_device(device)
    data = stored_data(run)
    recorded = data["encoder"]
    _, frozen = recorded_encoder(run, encoder, lambda name: load_encoder(name, recorded["layers"], place))
    whitening = to_tensors(run.tensors["whitening"])
    space = TokenSpace(frozen, whitening["mean"].to(place), whitening["axes"].to(place))
    network = restore_network(run, lambda: SUMBT(space.axes.shape[1]), place)
    tuned = frozen.tunable() if data["tuned"] else None
    if tuned is not None:
        restore_weights(run, "tuned_encoder", trained_weights(tuned))
    ontology = {slot: tuple(values) for slot, values in data["ontology"].items()}
    learned, copying, public = frozenset(data["learned"]), frozenset(data["copying"]), data["public"]
    masker = Masker.from_json(public, load_language(public["language"])) if public else None
    return BeliefTracker(space, network, tuned, ontology, learned, data["gold_names"], copying, masker)


def _query(slot: str) -> str:
    """Return the words that the encoder reads for a slot's name."""
    return " ".join(re.sub("[-_]", " ", slot).split())


def _changes(before: dict[str, str], after: dict[str, str]) -> Update:
    return {slot: after.get(slot) for slot in before | after if before.get(slot) != after.get(slot)}
