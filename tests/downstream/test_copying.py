from itertools import product

import pytest
import torch
from torch import nn

from dsi_pyro.core.randomness import seeded
from dsi_pyro.downstream.common.copying import END, PAD, UNKNOWN, CopyingDecoder, Memory, Vocabulary
from dsi_pyro.downstream.common.sequences import padded

WORDS = Vocabulary(["a", "b"])
SOURCES = [["a", "x", "y", "x"], ["z", "b"]]


def decoder_and_inputs(seed=0, **options):
    tokens = padded(WORDS.encode(source, WORDS.extension(source)) for source in SOURCES)[0]
    with seeded(seed):
        decoder = CopyingDecoder(nn.Embedding(len(WORDS), 4), 6, 8, **options).eval()
        decoder.bias.data[END] = -2
        return decoder, Memory(3 * torch.randn(*tokens.shape, 6), tokens), torch.randn(2, 6)


def scores_of(decoder, memory, summary, example, targets):
    rows = [example] * len(targets)
    return decoder(Memory(memory.states[rows], memory.tokens[rows]), summary[rows], padded(targets)[0])[0]


def test_the_vocabulary_is_extended_by_each_source():
    extension = WORDS.extension(SOURCES[0])
    numbers = WORDS.encode(["y", "b", "q", "<end>"], extension)
    assert extension == ["x", "y"] and numbers == [len(WORDS) + 1, 5, UNKNOWN, UNKNOWN]
    assert WORDS.decode([*numbers, END, PAD], extension) == ["y", "b"]


def test_generating_and_copying_make_one_distribution():
    decoder, memory, summary = decoder_and_inputs()
    decoder.bias.data[PAD] = -99  # padding's score is not returned
    every_token = [[4, token] for token in range(1, len(WORDS) + 4)]
    probabilities = scores_of(decoder, memory, summary, 0, every_token)[:, 1].exp()
    assert probabilities.sum().item() == pytest.approx(1, abs=1e-5)
    assert (probabilities[-4:-2] > 0).all() and (probabilities[-2:] == 0).all()


def test_a_step_sees_no_later_token_and_no_padding():
    decoder, memory, summary = decoder_and_inputs()
    scores = scores_of(decoder, memory, summary, 1, [[6, 5, 4], [6, 5, 6]])
    unpadded = Memory(memory.states[:, :2], memory.tokens[:, :2])
    torch.testing.assert_close(scores[0, :2], scores[1, :2])
    torch.testing.assert_close(scores_of(decoder, unpadded, summary, 1, [[6, 5, 4]])[0], scores[0])


@pytest.mark.parametrize(("seed", "cell"), [(0, nn.LSTM), (1, nn.GRU), (2, nn.LSTM)])
def test_a_wide_beam_finds_what_teacher_forcing_scores_highest(seed, cell):
    decoder, memory, summary = decoder_and_inputs(seed, cell=cell)
    decoder.bias.data[END] = -9
    found = decoder.generate(memory, summary, max_length=3, beams=30)
    for example, words in enumerate([range(4, 8), range(4, 7)]):
        ended = [[*start, END] for length in range(3) for start in product(words, repeat=length)]
        every = [*ended, *map(list, product(words, repeat=3))]
        best = every[scores_of(decoder, memory, summary, example, every).sum(1).argmax()]
        assert [token for token in found[example].tolist() if token != PAD] == best


@pytest.mark.parametrize("copying", [True, False])
def test_only_copying_writes_a_word_beyond_the_vocabulary(copying):
    decoder, memory, summary = decoder_and_inputs(copying=copying)
    targets = padded([[7, 6, END], [6, END]])[0]
    optimizer = torch.optim.Adam(decoder.parameters(), 0.05)
    for _ in range(40):
        optimizer.zero_grad()
        decoder.loss(memory, summary, targets).backward()
        optimizer.step()
    written = decoder.generate(memory, summary, max_length=5)
    assert written.equal(targets) if copying else (written < len(WORDS)).all()
