"""Flagging replies by their conflict, but only where the replies that training held out are a fair yardstick.

A conflict is large wherever the facts surprise the network. With facts of another kind than it learned from,
that is as true of a reply that keeps to them as of one that doesn't.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binom

from dsi_pyro.core.errors import DSIError
from dsi_pyro.downstream.persona.data import Reader

Facts = tuple[str, ...]

SAMPLED = 200
"""How many dialogues' facts, and how many premises, describe a kind of facts."""
EXCESS_OF_FLAGS = 4
"""Replies like those of training get up to twice the flags that are expected, and others often ten times."""

_WAY_OUT = "Train on dialogues like these, or take the scores alone with --no-flags (false_alarms=None)"
_log = logging.getLogger("dsi_pyro")


class KindOfFacts(NamedTuple):
    """What the personas or policies of training were like.

    Attributes
    ----------
    centre : list of float
        The mean of their sentences' unit vectors.
    least : float
        A dialogue's facts are of this kind if their vectors' mean product with `centre` is at least this.
    """

    centre: list[float]
    least: float

    @classmethod
    def learn(cls, reader: Reader, stated: Sequence[Facts], premises: Sequence[Facts]) -> KindOfFacts:
        """Draw the line halfway between some dialogues' facts and other text, the pairs' premises."""
        own, other = (_means(reader, x[:: math.ceil(len(x) / SAMPLED)]) for x in (stated, premises))
        centre = own.mean(0)
        halfway = centre @ (centre + other.mean(0)) / 2
        # The premises may be such facts themselves, and then halfway would leave out half of them.
        return cls(centre.tolist(), float(min(halfway, np.quantile(own @ centre, 0.01))))

    def covers(self, reader: Reader, stated: Sequence[Facts]) -> dict[Facts, bool]:
        """Tell whether each dialogue's facts are of this kind."""
        distinct = list(dict.fromkeys(stated))
        means = _means(reader, distinct).reshape(-1, len(self.centre))
        return dict(zip(distinct, (means @ self.centre >= self.least).tolist(), strict=True))


def familiar(kind: KindOfFacts | None, reader: Reader, stated: Sequence[Facts]) -> NDArray[np.bool_]:
    """Tell which of N replies have no persona or policies, or ones like those of training: shape (N,).

    Raises
    ------
    DSIError
        If none has.
    """
    known = kind.covers(reader, list(filter(None, stated))) if kind else {}
    found = np.array([known.get(facts, not facts) for facts in stated])
    if not found.any():
        cause = (
            "are unlike those that it was trained on" if kind else "are no states, which it was trained on"
        )
        raise DSIError(f"these facts {cause}, so its flags would be at chance. {_WAY_OUT}")
    if not found.all():
        _log.warning(
            "Replies whose facts are unlike those of training, and so not judged: %d.", (~found).sum()
        )
    return found


def flags_of(
    conflicts: pd.Series, judged: NDArray[np.bool_], usual: Sequence[float], false_alarms: float
) -> pd.DataFrame:
    """Return ``p_value`` and ``flagged``, which are missing for the replies that aren't `judged`.

    Raises
    ------
    DSIError
        If so many are flagged that the `usual` conflicts, in rising order, can't be those of these replies.
    """
    above = len(usual) - np.searchsorted(usual, conflicts)
    p_values = pd.Series((1 + above) / (1 + len(usual)), conflicts.index).where(judged)
    flagged = (p_values <= false_alarms).astype("boolean").where(judged)
    count, total = int(flagged.sum()), int(judged.sum())
    if binom.sf(count - 1, total, min(1, EXCESS_OF_FLAGS * false_alarms)) < 0.05:
        raise DSIError(
            f"{count:,} of {total:,} replies would be flagged, far more than false alarms explain. Either "
            f"they are unlike those of training, or very many contradict their facts. {_WAY_OUT}"
        )
    return pd.DataFrame({"p_value": p_values, "flagged": flagged})


def _means(reader: Reader, stated: Sequence[Facts]) -> NDArray[np.float32]:
    vectors = reader.vectors(fact for facts in stated for fact in facts)
    return np.array([np.mean([vectors[fact] for fact in facts], 0) for facts in stated])
