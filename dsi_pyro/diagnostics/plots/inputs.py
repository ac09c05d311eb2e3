"""What the plots take from a fit: dialogues, and names for slots and domains."""

from __future__ import annotations

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics.inputs import merged_slots, slot_name
from dsi_pyro.diagnostics.plots.text import shorten, shorten_name
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import HasChain, HasLatent, TracksStates, require
from dsi_pyro.states.schema import Schema, Slot

Data = Features | Corpus | None
DIALOGUES = 1000
"""The most dialogues that a plot reads."""


def one_dialogue(fit: Fit, data: Data, dialogue: int | str) -> Features:
    """Return the features of the dialogue with this position or id."""
    ids = [each.id for each in corpus_of(fit, data)]
    if dialogue not in (ids if isinstance(dialogue, str) else range(-len(ids), len(ids))):
        raise DSIError(f"there is no dialogue {dialogue!r} among these {len(ids):,}")
    features = selected(
        fit, data, [ids.index(dialogue) if isinstance(dialogue, str) else dialogue % len(ids)]
    )
    if not features.batch.turns:
        raise DSIError(f"dialogue {dialogue!r} has no user turn")
    return features


def with_z(fit: Fit) -> HasLatent:
    """Return the fit's model, which must have a state z."""
    instead = ": for its domains use plots.domain_path or plots.transitions" * isinstance(fit.model, HasChain)
    if isinstance(fit.model, TracksStates):
        instead = ": use plots.latent for a map, and plots.rates for its posterior against its prior"
    return require(fit.model, HasLatent, f"has no z to plot{instead}")


def require_result(result: object, kind: type, maker: str) -> None:
    """Refuse anything but the result of a check, such as the fit that it was made of."""
    if not isinstance(result, kind):
        raise DSIError(f"this plot takes what {maker} returns, not a {type(result).__name__}")


def slot_label(schema: Schema, slot: Slot, *merged: Slot) -> str:
    """Return a slot's `slot_name` and its id, with the number of others that are merged with it."""
    return f"{shorten_name(slot_name(schema, slot), 26)} ({slot.id}{f' +{len(merged)}' * bool(merged)})"


def labels_by_key(schema: Schema) -> dict[str, str]:
    """Return the label of each slot of the states, by its key in predictions."""
    return {schema.key(parts[0]): slot_label(schema, *parts) for parts in merged_slots(schema)}


def domain_labels(fit: Fit, domains: int) -> list[str]:
    """Return each domain's number, with its suggested name. DSI-base names no components."""
    names = fit.schema.domains if len(fit.schema.domains) == domains else [""] * domains
    return [f"d{d} {shorten(name.removeprefix(f'domain {d}'), 16)}".strip() for d, name in enumerate(names)]


def corpus_of(fit: Fit, data: Data) -> Corpus:
    """Return the dialogues of `data`, which are by default the fitted ones."""
    data = fit.transform() if data is None else data
    return data.corpus if isinstance(data, Features) else data


def selected(fit: Fit, data: Data, dialogues: list[int]) -> Features:
    """Return the features of the dialogues at these positions. The others aren't encoded."""
    if data is None or isinstance(data, Features):
        return fit.transform((data or fit.transform()).select(dialogues))
    return fit.transform(Corpus(data[position] for position in dialogues))
