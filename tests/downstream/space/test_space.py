"""SPACE: its mask, trees and losses, what a short training learns, and its run."""

from dataclasses import replace

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.core.randomness import seeded
from dsi_pyro.downstream.common.decoding import decode
from dsi_pyro.downstream.space import data, losses, scores, trees
from dsi_pyro.downstream.space.backbone import attention_mask
from dsi_pyro.text.encoder import load_encoder

CPU = torch.device("cpu")
# Which reply follows which request is arbitrary, so no pretrained encoder knows it.
SCRIPT = {"red": "try the north pier", "green": "we close at noon", "blue": "your code is {}"}


def chat(number, *texts):
    return dsi.Dialogue(f"c{number}", tuple(map(dsi.Turn, ["user", "system"] * len(texts), texts)))


def scripted(first, opening):
    return dsi.Corpus(
        chat(n, f"{opening} {colour}", reply.format(f"QX{7351 * n}7K"))
        for n, (colour, reply) in enumerate(list(SCRIPT.items()) * 4, first)
    )


@pytest.fixture(scope="module")
def model():
    return downstream.pretrain(scripted(1, "i want"), steps=60, batch=6, layers=1, learning_rate=1e-3)


@pytest.fixture(scope="module")
def tokenizer(model):
    return model.network.backbone.tokenizer


def tree(*acts, **update):
    return trees.tree_of([dsi.Turn("user", "", acts=acts)], update)


def test_the_context_attends_both_ways_and_the_rest_leftwards():
    allowed = attention_mask(torch.tensor([[True, True, False, True, True]]), context=3)[0].int()
    assert allowed.tolist() == [[1, 1, 0, 0, 0]] * 3 + [[1, 1, 0, 1, 0], [1, 1, 0, 1, 1]]


def test_no_segment_sees_a_later_one_nor_its_batch(model, tokenizer):
    backbone = model.network.backbone
    turns = [[data.message_of(tokenizer, text, False)] for text in ("red", "a far longer turn than that")]
    rows = [data.context_of(tokenizer, history, 48) for history in turns]
    context = data.context_segment(rows, CPU)
    one, other = (backbone(context, 2, data.reply_segment([[101, 2000, x]] * 2, CPU)) for x in (2001, 2002))
    assert all(torch.equal(x, y) for x, y in zip(one[:3], other[:3], strict=True))
    assert torch.equal(one.reply[:, :2], other.reply[:, :2])
    assert not torch.allclose(one.reply[:, 2], other.reply[:, 2])
    alone = backbone(data.context_segment(rows[:1], CPU), 1)
    torch.testing.assert_close(alone.understanding[0], one.understanding[0], atol=1e-4, rtol=0)

    def uncached(written):
        return model.network.words(
            backbone(context, 2, data.reply_segment(written.tolist(), CPU)).reply[:, -1]
        )

    assert model.network.write(context, 6, None) == decode(uncached, torch.tensor([101, 101]), 102, 6)


def test_trees_are_as_alike_as_their_edit_distance_says():
    monday, friday = (tree("ferry-inform-day", day=day) for day in ("Monday", "Friday"))
    both = tree("ferry-inform-day", "ferry-request-fare", day="monday")
    assert [trees.size(x) for x in (monday, both)] == [4, 7]
    assert tree(**{"ferry-day": "monday"}) == monday  # a state's update stands in for acts
    alike = trees.similarities([monday, friday, both, tree("taxi-bye-none"), tree()])
    assert alike[0].tolist() == pytest.approx([1, 3 / 4, 4 / 7, 0, 0])
    assert torch.equal(alike, alike.T)


def test_an_unlabelled_turns_only_positive_is_its_twin():
    with seeded(0):
        vectors = torch.nn.functional.normalize(torch.randn(4, 8))
    log_probs = (vectors @ vectors.T / losses.TEMPERATURE).fill_diagonal_(-torch.inf).log_softmax(1)
    twins = log_probs[range(4), [2, 3, 0, 1]]
    others = log_probs.fill_diagonal_(0).sum(1) - twins
    monday, friday = (tree("ferry-inform-day", day=day) for day in ("Monday", "Friday"))
    torch.testing.assert_close(losses.contrastive_loss(vectors, [monday, ()]), -twins.mean())
    expected = -((twins + 0.75 * others) / 2.5).mean()
    torch.testing.assert_close(losses.contrastive_loss(vectors, [monday, friday]), expected)


def test_known_values_are_masked_whole_and_otherwise_random_spans(tokenizer):
    plain = dsi.Turn("user", "a ferry to new york please")
    turns = [replace(plain, state={"to": ("New York",)}), plain]
    examples = data.examples_of(tokenizer, [dsi.Dialogue("", (x,)) for x in turns], plain.text.split())
    known, unknown = (data.context_of(tokenizer, history, 48) for history, _ in examples)
    with seeded(0):
        masks = {tuple(row.nonzero()[:, 0].tolist()) for row in losses.choose_spans([known] * 50)}
        assert masks == {(), (4, 5)}
        assert losses.choose_spans([unknown] * 200).any(0).tolist() == [False, *[True] * 6, False]


def test_induced_states_give_trees_only_where_labels_are_missing(tokenizer, state_fit):
    gold, other = dsi.sample(2)
    bare = replace(other, turns=tuple(dsi.Turn(turn.speaker, turn.text) for turn in other.turns))
    assert not any(history[-1].tree for history, _ in data.examples_of(tokenizer, [bare]))
    kept, induced = data.with_induced_labels(dsi.Corpus([gold, bare]), state_fit)
    turns = [history[-1] for history, _ in data.examples_of(tokenizer, [induced])]
    assert kept == gold
    assert any(turn.tree for turn in turns) and any(x.value for turn in turns for x in turn.pieces)


@pytest.mark.parametrize("name", losses.LOSSES)
def test_each_loss_trains_the_layers(model, tokenizer, name):
    corpus = dsi.Corpus([*scripted(1, "i want")[:5], chat(0, "i want red")])
    batch = data.examples_of(tokenizer, corpus, ["i", "want", *SCRIPT])
    with seeded(0):
        loss = losses.Losses(model.network, batch, 48).total([name])
    (gradient,) = torch.autograd.grad(loss, model.network.backbone.bert.encoder.layer[0].output.dense.weight)
    assert loss > 0 and gradient.any()


def test_it_learns_to_write_and_rank_replies_and_recites_no_code(model):
    new = scripted(100, "now i want")[:3]
    expected = [reply.format("[value]") for reply in SCRIPT.values()]
    assert model.respond(new) == [[reply] for reply in expected]
    ranked = model.rank(new, expected[::-1], top=2)
    assert ranked["rank"].tolist() == [1, 2] * 3 and ranked.reply[::2].tolist() == expected
    assert model.ranking_score(new) == 100
    assert model.similar_turns(new, "green", 1).text.tolist() == ["now i want green"]
    with pytest.raises(dsi.DSIError, match="also training dialogues"):
        model.ranking_score(scripted(1, "i want"))


def test_a_rare_word_with_vowel_signs_is_not_learned_letter_by_letter():
    corpus = dsi.Corpus(chat(n, f"मेरा {name}") for n, name in enumerate(["नाम", "मीना", "रानी", "नीरा"]))
    assert data.public_words(corpus) == {"मेरा"}


def test_a_reply_is_never_learned_across_its_cut_nor_with_a_blank_for_an_emoji(tokenizer):
    corpus = [chat(0, "hi", "a " * 32 + "b " * 40), chat(1, "hi", "😀 a rare")]
    long, short = examples = data.examples_of(tokenizer, corpus, {"a", "b", "😀"})
    assert tokenizer.decode(data.written(tokenizer, long.reply)) == "[CLS]" + " a" * 32
    assert tokenizer.decode(data.written(tokenizer, short.reply)) == "[CLS] a [UNK] [SEP]"
    assert tokenizer.convert_tokens_to_ids("b") in data.vocabulary(tokenizer, examples)


def test_gaps_and_copies_among_the_replies_are_not_ranked(model):
    replies = ["we close", None, " ", "we\xa0close ", "bye \ud83d"]
    assert sorted(model.rank(scripted(100, "i want")[:1], replies, top=5).reply) == ["bye ?", "we close"]


def test_a_tie_does_not_count_as_ranked_first():
    same = torch.ones(3, 2)
    assert scores.ranked_first(same, same, ["a", "b", "c"]) == 0
    assert scores.ranked_first(torch.eye(2)[[0, 0, 1]], torch.eye(2)[[0, 0, 1]], ["a", "a", "b"]) == 100


def test_its_run_gives_the_same_model_and_serves_as_an_encoder(model, tmp_path):
    model.save(run := tmp_path / "run")
    new = scripted(100, "Ünd nów [SEP]")[:3]
    loaded = downstream.load_space(run)
    assert torch.equal(loaded.policy(new), model.policy(new)) and loaded.respond(new) == model.respond(new)
    layers = load_encoder(str(run), None, CPU).tunable().encoder.state_dict()
    assert all(
        torch.equal(x, layers[key]) for key, x in model.network.backbone.bert.encoder.state_dict().items()
    )


def test_fine_tuning_for_replies_starts_from_a_copy(model):
    new = scripted(100, "now i want")
    before = model.policy(new)
    tuned = downstream.train_replies(new, start=model, steps=1, batch=3, losses=["ranking"])
    assert torch.equal(model.policy(new), before) and model.learned < tuned.learned
    assert 0.9 < (tuned.policy(new) * before).sum(1).min() < 1


def test_what_cannot_be_learned_from_is_refused(model):
    with pytest.raises(dsi.DSIError, match="never replies"):
        downstream.train_replies(dsi.Corpus(chat(n, "hello") for n in range(3)), start=model)
    with pytest.raises(dsi.DSIError, match="too few dialogues"):
        downstream.train_replies(scripted(1, "i want")[:2], start=model)
    with pytest.raises(dsi.DSIError, match="losses must be some of"):
        downstream.pretrain(scripted(1, "i want"), losses=["spam"])
    with pytest.raises(dsi.DSIError, match="no reply"):
        replace(model, knows_replies=False).respond(scripted(1, "i want"))
