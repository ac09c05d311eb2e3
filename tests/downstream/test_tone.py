from dataclasses import replace

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import Corpus, Dialogue, Turn, downstream
from dsi_pyro.core.randomness import seeded
from dsi_pyro.downstream.tone.data import balanced, labels_of, tones_of
from dsi_pyro.downstream.tone.language_model import load_language_model
from dsi_pyro.downstream.tone.network import Modulation
from dsi_pyro.downstream.tone.settings import FOR_LANGUAGE_MODEL

SAID = {"warm": "Gladly!", "curt": "No."}


def chats(count=8, question="Ferry {}?"):
    return Corpus(
        Dialogue(
            f"{tone}{i}", (Turn("user", question.format(i)), Turn("system", text, metadata={"Mood": tone}))
        )
        for tone, text in SAID.items()
        for i in range(count)
    )


def texts(replies):
    return [reply.text for own in replies for reply in own]


@pytest.fixture(scope="module")
def speaker():
    return load_language_model(torch.device("cpu"))


@pytest.fixture(scope="module")
def control():
    return downstream.train_tone(chats(), "mood", epochs=7)


def test_the_label_alone_decides_the_reply_of_the_frozen_model(control, tmp_path):
    control.save(tmp_path / "run")
    loaded, new = downstream.load_tone_control(tmp_path / "run"), chats(1, "Could I take a dog?")[:1]
    new = Corpus([*new, *chats(1)[:1]])  # of two lengths, so that one is padded
    assert {tone: set(texts(loaded.respond(new, tone.upper()))) for tone in SAID} == {
        tone: {text} for tone, text in SAID.items()
    }
    assert loaded.perplexity(chats(1)) < 1.5
    assert sum(file.stat().st_size for file in (tmp_path / "run").iterdir()) < 8e6


def test_what_it_cannot_do_is_refused(control):
    with pytest.raises(dsi.DSIError, match="the tones are 'curt', 'warm'"):
        control.respond(chats(1), "cold")
    with pytest.raises(dsi.DSIError, match="takes no acts"):
        control.respond(chats(1), "warm", [[downstream.Reply()]] * 2)
    with pytest.raises(dsi.DSIError, match=r"no reply to a user turn has a 'team'.* have 'Mood'"):
        downstream.train_tone(chats(), "team")
    with pytest.raises(dsi.DSIError, match="and it has 0"):
        downstream.train_tone(chats(2), "mood")


@pytest.mark.parametrize(
    ("entry", "norms", "matters"),
    [("every norm", 13, True), ("last norm", 1, True), ("prefix", 0, True), ("nowhere", 0, False)],
)
@torch.no_grad()
def test_modulation_starts_as_nothing_and_the_label_enters_where_it_is_told(speaker, entry, norms, matters):
    examples, first = speaker.examples(chats(1)), torch.tensor([0])
    with seeded(0):
        network = Modulation(2, speaker.sites, replace(FOR_LANGUAGE_MODEL, label_enters=entry))
        plain = examples.loss(first)
        with network.applied(speaker.sites, first):
            torch.testing.assert_close(examples.loss(first), plain)
        for weights in network.parameters():
            weights += 0.02 * torch.randn_like(weights)
        x, losses, outputs = torch.randn(1, 1, 768), [], []
    for label in (first, first + 1):
        with network.applied(speaker.sites, label):
            losses.append(examples.loss(first))
            outputs.append(torch.cat([norm(x) for norm in speaker.sites.norms]))
    assert (outputs[0] != outputs[1]).any(2).sum() == norms
    assert bool(losses[0] != losses[1]) == matters
    assert examples.loss(first) == plain


@torch.no_grad()
def test_a_replys_loss_does_not_depend_on_its_batch(speaker):
    examples = speaker.examples(Corpus([chats(1)[0], chats(1, "Could I take a dog?")[1]]))
    apart = sum(examples.loss(turn) for turn in examples.turns.split(1))
    torch.testing.assert_close(examples.loss(examples.turns), apart, rtol=1e-4, atol=1e-3)


def test_a_label_is_a_replys_own_or_a_whole_dialogues(tmp_path):
    rows = ["1,user,a,,Night", "1,agent,b,,Night", "1,user,c,,Night", "1,agent,d, Very  Angry,Night"]
    rows += ["2,user,a,angry,2", "2,agent,b,,2", "2,user,c,,2"]
    (tmp_path / "logs.csv").write_text("\n".join(["chat,speaker,text,Mood,team", *rows]))
    corpus = dsi.read(tmp_path / "logs.csv")
    assert labels_of(corpus, "mood") == [None, "very angry", None, None]
    assert labels_of(corpus, "Team") == ["night", "night", "2", None]
    with pytest.raises(dsi.DSIError, match="only other turns have it"):
        labels_of(corpus[1:], "mood")


def test_an_identifier_cannot_be_a_tone():
    with pytest.raises(dsi.DSIError, match=r"'xxx@xxxxxxx\.xxx' is an identifier"):
        tones_of(chats(3), ["ann@example.com"] * 3 + ["bob@example.com"] * 3, "agent")


def test_a_sample_has_each_tone_equally_and_repeats_only_the_rare_ones():
    tones = torch.tensor([0] * 50 + [1] * 6 + [2] * 2)
    with seeded(0):
        drawn = balanced(torch.arange(len(tones)), tones, epochs=2, epoch_replies=100)
    assert tones[drawn].bincount().tolist() == [12, 12, 12]
    assert tones[drawn.unique()].bincount().tolist() == [12, 6, 2]


def test_it_steers_a_response_generator_and_leaves_that_as_it_was(tmp_path):
    def signed(dialogue, team):
        ending = {"north": " Cheers!", "south": ""}[team]
        turns = (replace(t, text=t.text + ending) if t.speaker == "system" else t for t in dialogue.turns)
        return Dialogue(dialogue.id, tuple(turns), {"team": team})

    corpus = Corpus(signed(d, ("north", "south")[i % 2]) for i, d in enumerate(dsi.sample(40)))
    generator, new = downstream.train_responses(corpus, epochs=4, width=32), dsi.sample(4, seed=1)
    before = generator.respond(new)
    downstream.train_tone(corpus, "team", generator, epochs=2).save(tmp_path / "run")
    control = downstream.load_tone_control(tmp_path / "run")
    north, south = (
        ["Cheers" in text for text in texts(control.respond(new, team))] for team in control.tones
    )
    assert sum(north) > 0.8 * len(north) and sum(south) < 0.2 * len(south)
    assert generator.respond(new) == before
