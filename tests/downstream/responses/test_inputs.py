import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import Corpus, Dialogue, Turn
from dsi_pyro.downstream import Acts, Reply
from dsi_pyro.downstream.acts.data import FADING, state_vectors, with_states, with_typed_states
from dsi_pyro.downstream.common.replies import delexicalize, gold_replies


def one(*turns):
    return Corpus([Dialogue("d", turns)])


def test_acts_become_nodes_and_switches_and_back():
    acts = Acts.parse(["vet-request-day", "vet-confirm-drop-off", "general-more-none"])
    assert acts == Acts(("general", "vet"), ("confirm", "more", "request"), ("day", "drop-off", "none"))
    replies = [Acts.parse(["vet-more-day"]), Acts(), Acts.parse(["zoo-more-vet"])]
    switches = acts.switches(replies)
    assert switches.int().tolist() == [[0, 1, 0, 1, 0, 1, 0, 0], [0] * 8, [0, 0, 0, 1, 0, 0, 0, 0]]
    assert acts.switched_on(switches) == [*replies[:2], Acts(acts=("more",))]


@pytest.mark.parametrize("label", ["bye", "general-bye", "general--none"])
def test_an_act_without_three_parts_is_refused(label):
    with pytest.raises(dsi.DSIError, match=f"dialogue 'd': an act must be domain-act-slot.*'{label}'"):
        gold_replies(one(Turn("user", "Bye"), Turn("system", "Bye", acts=(label,))))


@pytest.mark.parametrize(
    ("text", "spans", "expected", "placeholders"),
    [
        ("Pier A, at 9:00.", [(11, 15, "time"), (0, 6, "pier")], "[pier], at [time].", ["pier", "time"]),
        ("Port Elwin quay", [(0, 4, "a"), (0, 10, "to"), (5, 15, "b")], "[to] quay", ["to"]),
        ("It's  [sic]\n($12)", [(13, 16, "the fare"), (2, 2, "b")], "It's [sic] ([the fare])", ["the fare"]),
    ],
)
def test_values_become_placeholders(text, spans, expected, placeholders):
    reply = Reply(tokens=delexicalize(Turn("system", text, spans=tuple(spans))))
    assert (reply.text, reply.placeholders) == (expected, placeholders)


def test_a_reply_is_all_that_follows_a_user_turn_and_unlabelled_is_not_empty():
    replies = gold_replies(
        one(
            Turn("system", "Welcome", acts=("general-greet-none",), spans=()),
            Turn("user", "Hello?"),
            Turn("user", "A vet"),
            Turn("system", "Moreau.", acts=("vet-offer-doctor",), spans=((0, 6, "doctor"),)),
            Turn("system", "When?", acts=("vet-request-day",), spans=()),
            Turn("user", "Hm"),
            Turn("system", "Well", acts=()),
        )
    )
    assert [(reply.acts, reply.text) for reply in replies] == [
        (None, None),
        (Acts(("vet",), ("offer", "request"), ("day", "doctor")), "[doctor]. When?"),
        (Acts(), None),
    ]


def test_a_state_vector_holds_what_is_filled_and_since_when():
    states = [{"a": ("x",)}, None, {"a": ("x", "ex"), "b": ("y",), "new": ("z",)}, {"b": ("z",)}]
    vectors = state_vectors(one(*(Turn("user", "", state) for state in states)), ["a", "b"])
    expected = [[1, 0, 1, 0, 1, 0], [1, 0, 0, 0, FADING, 0], [1, 1, 0, 1, FADING**2, 1], [0, 1, 0, 1, 0, 1]]
    assert torch.allclose(vectors, torch.tensor(expected))


def test_each_source_replaces_the_gold_states(state_fit, scored):
    def states(corpus):
        return [{s: v for s, (v,) in turn.state.items()} for d in corpus for turn in d.user_turns]

    assert states(with_states(scored, state_fit)) == [
        t.state for d in state_fit.predict(scored) for t in d.turns
    ]
    assert not any(states(with_states(scored, None)))
    with pytest.raises(dsi.DSIError, match="a fit, "):
        with_states(scored, "run")
    with pytest.raises(dsi.DSIError, match="gold states are needed"):
        with_states(one(Turn("user", "Hello")), "gold")


def test_typed_states_have_only_whole_words_of_the_user():
    state = {"to": ("port elwin",), "people": ("2",)}
    corpus = one(Turn("user", "Port Elwin, at 12", state), Turn("user", "Yes", state), Turn("user", "No", {}))
    typed = [turn.state for turn in with_typed_states(corpus)[0].turns]
    assert typed == [{"to": ("port elwin",)}, {"to": ("port elwin",)}, {}]
