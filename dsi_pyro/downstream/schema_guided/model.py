"""`SchemaTracker`: a trained schema-guided tracker, and its run."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing
from dsi_pyro.corpus.seen import require_unseen
from dsi_pyro.downstream.common.encoders import recorded_encoder
from dsi_pyro.downstream.common.storage import restore_network, stored_data, system_run
from dsi_pyro.downstream.schema_guided.inputs import Reader
from dsi_pyro.downstream.schema_guided.labels import labelled
from dsi_pyro.downstream.schema_guided.network import SchemaNetwork
from dsi_pyro.downstream.schema_guided.run_format import SCHEMA_TRACKER
from dsi_pyro.downstream.schema_guided.schema import (
    SchemaLike,
    Services,
    listed_services,
    read_schema,
    services_of,
)
from dsi_pyro.downstream.schema_guided.scores import SchemaScores, score_frames
from dsi_pyro.downstream.schema_guided.tracking import Tracking
from dsi_pyro.evaluation import Evaluation, score
from dsi_pyro.evaluation.alignment import require_gold
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction
from dsi_pyro.text.pretrained import load_pretrained

DIALOGUES_PER_CHUNK = 64

_log = logging.getLogger("dsi_pyro")


@dataclass(frozen=True, repr=False, eq=False)
class SchemaTracker:
    """What `train_schema` returns.

    Attributes
    ----------
    network : SchemaNetwork
    reader : Reader
    architecture : str
    encoder : dict
        The ``name``, ``layers`` and ``fingerprint`` of the pretrained encoder.
    schema : tuple of Service
        What it tracks. At first, the schema that it was last trained on.
    seen : frozenset of str
        The names of the services that it has learned from.
    learned : frozenset of str
        The `signatures` of the dialogues that it has learned from.
    knows_intents, knows_requests : bool
        Whether it has had such labels. If not, its predictions have none.
    plain_readout : bool
        Take each head's answer as it is, as the paper does: with no offset for the sampled negatives, no
        intent below 0.5, and no contest between slots for one span. It is not saved.
    """

    network: SchemaNetwork
    reader: Reader
    architecture: str
    encoder: dict[str, Any]
    schema: Services
    seen: frozenset[str] = frozenset()
    learned: frozenset[str] = frozenset()
    knows_intents: bool = False
    knows_requests: bool = False
    plain_readout: bool = False

    def with_schema(self, schema: SchemaLike) -> SchemaTracker:
        """Return this tracker for another schema, which it need never have seen. See `read_schema`."""
        return replace(self, schema=read_schema(schema))

    def predict(self, dialogues: Iterable[Dialogue]) -> list[DialoguePrediction]:
        """Return every user turn's update, state, requests and intents. None looks at a later turn.

        A dialogue's ``services``, if it has them, limit the schema.

        Raises
        ------
        DSIError
            If that leaves no dialogue a service.
        """
        return list(self.stream(dialogues))

    def stream(self, dialogues: Iterable[Dialogue]) -> Iterator[DialoguePrediction]:
        """Yield the predictions one dialogue at a time."""
        corpus = Corpus.of(dialogues)
        self._check_services(corpus)
        coming = iter(corpus)
        while chunk := list(islice(coming, DIALOGUES_PER_CHUNK)):
            texts = [(dialogue.exchanges(), services_of(dialogue, self.schema)) for dialogue in chunk]
            tracked = Tracking(self.network, self.reader, self.plain_readout).run(texts)
            for dialogue, turns in zip(chunk, tracked, strict=True):
                yield DialoguePrediction(dialogue.id, list(map(self._as_trained, turns)), dialogue)

    def evaluate(self, gold: Corpus) -> SchemaScores:
        """Score the predictions for dialogues that are labelled in the schema's terms.

        Raises
        ------
        DSIError
            If they have no states, the schema lacks one of their slots, or the tracker has learned from them.
        """
        require_gold(gold, "scored")
        require_unseen(self.learned, gold)
        labels = [labelled(dialogue, self.schema) for dialogue in gold]
        if not any(turn and turn.concerned for dialogue in labels for turn in dialogue.turns):
            raise DSIError("the scored dialogues' gold states are all empty")
        return score_frames(labels, self.stream(gold), self.seen)

    def evaluate_named(self, gold: Corpus, name_on: Corpus) -> Evaluation:
        """Score it as a fit is scored, once its slots have been given gold names on other dialogues."""
        require_gold(gold, "scored")
        require_gold(name_on, "naming")
        require_unseen(self.learned, gold)
        return Evaluation(score(gold, self.predict(gold), (name_on, self.predict(name_on))), {})

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, which `load_schema_tracker` reads. The arguments are those of `Fit.save`."""
        data = {
            "architecture": self.architecture,
            "encoder": self.encoder,
            "schema": [service.to_json() for service in self.schema],
            "seen": sorted(self.seen),
            "learned": sorted(self.learned),
            "knows_intents": self.knows_intents,
            "knows_requests": self.knows_requests,
        }
        write_run(system_run(SCHEMA_TRACKER, data, model=self.network.stored_weights()), path, overwrite)

    def __repr__(self) -> str:
        slots = sum(len(service.slots) for service in self.schema)
        return f"SchemaTracker({self.architecture} encoder, {len(self.schema):,} services, {slots:,} slots)"

    def _as_trained(self, turn: TurnPrediction) -> TurnPrediction:
        requests, intents = turn.requests * self.knows_requests, turn.intents if self.knows_intents else {}
        return replace(turn, requests=requests, intents=intents)

    def _check_services(self, corpus: Corpus) -> None:
        known = {fold(service.name) for service in self.schema}
        unknown = sorted(
            {name for each in corpus for name in listed_services(each) if fold(name) not in known}
        )
        if unknown and not any(services_of(dialogue, self.schema) for dialogue in corpus):
            raise DSIError(
                f'the schema has none of the dialogues\' "services" ({listing(unknown)}): '
                "give theirs with --schema (with_schema), or take that key out of the dialogues"
            )
        if unknown:
            _log.warning("These services are not in the schema, and are not tracked: %s.", listing(unknown))


def load_schema_tracker(
    path: PathLike, *, encoder: PathLike | None = None, device: Device = None
) -> SchemaTracker:
    """Load what `SchemaTracker.save` or ``dsi-pyro train-schema`` wrote. Options are `load_tracker`'s."""
    return from_run(read_run(path, SCHEMA_TRACKER), encoder=encoder, device=device)


def from_run(run: Run, *, encoder: PathLike | None = None, device: Device = None) -> SchemaTracker:
    """Build the tracker that a run holds."""
    place, data = choose_device(device), stored_data(run)
    recorded = data["encoder"]
    name, pretrained = recorded_encoder(run, encoder, lambda name: load_pretrained(name, recorded["layers"]))
    return SchemaTracker(
        restore_network(run, lambda: SchemaNetwork(data["architecture"], pretrained.network), place),
        Reader(pretrained.tokenizer),
        data["architecture"],
        recorded | {"name": name},
        read_schema(data["schema"]),
        frozenset(data["seen"]),
        frozenset(data["learned"]),
        data["knows_intents"],
        data["knows_requests"],
    )
