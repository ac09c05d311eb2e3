"""Telling values from chatter, with no labels.

A system repeats the values that it is given, and seldom says them otherwise. But it also repeats what the
user asks for, the name of the domain, and the words that carry a value, such as "people" in "3 people".
A value differs from those in that it is a choice: it has rivals, or at least many users do without it.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import cosine_similarity

from dsi_pyro.features.candidates import Kind
from dsi_pyro.states.mentions import CONTEXT, Mentions, meanings, overlaps, tally

MIN_MENTIONS = 8
"""A value that is rarer in a domain is judged with its cluster."""
WINDOW = 2
"""The replies in which a repeat counts."""
REPEATED = ((0.2, 2.5), (0.15, 4.5))
"""A value is repeated this much more often than by chance, and this many times as often: either pair."""
MANY_RIVALS, RIVAL_MASS = 3, 0.5
OPTIONAL, EARLY = 0.6, 1.5
"""A word without rivals must be in less than this share of dialogues, and this early in its domain."""
REQUESTED, QUESTIONED = 0.4, 0.75
CARRIER_GAP = 7
"""Characters between a carrier and its value, which is room for a preposition."""
CARRIER_SHARE, CARRIER_SPREAD = 0.5, 0.15
"""A carrier stands beside a value this often, and this often beside one that isn't its commonest."""
SAME_LANGUAGE = 0.1
"""If the system repeats fewer of the users' words than this, it uses words of its own for them."""
MIN_ASSOCIATION = 0.15

_KEY = ["domain", "value"]


def judge(mentions: Mentions, domains: list[str]) -> tuple[pd.Series, pd.Series]:
    """Give values and mentions a role: ``slot``, ``request`` or ``junk``.

    `domains` has each domain's name, which is no value unless it has rivals.

    Returns
    -------
    verdicts : Series
        By domain and value, for the values that are common enough.
    roles : Series
        For every user mention.
    """
    user = mentions.user.assign(**_echoes(mentions), entity=mentions.user.kind != Kind.WORD)
    user["position"] = mentions.turns.groupby(["dialogue", "domain"]).cumcount().to_numpy()[user.turn]
    silent = bool(user.echo.mean() < 0.01)  # with no system, nothing can fail to be repeated
    numeric = user.kind.isin([Kind.NUMBER, Kind.TIME])
    by_value = user[~numeric].groupby(_KEY)
    values = by_value[["echo", "chance", "requested", "asked", "entity", "position"]].mean()
    values = values.assign(count=by_value.size(), repeated=silent | _repeated(values))
    values["share"] = by_value.dialogue.nunique() / mentions.turns.groupby("domain").dialogue.nunique()
    values["names_domain"] = values.index.isin(list(enumerate(domains)))
    values = values[values["count"] >= 3]
    values = values.join(_rivals(user, mentions.spans, values))
    verdicts = _verdicts(user, values[values["count"] >= MIN_MENTIONS])

    roles = user.join(verdicts, on=_KEY).role.mask(numeric, "slot")
    cluster = [user.domain, user.k]
    among_values = (
        (roles.fillna("slot").eq("slot") & (user.entity | roles.notna())).groupby(cluster).transform("mean")
    )
    rare = user[roles.isna()].groupby(["domain", "k"])[["echo", "chance", "requested"]].transform("mean")
    likely = user.entity | (among_values >= 0.5) | ((silent | _repeated(rare)) & (rare.requested < REQUESTED))
    return verdicts, roles.fillna(likely.map({True: "slot", False: "junk"}))


def _repeated(rates: pd.DataFrame) -> pd.Series:
    least = np.min([np.maximum(rates.chance + gain, rates.chance * lift) for gain, lift in REPEATED], axis=0)
    return rates.echo >= least


def _verdicts(user: pd.DataFrame, values: pd.DataFrame) -> pd.Series:
    # A name or a date is a value by its form, unless the system says it whatever it is told.
    entity = values.entity >= 0.5
    idle = (values.chance >= 0.03) & (values.echo < 1.3 * values.chance)
    rivalled = values.rival_mass >= RIVAL_MASS * np.where(values.names_domain, 4, 1)
    sure = (entity & ~idle) | (values.repeated & rivalled & (values.rivals >= MANY_RIVALS))
    optional = (values.share < OPTIONAL) & (values.position <= EARLY) & (values.asked < 0.5)
    likely = values.repeated & ~entity & (rivalled | (optional & ~values.names_domain))
    questioned = values.repeated & ~sure & (values.asked >= QUESTIONED) & (values.position > EARLY)
    request = (values.requested >= REQUESTED + 0.45 * entity) | questioned
    # A word beside a value carries it if that value has the better evidence, or if the values vary.
    strength = (values.echo - values.chance).where(likely & rivalled, 0).mask(sure, 1)
    strength = user.join(strength.mask(request, 0).rename("strength"), on=_KEY).strength.fillna(
        user.entity * 1.0
    )
    possible = user.entity | pd.MultiIndex.from_frame(user[_KEY]).isin(
        values.index[values.repeated & ~request]
    )
    likely &= ~values.index.isin(_carriers(user, strength, possible))
    roles = np.select([request, sure | likely], ["request", "slot"], "junk")
    return pd.Series(roles, values.index, dtype=object, name="role")


def _rivals(user: pd.DataFrame, spans: np.ndarray, values: pd.DataFrame) -> pd.DataFrame:
    """Count the repeated values that mean something alike, fill the same contexts, and exclude each value."""
    found = pd.DataFrame(0.0, values.index, ["rivals", "rival_mass"])
    judged = user[pd.MultiIndex.from_frame(user[_KEY]).isin(values.index)]
    for domain, rows in judged.groupby("domain"):
        value, names = pd.factorize(rows.value)
        key = [(domain, name) for name in names]
        contexts = np.prod([overlaps(tally(value, rows[word])) for word in CONTEXT[:3]], axis=0) ** (1 / 3)
        present = tally(value, rows.dialogue).sign()
        expected = np.outer(present.sum(1), present.sum(1)) / present.shape[1]
        alike = cosine_similarity(meanings(value, spans[rows.span]))
        rival = (contexts > 0.5) & ((present @ present.T).toarray() < 0.75 * expected) & (alike > 0.2)
        rival &= values.repeated[key].to_numpy()
        count = np.bincount(value)
        found.loc[key] = np.stack([rival.sum(1), rival @ count / count], 1)
    return found


def _echoes(mentions: Mentions) -> dict[str, np.ndarray]:
    """For each user mention: whether the system repeats it soon, and how often it would by chance."""
    turns, user = mentions.turns, mentions.user
    replies = mentions.reply[["dialogue", "turn", "value"]].drop_duplicates()
    soon = pd.concat([replies.assign(turn=replies.turn - lag) for lag in range(WINDOW)]).drop_duplicates()
    soon = soon[soon.turn >= 0]
    soon = soon[soon.dialogue.to_numpy() == turns.dialogue.to_numpy()[soon.turn]].join(
        turns.domain, on="turn"
    )
    if _among(user, soon, ["turn", "value"]).mean() < SAME_LANGUAGE:
        theirs = _translations(user, soon, len(turns)).to_dict()
        user = user.assign(value=user.value.map(lambda value: theirs.get(value, value)))
    # Chance is the rate in those parts of dialogues, in the same domain, where the user never says the value.
    said = user[["dialogue", *_KEY]].drop_duplicates()
    lengths = turns.groupby(["dialogue", "domain"]).size().rename("turns")
    domain_turns = turns.groupby("domain").size().rename("all_turns")
    rates = said.join(lengths, on=["dialogue", "domain"]).groupby(_KEY)[["turns"]].sum().join(domain_turns)
    rates["all"] = soon.groupby(_KEY).size()
    rates["unprompted"] = soon[~_among(soon, said, ["dialogue", "value"])].groupby(_KEY).size()
    rates = rates.fillna(0)
    prior_turns = 0.1 * rates.all_turns
    chance = (rates.unprompted + 0.1 * rates["all"]) / (rates.all_turns - rates.turns + prior_turns)
    return {
        "echo": _among(user, soon, ["turn", "value"]),
        "chance": user.join(chance.rename("chance"), on=_KEY).chance.to_numpy(),
    }


def _translations(user: pd.DataFrame, soon: pd.DataFrame, turns: int) -> pd.Series:
    """Pair each of the users' values with the system's word that goes with it most."""
    said = user[["turn", "value"]].drop_duplicates()
    pairs = said.merge(soon, on="turn", suffixes=("", "_reply")).groupby(["value", "value_reply"]).size()
    pairs = pairs[pairs >= 3].rename("both").reset_index()
    ours, theirs = (
        pairs.value.map(said.value.value_counts()),
        pairs.value_reply.map(soon.value.value_counts()),
    )
    pairs["association"] = (pairs.both - ours * theirs / turns) / np.sqrt(ours * theirs)
    pairs = pairs[pairs.association >= MIN_ASSOCIATION]
    return pairs.sort_values("association").groupby("value").value_reply.last()


def _carriers(user: pd.DataFrame, strength: pd.Series, possible: pd.Series) -> pd.Index:
    """Find the words that mostly follow a value, or mostly lead one."""
    total = user.groupby(_KEY).size()
    found = total.index[:0]
    for side in (1, -1):
        other = user.shift(side)
        gap = user.start - other.end if side == 1 else other.start - user.end
        beside = (other.turn == user.turn) & (gap <= CARRIER_GAP)
        outranked = user[beside & (strength.shift(side) > strength)].groupby(_KEY).size() / total
        varied = user.assign(other=other.value)[beside & possible.shift(side, fill_value=False)]
        counts = varied.groupby([*_KEY, "other"]).size().groupby(_KEY)
        share, commonest = counts.sum() / total, counts.max() / total
        carries = (outranked >= CARRIER_SHARE) | (
            (share >= CARRIER_SHARE) & (share - commonest >= CARRIER_SPREAD)
        )
        found = found.union(carries.index[carries])
    return found


def _among(rows: pd.DataFrame, others: pd.DataFrame, key: list[str]) -> np.ndarray:
    return pd.MultiIndex.from_frame(rows[key]).isin(pd.MultiIndex.from_frame(others[key]))
