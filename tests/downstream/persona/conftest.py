import random
from itertools import product

import pytest
from transformers import AutoTokenizer, BertConfig, BertModel

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.features.settings import ENGLISH_ENCODER

TOWNS = [
    "leeds",
    "york",
    "bath",
    "derby",
    "hull",
    "dover",
    "perth",
    "cork",
    "paris",
    "rome",
    "oslo",
    "berlin",
    "madrid",
    "vienna",
]
COLORS = ["red", "blue", "green", "black", "white", "yellow"]


@pytest.fixture(scope="package")
def tiny_bert(tmp_path_factory):
    """A folder with MiniLM's tokenizer and a small random network, which trains in seconds."""
    folder, tokenizer = tmp_path_factory.mktemp("bert"), AutoTokenizer.from_pretrained(ENGLISH_ENCODER)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    with seeded(0):
        config = BertConfig(
            **sizes, initializer_range=0.1, hidden_dropout_prob=0, attention_probs_dropout_prob=0
        )
        BertModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="package")
def people():
    """Agents who are asked about their town and their car."""
    draw, dialogues = random.Random(0), []
    for number in range(200):
        town, color = draw.choice(TOWNS), draw.choice(COLORS)
        texts = "Where do you live?", f"My home is {town}.", "And your car?", f"It is {color}."
        turns = tuple(Turn(*turn) for turn in zip(["user", "system"] * 2, texts, strict=True))
        persona = draw.sample([f"I live in {town}.", f"My car is {color}."], 2)
        dialogues.append(Dialogue(f"person-{number}", turns, {"persona": persona}))
    return dsi.Corpus(dialogues)


@pytest.fixture(scope="package")
def pairs():
    opposites = {"hot": "cold", "cold": "hot"}
    return [
        downstream.Pair(f"The {thing} is {first}.", f"It feels {second}.", label)
        for thing, first in product(["tea", "soup", "room", "sand"], opposites)
        for second, label in ((first, "entailment"), (opposites[first], "contradiction"))
    ]


@pytest.fixture(scope="package")
def train(tiny_bert, people, pairs):
    def trained(corpus=people, pairs=pairs, **options):
        options = {"layers": 1, "steps": 1, "batch": 8, "learning_rate": 0.004} | options
        return downstream.train_persona(corpus, pairs, encoder=tiny_bert, **options)

    return trained


@pytest.fixture(scope="package")
def generator(train):
    return train(steps=200)
