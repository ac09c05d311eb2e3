"""Each word's vector, from the encoder's reading of it alone, and the classes that the vectors fall into."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn.functional import normalize

from dsi_pyro.core.lattice import Form
from dsi_pyro.features.spans.lexicon import PUBLIC_FORMS, Lexicon
from dsi_pyro.features.spans.words import Word, is_mark
from dsi_pyro.text.encoder import Encoder

_DIGIT, _LETTERS = re.compile(r"\d"), re.compile(r"[^\W\d]+")


@dataclass(frozen=True)
class WordVectors:
    """A projection of the encoder's vectors, and their classes.

    The classes are, in order: the forms, G of rare content words, the same G of known ones, those of
    function words, and one of marks. The vocabulary is the first two of these, and then the lexicon's words.

    Attributes
    ----------
    mean : Tensor, shape (H,)
    axes : Tensor, shape (H, E)
    centres : Tensor, shape (G, E)
    word_class : Tensor, shape (V,)
    known : Tensor, shape (n, E)
        The unit vectors of the lexicon's first n words, which spare the encoder most words of any text.
    """

    mean: Tensor
    axes: Tensor
    centres: Tensor
    word_class: Tensor
    known: Tensor = field(default_factory=lambda: torch.zeros(0))

    @classmethod
    def learn(
        cls, lexicon: Lexicon, sample: Sequence[Word], encoder: Encoder, dimensions: int, classes: int
    ) -> WordVectors:
        """Learn from the lexicon's words, and from a sample of the users' words, which has rare ones too."""
        said = sorted({word.standard for word in sample if word.content and not word.form})
        place = {word: row for row, word in enumerate(dict.fromkeys([*lexicon.words, *said]))}
        encoded = _encoded(list(place), encoder)
        known, met = encoded[: len(lexicon.words)], encoded[[place[word] for word in said]]
        every = torch.cat([known, met]).double()
        axes = torch.linalg.eigh(every.T.cov()).eigenvectors.flip(1)[:, :dimensions].float()
        axes = torch.nn.functional.pad(axes, (0, dimensions - axes.shape[1])).contiguous()
        mean = every.mean(0).float()
        known, met = (normalize((vectors - mean) @ axes) for vectors in (known, met))
        content = torch.tensor(
            [lexicon.language.is_content(word) for word in lexicon.words], dtype=torch.bool
        )
        centres = _centres(torch.cat([known[content], met]), classes)
        others = _centres(known[~content], classes // 4)
        first_known = len(Form) + classes
        word_class = torch.where(
            content,
            first_known + (known @ centres.T).argmax(1),
            first_known + classes + (known @ others.T).argmax(1),
        )
        forms = {word.standard: word.form for word in sample if word.form}
        for index, word in enumerate(lexicon.words):
            if word in forms or is_mark(word):
                word_class[index] = forms.get(word) or first_known + classes + len(others)
        return cls(mean, axes, centres, torch.cat([torch.arange(first_known), word_class]), known)

    @property
    def first_word(self) -> int:
        """The index in the vocabulary of the lexicon's first word."""
        return len(Form) + len(self.centres)

    def __call__(self, words: Sequence[str], lexicon: Lexicon, encoder: Encoder) -> tuple[Tensor, Tensor]:
        """Return the unit vectors of n words, shape (n, E), and the index that each has if it is rare."""
        stored = len(self.known)
        row = torch.tensor([lexicon.word_index.get(word, stored) for word in words], dtype=torch.long)
        new = (row >= stored).nonzero()[:, 0]
        encoded = normalize((_encoded([words[i] for i in new.tolist()], encoder) - self.mean) @ self.axes)
        vectors = torch.cat([self.known, encoded])[row.index_put((new,), stored + torch.arange(len(new)))]
        return vectors, len(Form) + (vectors @ self.centres.T).argmax(1)


def as_read(word: Word) -> str:
    """Return what the encoder reads for a word. Of an identifier that is only its shape."""
    if word.form is None:
        return word.standard
    shape = _DIGIT.sub("1", word.standard)
    return shape if word.form in PUBLIC_FORMS else _LETTERS.sub("x", shape)


def _encoded(words: Sequence[str], encoder: Encoder) -> Tensor:
    return torch.from_numpy(encoder.encode(words, [[(0, len(word))] for word in words]))


def _centres(points: Tensor, count: int) -> Tensor:
    """Return `count` unit centres. If the points are fewer, the spare ones are zero."""
    centres, points = points.new_zeros(count, points.shape[1]), points.unique(dim=0)
    if found := min(count, len(points)):
        with threadpool_limits(1):  # threads would add up in a varying order
            kmeans = KMeans(found, max_iter=30, random_state=0).fit(points.numpy())
        centres[:found] = torch.from_numpy(kmeans.cluster_centers_)
    return normalize(centres)
