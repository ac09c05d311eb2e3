"""What a fit says about the dialogues, as tables: their topics, slots and values, and its doubts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics.inputs import require_fits
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.fitting.sampling import tracked_sample
from dsi_pyro.states.masking import public_values
from dsi_pyro.states.services import Service, mean_turn, services
from dsi_pyro.states.tracked import COUNTED_TURNS, SLOT, Tracked
from dsi_pyro.text.private import is_shape

DOUBTS, DOUBTS_PER_SLOT = 50, 2
USUAL_SHARE = 0.15
"""A slot that fewer of its topic's dialogues fill has no place in the usual order."""

_COLUMNS = {
    "topics": "topic dialogues share slots mentions",
    "slots": "topic slot name dialogues filled asked corrected mentions question",
    "values": "topic slot name value count share masked",
    "order": "topic slot name turn",
    "doubts": "dialogue turn topic slot name value probability system text",
}


@dataclass(frozen=True, repr=False, eq=False)
class Overview:
    """The figures with which the report opens. All text is masked, and all counts are of predictions.

    ``slot`` is the key in predictions, and ``name`` the slot's name or else its suggestion.

    Attributes
    ----------
    dialogues : int or None
        How many were counted. A version 1 run with no dialogues has only mentions.
    topics : DataFrame
        The ``dialogues`` that fill a slot of each ``topic``, their ``share`` of all, and the topic's
        ``slots`` and ``mentions``. The commonest is first. A dialogue may have several topics, or none.
    slots : DataFrame
        The ``dialogues`` that fill each slot. As shares of its topic's dialogues, those in which it is
        ``filled`` and those in which it is ``asked`` for. As a share of those that fill it, those in which it
        is later ``corrected``. Its ``mentions`` in the fitted dialogues, and the agent's usual ``question``.
    values : DataFrame
        How often each ``value`` is given: its ``count``, and its ``share`` of the slot's. If it is
        ``masked``, it is the shape of values that are rare or private.
    order : DataFrame
        Each topic's common slots as they are usually filled, with the mean ``turn``. Turn 1 is the user
        turn that gives the topic its first value.
    doubts : DataFrame
        The values that entered a state with the least ``probability``, a few for each slot. With each, the
        position of its ``dialogue``, its user ``turn``, what the ``system`` said, and the user's ``text``.
    """

    dialogues: int | None
    topics: pd.DataFrame
    slots: pd.DataFrame
    values: pd.DataFrame
    order: pd.DataFrame
    doubts: pd.DataFrame

    def __repr__(self) -> str:
        tables = (table.round(2).to_string(index=False) for table in (self.topics, self.slots))
        return "\n\n".join(tables)


def summarize(fit: Fit, data: Features | Corpus | None = None, *, turns: int = COUNTED_TURNS) -> Overview:
    """Return the topics' shares, how each slot is used, its values, the usual order, and the doubtful turns.

    Parameters
    ----------
    fit : Fit
    data : Corpus or Features, optional
        By default, the fitted dialogues. A loaded fit has only their counts, and so gives no doubts.
    turns : int
        Of a corpus with more user turns than this, a fixed random choice of dialogues is counted.

    Returns
    -------
    Overview
    """
    require_fits([fit])
    check(Natural, turns=turns)
    if (sample := tracked_sample(fit, data, turns)) is None:
        return overview_of(fit)
    overview = overview_of(fit, sample.tracked)
    overview.doubts["dialogue"] = [sample.positions[place] for place in overview.doubts.dialogue]
    return overview


def overview_of(fit: Fit, tracked: Tracked | None = None) -> Overview:
    """Count some tracked dialogues, or else give the counts that the fit stores."""
    found = services(fit.schema, tracked.tallies(set(fit.schema.kept_by_name())) if tracked else None)
    counted = (
        len(tracked.predictions) if tracked else next((s.tally.dialogues for s in found if s.tally), None)
    )
    found.sort(key=lambda s: (-(s.tally.in_topic if s.tally else 0), -sum(slot.mentions for slot in s.slots)))
    rows = {
        "topics": _topics(found, counted),
        "slots": _slots(found, counted),
        "values": _values(found, _given_values(fit, tracked) if tracked else None),
        "order": _order(found),
        "doubts": _doubts(fit, found, tracked) if tracked else (),
    }
    return Overview(
        counted, **{name: pd.DataFrame(rows[name], columns=_COLUMNS[name].split()) for name in rows}
    )


def _topics(found: Sequence[Service], counted: int | None) -> Iterator[tuple[Any, ...]]:
    for service in found:
        dialogues = service.tally.in_topic if service.tally else 0 if counted is not None else np.nan
        mentions = sum(slot.mentions for slot in service.slots)
        yield service.name, dialogues, dialogues / (counted or 1), len(service.slots), mentions


def _slots(found: Sequence[Service], counted: int | None) -> Iterator[tuple[Any, ...]]:
    for service in found:
        for slot in sorted(service.slots, key=lambda s: (-(s.tally.filled if s.tally else 0), -s.mentions)):
            figures = (0 if counted is not None else np.nan, 0 if service.tally else np.nan, np.nan, np.nan)
            if tally := slot.tally:
                asked = np.nan if tally.asked is None else tally.asked / tally.in_topic
                corrected = tally.corrected / tally.filled if tally.filled else np.nan
                figures = tally.filled, tally.filled / tally.in_topic, asked, corrected
            yield service.name, slot.key, slot.label, *figures, slot.mentions, slot.question


def _values(
    found: Sequence[Service], given: Mapping[tuple[int, str], Counter[str]] | None
) -> Iterator[tuple[Any, ...]]:
    for service in found:
        for slot in service.slots:
            counts = (
                Counter(slot.values) if given is None else given.get((service.topic, slot.key), Counter())
            )
            total = slot.mentions if given is None else counts.total()
            for value, n in counts.most_common():
                yield service.name, slot.key, slot.label, value, n, n / max(total, 1), is_shape(value)


def _given_values(fit: Fit, tracked: Tracked) -> dict[tuple[int, str], Counter[str]]:
    """Count each slot's values. One that neither these dialogues nor the fitted ones often use is a shape."""
    updates, public = tracked.updates.dropna(subset="value"), public_values(fit.schema)
    listed = [
        tracked.predictions[update.dialogue].turns[update.turn].lists.get(update.slot, [update.value])
        for update in updates.itertuples()
    ]
    given = updates.assign(value=pd.Series(listed, updates.index, object)).explode("value")
    found: dict[tuple[int, str], Counter[str]] = {}
    counts = given.groupby([*SLOT, "value"]).dialogue.agg(["size", "nunique"])
    for (topic, slot, value), times, dialogues in counts.itertuples():
        shown = value if value in public else fit.masker.value(value, dialogues)
        found.setdefault((topic, slot), Counter())[shown] += times
    return found


def _order(found: Sequence[Service]) -> Iterator[tuple[Any, ...]]:
    for service in found:
        for slot in service.slots:
            if slot.tally and slot.tally.filled >= USUAL_SHARE * slot.tally.in_topic:
                yield service.name, slot.key, slot.label, mean_turn(slot.tally)


def _doubts(fit: Fit, found: Sequence[Service], tracked: Tracked) -> Iterator[tuple[Any, ...]]:
    names = {(s.topic, slot.key): (s.name, slot.key, slot.label) for s in found for slot in s.slots}
    least = tracked.updates.dropna(subset="probability").sort_values("probability", kind="stable")
    least = least.drop_duplicates("row").drop_duplicates([*SLOT, "value"]).groupby(SLOT).head(DOUBTS_PER_SLOT)
    for update in least.head(DOUBTS).itertuples():
        masked = fit.masked(tracked.predictions[update.dialogue])
        assert masked.dialogue is not None
        value, said = masked.turns[update.turn].update[update.slot], masked.dialogue.exchanges()[update.turn]
        yield (
            update.dialogue,
            update.turn,
            *names[update.topic, update.slot],
            value,
            update.probability,
            *said,
        )
