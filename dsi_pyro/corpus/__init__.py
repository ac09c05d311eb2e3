"""Dialogues: reading them, writing them, and the synthetic sample."""

from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange, Turn
from dsi_pyro.corpus.jsonl import read, write
from dsi_pyro.corpus.synthetic import sample

__all__ = ["Corpus", "Dialogue", "Exchange", "Turn", "read", "sample", "write"]
