"""The slots of DSI-State: which there are, and each one's global parameters with their priors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dsi_pyro.core.lattice import LONGEST_SPAN
from dsi_pyro.models.priors.parameters import SimplexGlobal
from dsi_pyro.models.state.background import AROUND, JEFFREYS, VIEWS, Background, shares
from dsi_pyro.models.state.settings import StateSettings

NEW_STRING = 0
"""The entry of a slot's strings that stands for spelling a value word by word."""
NO_SEED = -1

Tables = Mapping[str, Tensor]
"""A value for each of the slots' globals, by the name of its site."""


class Role(IntEnum):
    """What a slot's mentions do. Only values enter the state."""

    VALUE = 0
    REQUEST = 1
    BACKGROUND = 2


class Inventory(NamedTuple):
    """K slots, ordered by topic, and their S styles, ordered by slot.

    Attributes
    ----------
    slot_topic, slot_role, slot_seed : Tensor, shape (K,)
        A slot that no seed stands for has `NO_SEED`.
    value_log_odds : Tensor, shape (K,)
        That the slot's role is `Role.VALUE`.
    slot_name : Tensor, shape (K,)
        Which of the labels' names it has, or `NO_NAME`.
    style_slot : Tensor, shape (S,)
    """

    slot_topic: Tensor
    slot_role: Tensor
    slot_seed: Tensor
    value_log_odds: Tensor
    slot_name: Tensor
    style_slot: Tensor

    @classmethod
    def empty(cls) -> Inventory:
        """Return an inventory with no slot."""
        none = torch.zeros(0, dtype=torch.long)
        return cls(none, none.clone(), none.clone(), none.float(), none.clone(), none.clone())


@dataclass(frozen=True)
class Law:
    """The chance, at each word of a user's message, that a mention of each slot begins. Each is (K,).

    Attributes
    ----------
    fill : Tensor
        While the slot is empty.
    revise, repeat : Tensor
        While it holds a value: with one drawn afresh, and with the one that it holds.
    """

    fill: Tensor
    revise: Tensor
    repeat: Tensor

    @classmethod
    def of(cls, tables: Tables) -> Law:
        """Read it from the globals. A full slot lets through a share of the mentions that would fill it."""
        fill = tables["slot_fills"][:, 1]
        return cls(fill, fill * tables["slot_revisions"][:, 1], tables["slot_repeats"][:, 1])


class Slots(nn.Module):
    """The globals of an inventory of slots. Every one is a table of probabilities with a Dirichlet prior.

    ================== ============ ===================================================================
    site               shape        the distribution of
    ================== ============ ===================================================================
    slot_fills         (K, 2)       whether a word begins a mention of an empty slot
    slot_revisions     (K, 2)       whether such a mention is still made once the slot is full
    slot_repeats       (K, 2)       whether a word begins a repeat of the value held
    slot_strings       (K, L)       a value among the recurring strings, or `NEW_STRING`
    slot_lengths       (K, 30)      a new string's length
    slot_classes       (K, 3, G′)   the class of any word of a new string, of its first and of its last
    slot_marks         (K, 5, 4)    a mention's marks and stance
    slot_styles        (K, S)       a mention's style, among those of its slot
    style_contexts     (S, 5, V′)   the words in each of `VIEWS`
    background_words   (D, V)       a word that is in no mention
    system_mentions    (K, 2)       whether a word of the system begins a mention
    system_contexts    (K, 4, V′)   the words around that
    system_marks       (K, 5, 4)    its marks
    offer_uptake       (K, 2)       whether a value that the system brings up is said again
    ================== ============ ===================================================================

    Parameters
    ----------
    spec : DSIState
    inventory : Inventory
    background : Background
    seeded : Tensor, shape (seeds, L)
        Whether each string is a value of each of ``spec.seeds``.
    """

    def __init__(
        self,
        spec: StateSettings,
        inventory: Inventory,
        background: Background,
        seeded: Tensor,
    ) -> None:
        super().__init__()
        for name, column in inventory._asdict().items():
            self.register_buffer(name, column.clone())
        slots, styles = len(inventory.slot_topic), len(inventory.style_slot)
        width, classes = background.contexts.shape[-1], background.classes()
        known = torch.zeros(slots, seeded.shape[1])
        known[:, NEW_STRING] = JEFFREYS
        for number, seed in enumerate(spec.seeds):
            known[inventory.slot_seed == number] += seed.strength * seeded[number]
        own_styles = inventory.style_slot == torch.arange(slots)[:, None]
        lengths = shares(torch.arange(1.0, LONGEST_SPAN + 1) ** -spec.length_decay)
        contexts = background.contexts[:, inventory.slot_topic[inventory.style_slot]].transpose(0, 1)
        sites = [
            spec.fills.site("slot_fills", (slots, 2)),
            spec.revisions.site("slot_revisions", (slots, 2)),
            spec.repeats.site("slot_repeats", (slots, 2)),
            spec.strings.site("slot_strings", (slots, known.shape[1]), known),
            spec.spelling.site("slot_lengths", (slots, LONGEST_SPAN), lengths),
            spec.spelling.site("slot_classes", (slots, 3, len(classes)), classes),
            spec.spelling.site("slot_marks", (slots, *background.marks.shape), background.marks),
            spec.styles.site("slot_styles", (slots, styles), own_styles.float()),
            spec.contexts.site("style_contexts", (styles, len(VIEWS), width), contexts),
            spec.contexts.site("background_words", background.words.shape, shares(background.words)),
            spec.system_fills.site("system_mentions", (slots, 2)),
            spec.contexts.site("system_contexts", (slots, len(AROUND), width), background.system_contexts),
            spec.spelling.site("system_marks", (slots, *background.marks.shape), background.system_marks),
            spec.uptake.site("offer_uptake", (slots, 2)),
        ]
        self.by_name = nn.ModuleDict({site.name: site for site in sites})
        self.sites: list[SimplexGlobal] = sites

    @property
    def inventory(self) -> Inventory:
        """The slots and their styles."""
        return Inventory(*map(self.get_buffer, Inventory._fields))

    def forward(self) -> Tables:
        """Sample every global from its prior."""
        return {site.name: site() for site in self.sites}

    def values(self) -> Tables:
        """Return every global's central value, or its current draw."""
        return {site.name: site.value for site in self.sites}
