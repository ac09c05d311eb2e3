import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from dsi_pyro.features.settings import ENGLISH_ENCODER
from dsi_pyro.text import encoder as encoders
from dsi_pyro.text import layers

TEXTS = ["To Leeds", "A much longer text, about a ferry to Zembla", "", "To York", "From Leeds", "To Leeds"]
CPU = torch.device("cpu")


def last_words(texts):
    return [[(text.rfind(" ") + 1, len(text)), (0, 0)] for text in texts]


@pytest.mark.parametrize("kept", [1, 3])
def test_the_vectors_are_those_of_transformers(kept, monkeypatch):
    monkeypatch.setattr(encoders, "CPU_TOKENS", 9)
    found = encoders.Encoder(ENGLISH_ENCODER, kept, CPU).encode(TEXTS, last_words(TEXTS))
    tokenizer, network = (kind.from_pretrained(ENGLISH_ENCODER) for kind in (AutoTokenizer, AutoModel))
    for text, word, nothing in zip(TEXTS, found[::2], found[1::2], strict=True):
        with torch.no_grad():
            states = network(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states
        pieces = len(tokenizer.tokenize(text.rpartition(" ")[2]))
        expected = states[kept][0, -1 - pieces : -1].sum(0) / max(pieces, 1)
        np.testing.assert_allclose(word, expected, atol=2e-5)
        assert not nothing.any()


def test_an_encoder_that_is_no_bert_takes_the_general_path_to_the_same_vectors(monkeypatch):
    packed = encoders.load_encoder(ENGLISH_ENCODER, None, CPU).encode(TEXTS, last_words(TEXTS))
    monkeypatch.setattr(encoders, "runner", lambda network: lambda pack: layers.run_by_length(network, pack))
    general = encoders.Encoder(ENGLISH_ENCODER, None, CPU).encode(TEXTS, last_words(TEXTS))
    np.testing.assert_allclose(general, packed, atol=2e-5)


def test_a_span_is_the_mean_of_its_tokens_even_beyond_the_window():
    encoder, texts = encoders.load_encoder(ENGLISH_ENCODER, 1, CPU), [*TEXTS[:2], "well " * 600 + "Zembla"]
    spans = [own[:1] for own in last_words(texts)]
    for text, pooled, tokens in zip(texts, encoder.encode(texts, spans), encoder.tokens(texts), strict=True):
        assert "".join(text[start:end] for start, end in tokens.offsets.tolist()) == text.replace(" ", "")
        in_last_word = tokens.offsets[:, 0] > text.rfind(" ")
        np.testing.assert_allclose(pooled, tokens.vectors[in_last_word].mean(0), atol=2e-5)


def test_training_a_copy_leaves_the_shared_encoder_as_it_was():
    encoder = encoders.load_encoder(ENGLISH_ENCODER, 1, CPU)
    tuned, before = encoder.tunable(), encoder.tokens(TEXTS)[0].vectors
    encoder.tokens(TEXTS, tuned)[0].vectors[1, 0].backward()
    torch.optim.SGD(tuned.parameters(), 0.1).step()
    assert not torch.allclose(encoder.tokens(TEXTS, tuned)[0].vectors, before, atol=0.01)
    assert torch.equal(encoder.tokens(TEXTS)[0].vectors, before) and not before.requires_grad
