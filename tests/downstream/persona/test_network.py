import pytest
import torch

from dsi_pyro.downstream import Example
from dsi_pyro.downstream.persona import network
from dsi_pyro.downstream.persona.training import unlikelihood

FACTS = ("I live in Tokyo.", "My car is red.")
EXAMPLE = Example(FACTS, "Where do you live?", "My home is Tokyo.")


def inputs(generator, *examples):
    encoded = generator.reader.encode(examples)
    return generator.reader.source(encoded), generator.reader.replies(encoded)[0]


def revising_states(generator):
    """Return the second decoder's states as it predicts the town, for two replies that differ in it."""
    source, replies = inputs(generator, EXAMPLE, EXAMPLE._replace(reply="My home is Leeds."))
    bob = generator.network
    memory = bob.encode(source)
    return bob.revise(bob.drafter(replies[:, :-1], memory, source.real), source, memory)[:, 3]


def test_the_second_decoder_cannot_see_the_answer(generator, monkeypatch):
    torch.testing.assert_close(*revising_states(generator))

    attend = network._attend

    def unmasked(attention, hidden, memory, allowed):
        return attend(attention, hidden, memory, torch.ones_like(allowed))

    monkeypatch.setattr(network, "_attend", unmasked)
    assert not torch.allclose(*revising_states(generator), atol=1e-3)


@pytest.mark.parametrize("stage", ["draft", "revision"])
def test_the_probabilities_of_all_pieces_sum_to_one(generator, stage):
    source, reply = inputs(generator, EXAMPLE)
    known = sorted({*generator.vocabulary, *source.pieces[0].tolist()})
    replies = reply.repeat(len(known) + 1, 1)
    replies[:, 4] = torch.tensor([*known, generator.reader.tokenizer.convert_tokens_to_ids("zebra")])
    sources = network.Source(*(x.expand(len(replies), -1) for x in source))
    *listed, other = generator.network(sources, replies)[stage][:, 3].exp().tolist()
    assert other > 0
    assert sum(listed) + other * (len(generator.reader.tokenizer) - len(known)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("stage", ["draft", "revision"])
def test_decoding_has_the_probabilities_of_training(generator, stage, monkeypatch):
    source, replies = inputs(generator, EXAMPLE, Example(FACTS[:1], "And?", "It is in Tokyo."))

    def forced(logits, *_):
        steps = range(1, replies.shape[1])
        return torch.cat([logits(replies[:, :t]).gather(1, replies[:, t, None]) for t in steps], 1)

    monkeypatch.setattr(network, "decode", forced)
    stepwise = generator.network.write(source, stage, 0, 0, 0)
    torch.testing.assert_close(stepwise, generator.network(source, replies)[stage], atol=0.01, rtol=0)


def test_a_score_does_not_depend_on_the_rest_of_its_batch(generator):
    longer = Example((*FACTS, "I like tea."), "And what about your car, then?", "It is red, and it is old.")
    alone, together = generator.score([EXAMPLE]), generator.score([EXAMPLE, longer])
    assert together.log_likelihood[0] == pytest.approx(alone.log_likelihood[0], abs=1e-4)


def test_unlikelihood_is_minus_the_log_of_the_complement_and_stays_finite():
    log_probs = torch.tensor([1e-30, 0.2, 0.99, 1.0]).log().requires_grad_()
    losses = unlikelihood(log_probs)
    torch.testing.assert_close(losses[:3], -torch.tensor([1.0, 0.8, 0.01]).log())
    losses.sum().backward()
    assert losses.isfinite().all() and log_probs.grad.isfinite().all()
