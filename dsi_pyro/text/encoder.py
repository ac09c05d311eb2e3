"""Contextual vectors from a pretrained `transformers` encoder: for spans, or for every token."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from copy import deepcopy
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import embedding_bag
from torch.nn.utils.rnn import pad_sequence

from dsi_pyro.core.devices import gpu_failures_named
from dsi_pyro.text.layers import Pack, runner
from dsi_pyro.text.pretrained import load_pretrained, local_folder

CPU_TOKENS, GPU_TOKENS = 1536, 32_768
"""Tokens in one pass. On a CPU, more would spill out of its cache."""
PADDED_TOKENS = 768
"""Tokens in one padded batch of `Encoder.tokens` on a CPU."""

Span = tuple[int, int]


class Tokens(NamedTuple):
    """The n tokens of a text.

    Attributes
    ----------
    vectors : Tensor, shape (n, H)
    offsets : Tensor, shape (n, 2)
        Where each starts and ends in the text. A special token, such as ``[CLS]``, has (0, 0).
    """

    vectors: Tensor
    offsets: Tensor


class Encoder:
    """The lower layers of a pretrained encoder. Its own weights never change, so it can be shared.

    A text that is longer than the encoder's window is read in pieces, and loses no token.

    Parameters
    ----------
    name : str
        A model on the Hugging Face hub, or a folder. Code that comes with a model is never run.
    layers : int, optional
        How many layers to keep. The default is the lower half, whose vectors tell slots apart best.
    device : torch.device

    Attributes
    ----------
    width : int
        H.
    layers : int
    device : torch.device
    fingerprint : str
        A hash of the vocabulary and of the weights in use.
    """

    def __init__(self, name: str, layers: int | None, device: torch.device) -> None:
        self.name, self.device = name, device
        tokenizer, network, window, self.fingerprint = load_pretrained(name, layers)
        self.width: int = network.config.hidden_size
        self.layers: int = network.config.num_hidden_layers
        self._tokenizer = tokenizer.backend_tokenizer
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(window)
        with gpu_failures_named():
            self._network = network.to(device)
            self._run = runner(self._network)

    @property
    def revision(self) -> str | None:
        """The hub commit that the weights came from, or ``None`` for a folder."""
        folder = None if Path(self.name).is_dir() else local_folder(self.name)
        return folder.name if folder else None

    def encode(self, texts: Sequence[str], spans: Sequence[Sequence[Span]]) -> NDArray[np.float32]:
        """Average the tokens' vectors over each span of each text. Returns shape (spans in all, H).

        A span is a pair of character offsets, and gives zeros if it is empty.
        """
        inputs: list[list[int]] = []  # the token ids of each window of each text
        bags: list[list[int]] = []  # each span's tokens, numbered through all the inputs
        seen = 0
        for whole, wanted in zip(self._tokenizer.encode_batch(list(texts)), spans, strict=True):
            offsets: list[Span] = []
            for window in (whole, *whole.overflowing):
                inputs.append(window.ids)
                offsets += window.offsets
            in_text = [i for i, (start, end) in enumerate(offsets) if start < end]  # no special token
            starts, ends = [offsets[i][0] for i in in_text], [offsets[i][1] for i in in_text]
            tokens, seen = [seen + i for i in in_text], seen + len(offsets)
            bags += (tokens[bisect_right(ends, start) : bisect_left(starts, end)] for start, end in wanted)
        needed = np.zeros(seen, dtype=bool)
        needed[members := np.array([token for bag in bags for token in bag], dtype=np.int64)] = True
        if not len(members):
            return np.zeros((len(bags), self.width), dtype=np.float32)
        with torch.inference_mode(), gpu_failures_named():
            vectors, row = self._packed_vectors(inputs, needed)
            edges = torch.tensor([0, *accumulate(map(len, bags[:-1]))])
            return embedding_bag(torch.from_numpy(row[members]), vectors, edges).numpy()

    def tunable(self) -> nn.Module:
        """Return a copy of the layers to train, for `tokens`. Its token embeddings stay frozen."""
        tuned = deepcopy(self._network).requires_grad_(True)
        tuned.get_input_embeddings().requires_grad_(False)
        return tuned

    def tokens(self, texts: Iterable[str], tuned: nn.Module | None = None) -> list[Tokens]:
        """Return each text's tokens, from the frozen layers or, with gradients, from a `tunable` copy."""
        # Some tokenizers give an empty text no token at all.
        encodings = self._tokenizer.encode_batch([text or " " for text in texts])
        pieces = [(whole, *whole.overflowing) for whole in encodings]
        inputs = [piece.ids for own in pieces for piece in own]
        with gpu_failures_named():
            vectors = iter(self._padded_vectors(inputs, self._network if tuned is None else tuned))
        return [
            Tokens(
                torch.cat([next(vectors) for _ in own]),
                torch.tensor([span for piece in own for span in piece.offsets], dtype=torch.int32),
            )
            for own in pieces
        ]

    def _padded_vectors(self, inputs: list[list[int]], network: nn.Module) -> list[Tensor]:
        """Run inputs of like length together. Return the vectors of each one's n tokens, shape (n, H)."""
        budget = PADDED_TOKENS if self.device.type == "cpu" else GPU_TOKENS
        waiting = sorted(range(len(inputs)), key=lambda row: -len(inputs[row]))
        vectors: dict[int, Tensor] = {}
        while waiting:
            size = budget // len(inputs[waiting[0]])
            rows, waiting = waiting[:size], waiting[size:]
            ids = pad_sequence([torch.tensor(inputs[row]) for row in rows], True, -1).to(self.device)
            real = ids >= 0
            hidden = network(input_ids=ids * real, attention_mask=real.long()).last_hidden_state
            vectors.update(zip(rows, hidden[real].split([len(inputs[row]) for row in rows]), strict=True))
        return [vectors[row] for row in range(len(inputs))]

    def _packed_vectors(
        self, inputs: list[list[int]], needed: NDArray[np.bool_]
    ) -> tuple[Tensor, NDArray[Any]]:
        """Return the n needed tokens' vectors, shape (n, H), and for every token its row among them."""
        first = [0, *accumulate(map(len, inputs))]
        budget, filled = CPU_TOKENS if self.device.type == "cpu" else GPU_TOKENS, 0
        packs: list[list[int]] = [[]]
        for i in sorted(range(len(inputs)), key=lambda i: (len(inputs[i]), inputs[i])):
            if filled >= budget:
                packs.append([])
                filled = 0
            if inputs[i]:
                packs[-1].append(i)
                filled += len(inputs[i])
        vectors, row, done = torch.empty(int(needed.sum()), self.width), np.zeros(len(needed), np.int64), 0
        for pack in packs:
            tokens = np.concatenate([np.arange(first[i], first[i + 1]) for i in pack])
            (wanted,) = needed[tokens].nonzero()
            row[tokens[wanted]] = np.arange(done, done + len(wanted))
            vectors[done : done + len(wanted)] = self._run(Pack([inputs[i] for i in pack], wanted)).cpu()
            done += len(wanted)
        return vectors, row


@lru_cache(maxsize=2)
def load_encoder(name: str, layers: int | None, device: torch.device) -> Encoder:
    """Return an encoder, shared by all who ask for the same one."""
    return Encoder(name, layers, device)
