"""What the scripts that measure share: the public corpora in their splits, and fits that are whole."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dsi_pyro as dsi
from dsi_pyro.models import ModelSpec

NAMES = ("multiwoz", "sgd", "woz-en", "woz-it")
FIELD = ("star", "star3", "star3spoken", "coffee", "support", "crosswoz.zh")
"""Logs like users' own, which `dsi-pyro download` doesn't fetch. They have no test split."""
NAMING_DIALOGUES = 1500
"""On dev, MultiWOZ's slots are named on this many dialogues of train."""


@dataclass(frozen=True)
class Task:
    """Dialogues whose text is fitted, dialogues to name the slots on, and dialogues to score."""

    fitted: dsi.Corpus
    naming: dsi.Corpus
    scored: dsi.Corpus
    language: str = "en"


def load(folder: Path, name: str, final: bool) -> Task:
    """Return the test task if `final`, and otherwise the dev task.

    Parameters
    ----------
    folder : Path
        It holds ``multiwoz``, ``sgd`` and ``woz``, as ``dsi-pyro download`` leaves them. A split that is
        there as ``SPLIT.jsonl.gz`` (``en-SPLIT.jsonl.gz`` for WOZ) is read from that file, unless the
        publisher's own files, which have the gold requests, are in ``native`` beside it. A field corpus is
        ``field/NAME-a.jsonl.gz`` to name the slots on, and ``field/NAME-b.jsonl.gz`` to score.
    name : str
        One of `NAMES` or `FIELD`.
    final : bool
    """
    if name in FIELD:
        naming, scored = (dsi.read(folder / "field" / f"{name}-{half}.jsonl.gz") for half in "ab")
        return Task(dsi.Corpus([*naming, *scored]), naming, scored, name.partition(".")[2] or "en")
    corpus, _, language = name.partition("-")
    folder, held_out = folder / corpus, "test" if final else "dev"

    def read(split: str) -> dsi.Corpus:
        native = folder / "native" / f"{language or split}.zip"
        if native.exists():
            return dsi.read(f"{native}:{split}")
        converted = folder / (f"{language}-{split}.jsonl.gz" if language else f"{split}.jsonl.gz")
        if not converted.exists() and language not in ("", "en"):
            raise dsi.DSIError(f"{name} needs {converted} or {native}")
        return dsi.read(converted if converted.exists() else f"{folder}:{split}")

    if corpus == "sgd":  # its held-out splits have services that train lacks, so each is fitted on its own
        if (folder / f"{held_out}-a.jsonl.gz").exists() and not (folder / f"native/{held_out}.zip").exists():
            naming, scored = read(f"{held_out}-a"), read(f"{held_out}-b")
        else:
            whole = read(held_out)
            naming, scored = whole[::2], whole[1::2]
        return Task(dsi.Corpus([*naming, *scored]), naming, scored)
    train = read("train")
    if corpus == "woz":
        return Task(train, train, read(held_out), language)
    return Task(train, read("dev") if final else train[:NAMING_DIALOGUES], read(held_out))


def sgd_train(folder: Path) -> dsi.Corpus:
    """Return SGD train, which no task has."""
    converted = folder / "sgd" / "train.jsonl.gz"
    return dsi.read(converted if converted.exists() else f"{folder}/sgd:train")


def of_one_domain(corpus: dsi.Corpus, domain: str) -> dsi.Corpus:
    """Return the dialogues that are marked with this domain, or else whose slots all have it."""

    def is_own(dialogue: dsi.Dialogue) -> bool:
        if "domain" in dialogue.metadata:
            return dialogue.metadata["domain"] == domain
        slots = [slot.lower() for turn in dialogue.user_turns for slot in turn.state or ()]
        return bool(slots) and all(slot.startswith(domain) for slot in slots)

    return dsi.Corpus(filter(is_own, corpus))


def features(task: Task, model: ModelSpec | None = None, **settings: object) -> tuple[dsi.Features, ...]:
    """Featurise the fitted, the naming and the scored dialogues, encoding none of them twice."""
    fitted = dsi.featurize(task.fitted, model, language=task.language, **settings)
    place = {id(dialogue): i for i, dialogue in enumerate(task.fitted)}

    def part(corpus: dsi.Corpus) -> dsi.Features:
        if id(corpus[0]) in place:
            return fitted.select([place[id(dialogue)] for dialogue in corpus])
        return fitted.featurizer.transform(corpus)

    return fitted, part(task.naming), part(task.scored)


def whole_fit(*arguments: Any, **options: Any) -> dsi.Fit:
    """Call `dsi.fit`, but let Ctrl-C stop the script, so that no figure comes from half a fit."""
    fit = dsi.fit(*arguments, **options)
    if fit.history.interrupted:
        raise KeyboardInterrupt
    return fit
