"""Drawing dialogues by DSI-State's story.

The fitted density counts some words more than once, and a simulation must write each word once. So:

- a mention has one word from each of the four views around it. One that is a message's edge, or would be
  another mention's word, is left out;
- the system's question is drawn by the style of one of the mentions that answer it;
- of a mention's marks, only its capitals and the system's echo are drawn;
- the topic chain emits the system's words alone, and the bigrams, which belong to the features, play no part.

Every value is one that the user says: there are no offers, denials or references.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from dsi_pyro.core.batch import Batch, Table, members
from dsi_pyro.core.lattice import CAPITALS, ECHOED, LONGEST_SPAN, NO_WORD, WHOLE, Bag, Form, Rows, Turns
from dsi_pyro.models.interface import SlotModel
from dsi_pyro.models.simulation import Simulation
from dsi_pyro.models.state.background import AROUND, VIEWS, Background, shares
from dsi_pyro.models.state.slots import NEW_STRING, Inventory, Law, Tables
from dsi_pyro.models.state.topics import TopicChain, spoken

NO_MENTION = -1


@dataclass(frozen=True)
class TrueMentions(Rows):
    """The M mentions of a simulation, in the order of the text. All have shape (M,).

    Attributes
    ----------
    slot, style : Tensor
    string : Tensor
        The value's index among the L recurring strings, or `NEW_STRING`.
    key : Tensor
        Equal for the mentions of one value in a dialogue.
    capitals : Tensor
        Whether it is written as a name.
    """

    slot: Tensor
    style: Tensor
    string: Tensor
    key: Tensor
    capitals: Tensor


@dataclass(frozen=True)
class Text(Rows):
    """The R entries of one speaker's messages, in order. Both have shape (R,).

    Attributes
    ----------
    entry : Tensor
        One of the V words, or V plus the index of a recurring string.
    mention : Tensor
        The row of the `TrueMentions` whose value it is part of, or `NO_MENTION`.
    """

    entry: Tensor
    mention: Tensor


class Script(NamedTuple):
    """What was drawn for T turns. A simulated batch holds it, and can't be cut without spoiling it.

    Attributes
    ----------
    topic : Tensor, shape (T,)
    mentions : TrueMentions
    question : Bag
        The system's words before each turn.
    user : Text
    echo : Text
        The values that the system repeats after each turn. The rest of its reply is the batch's own.
    """

    topic: Tensor
    mentions: TrueMentions
    question: Bag
    user: Text
    echo: Text

    @classmethod
    def of(cls, batch: Batch) -> Script | None:
        """Return a simulated batch's script. A real one has none."""
        if "true_mentions" not in (tables := batch.tables):
            return None
        mentions, question = TrueMentions.of(tables["true_mentions"]), Bag.of(tables["question"])
        user, echo = Text.of(tables["user_text"]), Text.of(tables["echo_text"])
        return cls(tables["true_topics"]["topic"], mentions, question, user, echo)

    def into(self, batch: Batch) -> Batch:
        """Return the batch that `of` takes."""
        tables = {
            "true_topics": Table(torch.arange(batch.turns), {"topic": self.topic}),
            "true_mentions": self.mentions.table(),
            "question": self.question.table(),
            "user_text": self.user.table(),
            "echo_text": self.echo.table(),
        }
        return replace(batch, tables=tables)


@torch.no_grad()
def simulate(
    model: SlotModel,
    topics: TopicChain,
    inventory: Inventory,
    background: Background,
    counts: Batch,
    from_prior: bool,
) -> Simulation:
    """Draw dialogues with as many turns as these, and about as many words in each message.

    The slots and the topics are the fit's in number, even if `from_prior` draws their parameters anew.
    """
    sites = {
        name: site.prior().sample() if from_prior and site.mode != "fixed" else site.value
        for name, site in model.globals().items()
    }
    turns = Turns.of(counts)
    with model.globals_at(sites):
        topic, batch = topics.simulate(counts)
    place, slot, origin = _arrivals(turns, topic, inventory, Law.of(sites))
    turn = turns.user.words.turn[place]
    own_styles = inventory.style_slot == torch.arange(len(inventory.slot_topic))[:, None]
    style = _draw(sites["slot_styles"] * own_styles, slot)
    string = _draw(sites["slot_strings"], slot)[origin]
    listed = pad((len(background.word_class) + string)[:, None], (0, LONGEST_SPAN - 1), value=NO_WORD)
    value = torch.where(string[:, None] == NEW_STRING, _spelled(sites, background, slot)[origin], listed)
    key = torch.where(string == NEW_STRING, model.sizes.values + origin, string)
    capitals, echoed = (_draw(sites["slot_marks"][:, mark], slot) == WHOLE for mark in (CAPITALS, ECHOED))
    mentions = TrueMentions(turn, slot, style, string, key, capitals)

    # A word that is mostly in values is rarer in the background than in the topic as a whole.
    free = (sites["background_words"] / shares(background.words)).clamp(max=1)
    free[:, : len(Form)] = 0
    echoed &= torch.isin(turn, spoken(batch.sides()[-1])[0])  # only where the system really replied
    by_user = _phrases(sites["style_contexts"], style, value, free, topic[turn])
    by_system = _phrases(sites["system_contexts"], slot, value, free, topic[turn]) * echoed[:, None]
    script = Script(
        topic,
        mentions,
        _questions(turns, topic, mentions, sites, background),
        _among_background(turns, topic, place, by_user, sites["background_words"]),
        _text(turn, by_system),
    )
    return Simulation(script.into(batch), sites | {"domain": topic, "slot": slot})


def _arrivals(turns: Turns, topic: Tensor, inventory: Inventory, law: Law) -> tuple[Tensor, Tensor, Tensor]:
    """Run the state process. Returns each mention's word, its slot, and the mention that drew its value."""
    word_turn = turns.user.words.turn
    slot, word = members(inventory.slot_topic, topic[word_turn])
    chance = torch.rand(len(slot))
    possible = chance < torch.maximum(law.fill, law.revise + law.repeat)[slot]
    columns = word, turns.batch.turn_dialogue[word_turn[word]], slot, chance
    fill, revise, repeat = law.fill.tolist(), law.revise.tolist(), law.repeat.tolist()
    state: dict[tuple[int, int], int] = {}
    found: list[tuple[int, int, int]] = []
    for place, dialogue, k, u in zip(*(column[possible].tolist() for column in columns), strict=True):
        full = (dialogue, k) in state
        if u < (revise[k] + repeat[k] if full else fill[k]):
            if not (full and u < repeat[k]):
                state[dialogue, k] = len(found)
            found.append((place, k, state[dialogue, k]))
    places, slots, origins = torch.tensor(found, dtype=torch.long).view(-1, 3).T.contiguous()
    return places, slots, origins


def _spelled(tables: Tables, background: Background, slot: Tensor) -> Tensor:
    """Draw a new string for each of M mentions, shape (M, 30), padded with `NO_WORD`."""
    classes = tables["slot_classes"]
    words = one_hot(background.word_class, classes.shape[-1]).T * background.within_class().exp()
    words[:, NO_WORD] = 0
    length, position = 1 + _draw(tables["slot_lengths"], slot), torch.arange(LONGEST_SPAN)
    mention, place = (position < length[:, None]).nonzero().T
    part = torch.where(place == 0, 1, 2 * (place == length[mention] - 1))  # anywhere, first or last
    word_class = _draw((classes * words.any(1)).flatten(0, 1), 3 * slot[mention] + part)
    return torch.full((len(slot), LONGEST_SPAN), NO_WORD).index_put(
        (mention, place), _draw(words, word_class)
    )


def _phrases(contexts: Tensor, row: Tensor, value: Tensor, free: Tensor, topic: Tensor) -> Tensor:
    """Put two words on either side of each value. Returns shape (M, 34), with `NO_WORD` for none.

    Parameters
    ----------
    contexts : Tensor, shape (rows, views, V′)
    row, topic : Tensor, shape (M,)
    value : Tensor, shape (M, 30)
    free : Tensor, shape (D, V)
        The chance that a word is no other mention's.
    """
    words = torch.stack([_draw(contexts[:, view], row) for view in range(len(AROUND))])
    left, right, before, after = words.masked_fill(torch.rand(words.shape) >= free[topic, words], NO_WORD)
    return torch.column_stack([before, left, value, right, after])


def _text(owner: Tensor, phrases: Tensor) -> Text:
    """List the words of `_phrases`, given what each belongs to, shape (M,)."""
    mention, place = (phrases != NO_WORD).nonzero().T
    in_value = (place >= 2) & (place < 2 + LONGEST_SPAN)
    return Text(owner[mention], phrases[mention, place], mention.masked_fill(~in_value, NO_MENTION))


def _among_background(turns: Turns, topic: Tensor, place: Tensor, phrases: Tensor, words: Tensor) -> Text:
    """Put each phrase at the word where its mention begins, and fill up the message with the background."""
    turn, said = turns.user.words.turn, _text(place, phrases)
    used, length = (torch.bincount(x, minlength=len(topic)) for x in (turn[said.turn], turn))
    spare = (torch.rand(len(turn)) >= (used / length)[turn]).nonzero()[:, 0]
    drawn = _draw(words.index_fill(1, torch.tensor(NO_WORD), 0), topic[turn[spare]])
    text = Text.concatenate([said, Text(spare, drawn, torch.full_like(spare, NO_MENTION))])
    text = text.take(text.turn.argsort(stable=True))
    return replace(text, turn=turn[text.turn])


def _questions(
    turns: Turns, topic: Tensor, mentions: TrueMentions, tables: Tables, background: Background
) -> Bag:
    """Draw a question where the system really spoke. A turn with no mention has its topic's usual one."""
    view, styles = VIEWS.index("question"), len(tables["style_contexts"])
    table = torch.cat([tables["style_contexts"][:, view], background.contexts[view]])
    count = torch.bincount(mentions.turn, minlength=len(topic))
    chosen = count.cumsum(0) - count + (torch.rand(len(topic)) * count).long()
    row = torch.where(count > 0, pad(mentions.style, (0, 1))[chosen], styles + topic)
    turn = turns.question.turn[torch.isin(turns.question.turn, turns.system.words.turn)]
    question = Bag(turn, _draw(table, row[turn]))
    return question.take(question.word != NO_WORD)


def _draw(weights: Tensor, row: Tensor) -> Tensor:
    """Draw an outcome from each of these rows, shape (n,), of a table, without a copy of the row for each."""
    rows, width = weights.shape
    ends = (shares(weights.double()).cumsum(1).clamp(max=1) + torch.arange(rows)[:, None]).flatten()
    cell = torch.searchsorted(ends, row + torch.rand(len(row), dtype=torch.float64), right=True)
    return (cell - row * width).clamp(max=width - 1)
