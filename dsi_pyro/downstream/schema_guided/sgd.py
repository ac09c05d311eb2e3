"""SGD as published, with the services' numbers and the intents, which `read` leaves out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, real_path
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Turn
from dsi_pyro.corpus.jsonl import parse_turn
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.readers.documents import json_values
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.sources import Source, open_sources
from dsi_pyro.corpus.splits import SplitFilter


def read_sgd(path: PathLike) -> Corpus:
    """Read one split of the Schema-Guided Dialogue dataset, with its labels in the terms of its schema.

    Parameters
    ----------
    path : path-like
        A folder such as ``data/sgd/train``, a zip of one, or one of its files.

    Raises
    ------
    DSIError
        If it has no dialogues, several splits, or a file of another form.
    """
    with open_sources(real_path(path), ReadOptions(), SplitFilter(None, str(path)), ReadReport()) as sources:
        if len({source.split for source in sources}) > 1:
            raise DSIError(f"{path} holds several splits, each with its own schema: name one's folder")
        corpus = Corpus(dialogue for source in sources for dialogue in _dialogues(source))
    if not corpus:
        raise DSIError(f"{path} has no dialogues")
    return corpus


def _dialogues(source: Source) -> Iterator[Dialogue]:
    for _, value in json_values(source):
        for number, record in enumerate(value if isinstance(value, list) else [value], 1):
            try:
                # SGD starts its ids afresh in each split.
                id_ = "/".join(filter(None, [source.split, record["dialogue_id"]]))
                yield Dialogue(id_, tuple(_turns(record)), {"services": record["services"]})
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise DSIError(f"{source}, dialogue {number} is not in SGD's form ({error!r:.80})") from None


def _turns(record: Mapping[str, Any]) -> Iterator[Turn]:
    held: dict[str, Mapping[str, Any]] = {}
    for entry in record["turns"]:
        turn = {"speaker": entry["speaker"], "text": entry["utterance"]}
        frames = {frame["service"]: frame for frame in entry["frames"]}
        if states := {service: frame["state"] for service, frame in frames.items() if "state" in frame}:
            held |= {service: state["slot_values"] for service, state in states.items()}
            turn["state"] = {
                f"{name}-{slot}": said for name, own in held.items() for slot, said in own.items()
            }
            turn["requests"] = [
                f"{name}-{slot}" for name, own in states.items() for slot in own["requested_slots"]
            ]
            turn["intents"] = {name: own["active_intent"] for name, own in states.items()}
        else:
            acts = ((name, act) for name, frame in frames.items() for act in frame["actions"])
            turn["acts"] = sorted(
                {f"{name}-{act['act'].lower()}-{act['slot'] or 'none'}" for name, act in acts}
            )
        yield parse_turn(turn)
