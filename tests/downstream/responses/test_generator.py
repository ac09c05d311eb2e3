from dataclasses import replace

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.downstream import Acts, Reply
from dsi_pyro.downstream.responses.network import END, UNKNOWN, Decoder
from dsi_pyro.models import seeded

HELLO = dsi.Corpus([dsi.Dialogue("new", (dsi.Turn("user", "And one more question."),))])


def test_the_generator_learns(generator, training, scored):
    scores = downstream.score_replies(scored, generator.respond(scored)).estimate
    untrained = downstream.train_responses(training[:5], epochs=1, width=32, learning_rate=1e-9)
    assert downstream.score_replies(scored[:3], untrained.respond(scored[:3])).estimate["BLEU"] < 5
    assert scores["BLEU"] > 25 and scores["entity F1"] > 75


def test_the_acts_decide_what_is_said(generator):
    def answer(*labels):
        return generator.respond(HELLO, [[Reply(Acts.parse(labels))]])[0][0]

    assert answer("vet-inform-fee").placeholders == ["vet-fee"]
    assert answer("ferry-inform-reference").placeholders == ["ferry-reference"]
    with pytest.raises(dsi.DSIError, match="no head for most of these acts"):
        answer("zoo-feed-lion")


@pytest.fixture
def decoding():
    with seeded(0):
        switches = torch.rand(6, 9) < 0.4
        switches[0] = False
        return Decoder([2, 3, 4], 8, 32, 0.0).eval(), switches, 10 * torch.randn(6, 32)


def test_only_the_heads_that_are_on_take_part(decoding):
    decoder, switches, context = decoding
    decoder(torch.tensor([[END, 3, 4]]), switches[1:2], context[1:2]).square().sum().backward()
    used = torch.cat([layer.heads_in.grad.flatten(1).any(1) for layer in decoder.layers])
    assert used.any() and torch.equal(used, switches[1])


def test_writing_in_a_batch_equals_reading_each_response_whole(generator):
    decoder, graph = generator.network.decoder, generator.graph
    labels = [["general-bye-none"], ["vet-confirm-day", "vet-request-time"], [], ["ferry-offer-vessel"]]
    switches, context = graph.switches([Acts.parse(own) for own in labels]), torch.zeros(4, 64)
    written = decoder.write(switches, context)
    assert len({len(response) for response in written}) > 1
    for i, response in enumerate(written):
        logits = decoder(torch.tensor([[END, *response]]), switches[i : i + 1], context[i : i + 1])[0]
        logits[:, UNKNOWN] = -torch.inf
        assert logits.argmax(1).tolist() == [*response, END]


def test_a_saved_generator_writes_the_same(generator, scored, tmp_path):
    generator.save(tmp_path / "run")
    assert downstream.load_response_generator(tmp_path / "run").respond(scored) == generator.respond(scored)


def test_missing_labels_are_named(generator, training):
    for spans in (None, ()):
        bare = dsi.Corpus(replace(d, turns=tuple(replace(t, spans=spans) for t in d.turns)) for d in training)
        with pytest.raises(dsi.DSIError, match="training dialogues have no spans"):
            downstream.train_responses(bare)
    with pytest.raises(dsi.DSIError, match="given dialogues have no acts"):
        generator.respond(HELLO)
    with pytest.raises(dsi.DSIError, match="not replies to this corpus"):
        generator.respond(HELLO, [[]])
