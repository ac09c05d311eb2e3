"""Dialogues: reading them, writing them, downloading public corpora, and the synthetic sample."""

from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange, Turn
from dsi_pyro.corpus.downloads import download
from dsi_pyro.corpus.jsonl import write
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.reading import read
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.synthetic import sample

__all__ = [
    "Corpus",
    "Dialogue",
    "Exchange",
    "ReadOptions",
    "ReadReport",
    "Turn",
    "download",
    "read",
    "sample",
    "write",
]
