"""MiniLM as a causal decoder, and decoding."""

import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from dsi_pyro.core.randomness import seeded
from dsi_pyro.downstream.common.decoder import CausalDecoder
from dsi_pyro.downstream.common.decoding import decode, generate, next_tokens, seeded_sampling
from dsi_pyro.downstream.common.pieces import count_pieces, masked, to_pieces, to_text
from dsi_pyro.downstream.common.sequences import padded
from dsi_pyro.features.settings import ENGLISH_ENCODER
from dsi_pyro.text.pretrained import load_pretrained

TEXTS = ["the ferry leaves at 10:30, doesn't it?", "which pier (north or south) do you want?"]
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def pretrained():
    return load_pretrained(ENGLISH_ENCODER, 2)


@pytest.fixture(scope="module")
def decoder(pretrained):
    with seeded(0):
        decoder = CausalDecoder(pretrained.network, count_pieces(pretrained.tokenizer, [TEXTS] * 3), True)
        for layer in decoder.bert.encoder.layer:
            torch.nn.init.normal_(layer.crossattention.output.dense.weight, std=0.1)
    return decoder.eval()


@pytest.fixture(scope="module")
def memory():
    with seeded(0):
        return torch.randn(2, 4, 384), torch.tensor([[True] * 4, [True, True, False, False]])


def test_no_position_sees_a_later_one(pretrained, decoder, memory):
    ids, _ = padded(to_pieces(pretrained.tokenizer, TEXTS), CPU)
    before = decoder(ids, *memory)
    for position in range(1, ids.shape[1]):
        after = decoder(ids.index_fill(1, torch.tensor(position), 5000), *memory)
        assert torch.equal(after[:, :position], before[:, :position])
        assert not torch.allclose(after[:, -1], before[:, -1])


def test_the_memory_is_read_but_not_its_padding(decoder, memory):
    vectors, real = memory
    ids = torch.tensor([[101, 2000]] * 2)
    before, after = decoder(ids, vectors, real), decoder(ids, vectors.index_fill(1, torch.tensor(3), 1), real)
    assert not torch.allclose(before[0], after[0])
    assert torch.allclose(before[1], after[1])


def test_the_cache_changes_no_text_and_only_known_pieces_are_written(decoder, memory):
    start = torch.tensor([101, 101])
    written = decoder.generate(start, 102, 8, None, *memory)
    assert written == decode(lambda ids: decoder.output(decoder(ids, *memory)[:, -1]), start, 102, 8)
    samples = []
    for _ in range(2):
        with seeded_sampling(CPU, 1):
            samples.append(decoder.generate(start, 102, 8, 0.9, *memory))
    assert samples[0] == samples[1] != written
    assert {piece for text in samples[0] for piece in text} <= set(decoder.output.pieces.tolist())


def test_transformers_writes_what_the_plain_loop_does():
    with seeded(0):
        model = GPT2LMHeadModel(
            GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=1, initializer_range=1.0)
        ).eval()
    start = torch.arange(1, 20)
    written = generate(model, start[:, None], 0, 3)  # too few for a repeat
    assert written == decode(lambda ids: model(ids).logits[:, -1], start, 0, 3)
    with seeded_sampling(CPU, 0):
        assert generate(model, start[:, None], 0, 3, 0.9) != written


def cycling(tokens):
    """Logits of a model that is sure of 1 2 3 4 5 1 2 ..., and would otherwise end with 0."""
    return torch.tensor([-20.0] + [-40.0] * 6).repeat(len(tokens), 1).scatter(1, tokens[:, -1:] % 5 + 1, 0)


@pytest.mark.parametrize("top_p", [None, 0.9])
def test_a_loop_is_stopped_but_a_copy_is_not_cut_short(top_p):
    start, source = torch.tensor([6, 6]), torch.tensor([[2, 3, 4, 5, 1], [6, 6, 6, 6, 6]])
    assert decode(cycling, start, 0, 40, top_p) == [[2, 3, 4, 5, 1, 2, 3, 4]] * 2
    assert decode(cycling, start, 0, 40, top_p, source) == [[2, 3, 4, 5, 1] * 2, [2, 3, 4, 5, 1, 2, 3, 4]]


def test_padding_and_unknown_pieces_are_not_scored(pretrained, decoder):
    targets, real = padded(to_pieces(pretrained.tokenizer, ["the zebra leaves", "pier"]), CPU)
    log_probs, scored = decoder.output.log_probs(decoder(targets), targets, real)
    assert scored.tolist() == [[True, False, True], [True, False, False]]
    assert torch.equal(log_probs < 0, scored)


def test_the_nucleus_is_the_fewest_tokens_with_enough_probability():
    logits = torch.tensor([0.05, 0.5, 0.15, 0.3]).log().expand(500, -1)
    with seeded(0):
        assert set(next_tokens(logits, 0.7).tolist()) == {1, 3}
        assert set(next_tokens(logits, 0.9).tolist()) == {1, 2, 3}
    assert set(next_tokens(logits).tolist()) == {1}


def test_pieces_join_into_the_text_and_rare_ones_are_left_out(pretrained):
    tokenizer = pretrained.tokenizer
    assert [to_text(tokenizer, pieces) for pieces in to_pieces(tokenizer, TEXTS)] == TEXTS
    assert tokenizer.sep_token_id not in to_pieces(tokenizer, ["a typed [SEP]"])[0]
    counts = count_pieces(tokenizer, [["hello"], ["hello", "zebra"], ["hello zebra"]])
    assert {tokenizer.decode([piece]): n for piece, n in counts.items()} == {"[SEP]": 4, "hello": 3}
    assert masked("write to ada@example.org") == "write to xxx@xxxxxxx.xxx"
