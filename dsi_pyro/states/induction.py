"""From a fitted model's clusters to a schema of slots, with no labels."""

from __future__ import annotations

from dataclasses import replace
from operator import itemgetter, ne

import numpy as np
import pandas as pd

from dsi_pyro.features.candidates import Kind
from dsi_pyro.features.dataset import Features
from dsi_pyro.models import CandidateModel, DSIBase
from dsi_pyro.models.state.settings import Search
from dsi_pyro.states.clusters import (
    CLUSTER_MERGING,
    CROSS_DOMAIN_MERGING,
    judge_slots,
    judge_words,
    merge_clusters,
    offered,
    settled,
)
from dsi_pyro.states.mentions import Mentions, overlaps, tally
from dsi_pyro.states.schema import ROLE_ORDER, Decision, Schema, Slot
from dsi_pyro.states.seeded import Seeded
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.suggestions import find_cues, find_topics, name_domains, opening_words
from dsi_pyro.states.traits import Description
from dsi_pyro.states.usage import Usage, turn_table
from dsi_pyro.states.wording import with_wording
from dsi_pyro.text.private import Masker, with_shapes

SAMPLE_TURNS = 60_000
SHARED_VALUES = 0.15
"""The Bhattacharyya coefficient of two slots' values from which "the same" may copy between them."""
STORED_VALUES, EXAMPLE_LENGTH, TRIED_EXAMPLES = 100, 200, 5


def induce(model: CandidateModel, features: Features, readout: ReadOut) -> Schema:
    """Judge, merge and name the clusters that a model finds in the corpus that it was fitted on."""
    features = features.at_most(SAMPLE_TURNS)
    # A copy, so that the caller's features don't go on holding all their shards in memory.
    mentions = Mentions.of(model, replace(features))
    masker = features.featurizer.masker
    public = mentions.masked(masker.language)  # all text in the schema comes from these
    openers = opening_words(public)
    description = Description(mentions, masker.language.knowledge)
    seeds = Seeded(getattr(model.spec, "seeds", ()), mentions, features.featurizer)
    verdicts, roles = seeds.as_values(*judge_words(description))
    shared = verdicts[verdicts == "slot"].groupby("value").size().loc[lambda domains: domains > 1].index
    things = public.user[(roles == "junk") | ((roles == "slot") & ~mentions.user.value.isin(shared))]
    domains = name_domains(public, things[~things.masked], masker.language, openers)
    user = description.user.assign(role=roles, evidence=(roles == "slot").astype(float))
    rows = _standing(user) if readout.junk else user.assign(role="slot")
    if readout.offers and len(offers := offered(description, user.turn[roles == "request"])):
        rows = pd.concat([rows, offers])
    prefix = ("d" + rows.domain.astype(str)) if mentions.domains > 1 else ""
    rows["cluster"] = prefix + rows.speaker + rows.k.astype(str)
    weights = CROSS_DOMAIN_MERGING if isinstance(model.spec, DSIBase) else CLUSTER_MERGING
    rows["slot"] = merge_clusters(description, rows, weights) if readout.merging else rows.cluster
    if readout.junk:
        rows["role"] = judge_slots(description, rows).mask(rows.slot.isin(seeds.vouched_for(rows)), "slot")
        verdicts = settled(verdicts, rows)
    known: list[dict] = [{} for _ in range(mentions.domains)]
    shown = set(public.user.value[~public.user.masked])
    for (domain, value), role in verdicts.items() if readout.junk else ():
        if value in shown:
            known[domain][value] = role
    said = pd.concat([public.user, public.reply], ignore_index=True)  # numbered as the rows are
    usage = _usage(rows, mentions, features)
    rows = rows.assign(value=said.value, kind=said.kind, masked=said.masked)
    cues = find_cues(public, rows[(rows.role == "slot") & (rows.speaker == "s")], openers)
    slots = with_wording(_describe(rows, public, cues, masker), domains, usage, masker, readout)
    names = seeds.names(rows)
    seeded = {
        slot.id: Decision(name=_seed_name(names[slot.id], slot, domains))
        for slot in slots
        if slot.id in names
    }
    return Schema(slots, domains, known, find_topics(public), seeded)


def _usage(rows: pd.DataFrame, mentions: Mentions, features: Features) -> Usage:
    turns, by_user = turn_table(features.corpus, mentions.turns.domain.tolist()), rows.speaker == "s"
    text = np.where(by_user, turns.user.to_numpy()[rows.turn], turns.reply.to_numpy()[rows.turn])
    kind = rows.kind.map({kind: "word" if kind <= Kind.NAME else kind.name.lower() for kind in Kind})
    return Usage(turns, rows.assign(by_user=by_user, text=text, kind=kind))


def _seed_name(name: str, slot: Slot, domains: list[str]) -> str:
    return name if len(domains) == 1 else f"{domains[slot.domain]}-{name}"


def _standing(user: pd.DataFrame) -> pd.DataFrame:
    """Give each cluster its commonest role, and keep the mentions that have it, in clusters of some size."""
    counts = user.groupby(["domain", "k", "role"]).size()
    # A fair share of values makes a cluster a slot, since its junk can be sent elsewhere word by word.
    votes = counts * np.where(counts.index.get_level_values("role") == "slot", 2, 1)
    counts = counts[votes.groupby(["domain", "k"]).idxmax()]
    stands = (counts >= Search.least) | (counts == counts.groupby("domain").transform("max"))
    user = user.assign(evidence=user.groupby(["domain", "k"]).evidence.transform("mean"))
    return user[pd.MultiIndex.from_frame(user[["domain", "k", "role"]]).isin(counts.index[stands])]


def _describe(
    rows: pd.DataFrame, mentions: Mentions, cues: dict[str, list[str]], masker: Masker
) -> list[Slot]:
    sources, slots = _sources(rows[rows.role == "slot"]), []
    for slot_id, own in rows.groupby("slot"):
        values, left = own.value.value_counts(), own.left.value_counts(normalize=True)
        domain, clusters = int(own.domain.iloc[0]), own.groupby("speaker").k.unique()
        typical = own[own.value == values.index[0]]
        slot = Slot(
            id=str(slot_id),
            domain=domain,
            clusters=[(domain, int(k)) for k in sorted(clusters.get("s", ()))],
            reply_clusters=[(domain, int(k)) for k in sorted(clusters.get("r", ()))],
            role=own.role.iloc[0],
            evidence=round(float(own.evidence.mean()), 3),
            count=len(own),
            values={value: int(n) for value, n in values.head(STORED_VALUES).items()},
            example=_example(typical, mentions, masker),
            cues=cues.get(str(slot_id), []),
            left_words={word: round(share, 3) for word, share in left[left >= 0.2].items()},
            sources=sources.get(str(slot_id), []),
            is_flag=bool(values.iloc[0] >= 0.7 * len(own) and typical.kind.iloc[0] == Kind.WORD),
        )
        slots.append(slot)
    return sorted(slots, key=lambda slot: (ROLE_ORDER[slot.role], -_promise(slot), slot.id))


def _example(typical: pd.DataFrame, mentions: Mentions, masker: Masker) -> str:
    """Return a masked message with one of these mentions: of the first few, the one that loses least."""
    examples = []
    for mention in typical.head(TRIED_EXAMPLES).itertuples():
        column, said = ("text", mentions.user) if mention.speaker == "s" else ("reply", mentions.reply)
        text = mentions.turns[column].iloc[mention.turn]
        first, last = said.turn.searchsorted([mention.turn, mention.turn + 1])
        start, end, private = (said[name].to_numpy()[first:last] for name in ("start", "end", "masked"))
        masked = with_shapes(masker.message(text), zip(start[private], end[private], strict=True))
        examples.append((sum(map(ne, text, masked)), masked[max(0, mention.end - EXAMPLE_LENGTH) :]))
    return min(examples, key=itemgetter(0))[1][:EXAMPLE_LENGTH]


def _promise(slot: Slot) -> float:
    """Rank by the mentions with evidence. One word said over and over is less surely a slot."""
    return slot.evidence * slot.count * (0.3 if slot.is_flag else 1)


def _sources(real: pd.DataFrame) -> dict[str, list[str]]:
    """List for each slot the slots of other domains that share its values, the nearest first."""
    if real.empty:
        return {}
    slot, ids = pd.factorize(real.slot)
    domain = real.groupby("slot").domain.first()[ids].to_numpy()
    shared = overlaps(tally(slot, real.value)) * (domain[:, None] != domain)
    return {
        ids[i]: [ids[j] for j in np.argsort(-row, kind="stable") if row[j] >= SHARED_VALUES]
        for i, row in enumerate(shared)
    }
