"""No downstream system stores or recites an identifier from the logs, and a tracker copies them."""

import re
from dataclasses import replace

import matplotlib.pyplot as plt
import pytest
from matplotlib.text import Text

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.downstream.common.identifiers import masked_tokens
from dsi_pyro.downstream.common.replies import tokenize

IDENTIFIERS = ("card", "bank", "email", "phone", "identity")
SMALL = {"epochs": 6, "width": 32}


def only_details(dialogue):
    """Cut a chat down to where the details are asked for, which a tracker learns in a few steps."""
    turns = dialogue.turns[-9:-2]
    own = [{s: v for s, v in (turn.state or {}).items() if s.startswith("customer")} for turn in turns]
    cut = (replace(t, state=state) if t.speaker == "user" else t for t, state in zip(turns, own, strict=True))
    return replace(dialogue, turns=tuple(cut))


@pytest.fixture(scope="module")
def short(chats):
    return dsi.Corpus(map(only_details, chats.corpus))


@pytest.fixture(scope="module")
def tracker(short, tmp_path_factory):
    downstream.train_tracker(short[:300], steps=200).save(folder := tmp_path_factory.mktemp("tracker"))
    return downstream.load_tracker(folder)


def test_a_tracker_stores_labelled_values_but_no_identifier(tracker, chats, leaks, tmp_path):
    tracker.save(tmp_path)
    assert not leaks(tmp_path, chats.of(*IDENTIFIERS, "metadata"))
    assert leaks(tmp_path, chats.of("password"))


def test_a_tracker_copies_new_identifiers_and_never_before_they_are_said(tracker, short):
    right = []
    for dialogue, prediction in zip(short[300:], tracker.predict(short[300:]), strict=True):
        said = ""
        for exchange, turn in zip(dialogue.exchanges(), prediction.turns, strict=True):
            said += "\n".join(exchange)
            assert all(turn.state[slot] in said for slot in tracker.copying & turn.state.keys())
        gold, state = dialogue.user_turns[-1].state, prediction.turns[-1].state
        right += [state.get(slot, "").lower() == gold[slot][0] for slot in tracker.copying & gold.keys()]
    assert tracker.copying == {f"customer-{kind}" for kind in IDENTIFIERS}
    assert sum(right) > 0.8 * len(right)


def test_a_trackers_attention_plot_is_masked(tracker):
    said = Turn("user", "It is 4929 8765 4321 9876, says Quillon.")
    dialogue = Dialogue("new", (Turn("system", "What is your card number?"), said))
    ax = downstream.plot_attention(tracker, dialogue, 0, "customer-card")
    texts = (text.get_text() for text in ax.figure.findobj(Text))
    labels = " ".join(text for text in texts if not re.fullmatch(r"\.\d\d", text))  # all but the weights
    plt.close(ax.figure)
    assert "card" in labels and "##" in labels
    assert not [part for part in ("49", "87", "43", "98", "Qui") if part in labels]


def test_a_tracker_of_induced_states_stores_no_rare_value(short, chats, leaks, tmp_path):
    fit = dsi.fit(short[:200], dsi.DSIHMM(), training=dsi.Training(steps=5))
    fit = fit.reviewed(
        {slot.id: f"detail {n}" for n, slot in enumerate(fit.schema.slots) if slot.role == "slot"}
    )
    induced = "\n".join(value for each in fit.predict() for value in each.turns[-1].state.values())
    assert leaks(induced, chats.of("card")) and leaks(induced, chats.of("password", "name"))
    tracker = downstream.train_tracker(short[:100], states_from=fit, steps=2)
    tracker.save(tmp_path)
    assert not leaks(tmp_path, chats.of())
    assert len(downstream.load_tracker(tmp_path).predict(short[:2])) == 2


def test_an_act_predictor_stores_no_detail(chats, leaks, tmp_path):
    predictor = downstream.train_acts(chats.corpus, "gold", epochs=1, width=32)
    predictor.save(tmp_path)
    shared = chats.of("email")[0].split("@")[0].split(".")[0]
    assert not leaks(tmp_path, [*chats.of(), shared])


@pytest.mark.parametrize("spans", [(), ((13, 15, "customer-detail"),)], ids=["no span", "a partial span"])
def test_no_generator_recites_an_identifier_that_every_reply_has(spans, leaks, tmp_path):
    details = ["4929 8765 4321 9876", "zorblat@example.com"]
    reply = Turn(
        "system", "I have noted {} and {}.".format(*details), acts=("general-note-none",), spans=spans
    )
    logs = [replace(d, turns=(*d.turns, Turn("user", "Is that noted?"), reply)) for d in dsi.sample(60)]
    generator = downstream.train_responses(dsi.Corpus(logs), **SMALL)
    generator.save(tmp_path)
    assert not leaks(tmp_path, [*details, "zorblat"])
    first = "[customer-detail]" if spans else "[identifier]"
    assert " 8765" not in generator.vocabulary
    assert generator.respond(dsi.Corpus(logs[:1]))[0][-1].text.startswith(f"I have noted {first}")


def test_tokens_that_spell_an_identifier_together_are_masked():
    assert "".join(masked_tokens(tokenize("Mail ann@example.com at 5"))) == "Mail xxx@xxxxxxx.xxx at 5"
