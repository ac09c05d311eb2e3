"""The one space in which SUMBT compares tokens, values and slots' names."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.downstream.sumbt.network import Exchanges
from dsi_pyro.text.encoder import Encoder, Tokens

DIMENSIONS = 128
WHITENING_EXCHANGES = 1500
EXCHANGES_PER_CHUNK = 2000


@dataclass(frozen=True, repr=False, eq=False)
class TokenSpace:
    """A pretrained encoder's vectors of width H, whitened to D dimensions.

    Attributes
    ----------
    encoder : Encoder
    mean : Tensor, shape (H,)
    axes : Tensor, shape (H, D)
        The principal axes, each scaled to give unit variance.
    """

    encoder: Encoder
    mean: Tensor
    axes: Tensor
    _cache: dict[Exchange, Tokens] = field(default_factory=dict, init=False)

    @classmethod
    def learn(cls, encoder: Encoder, exchanges: Sequence[Exchange]) -> TokenSpace:
        """Learn the whitening from the tokens of an evenly spaced sample of these exchanges."""
        sample = exchanges[:: math.ceil(len(exchanges) / WHITENING_EXCHANGES)]
        vectors = torch.cat([tokens.vectors for tokens in encoder.tokens(map(text_of, sample))])
        variances, axes = torch.linalg.eigh(vectors.T.cov(correction=0))
        # A small corpus leaves some axes empty, and new text must not be blown up along them.
        floored = variances.clamp_min(0.1 * variances.mean().item())
        return cls(encoder, vectors.mean(0), (axes * floored.rsqrt())[:, -DIMENSIONS:].contiguous())

    @property
    def device(self) -> torch.device:
        """Where the encoder runs."""
        return self.encoder.device

    def phrases(self, texts: Sequence[str]) -> Tensor:
        """Return the standardised mean of each text's frozen tokens, shape (len(texts), D)."""
        if not texts:
            return self.axes[:0]
        means = [
            vectors[offsets[:, 1] > 0].sum(0) / max(1, int(offsets[:, 1].count_nonzero()))
            for vectors, offsets in self._whitened(texts)
        ]
        return nn.functional.layer_norm(torch.stack(means), self.axes.shape[1:])

    def cache(self, exchanges: Iterable[Exchange], progress: bool | None = None) -> None:
        """Hold these exchanges' frozen tokens in memory, at half precision, until `clear_cache`."""
        new = [exchange for exchange in dict.fromkeys(exchanges) if exchange not in self._cache]
        hidden = None if progress is None else not progress
        with tqdm(total=len(new), desc="Encoding", unit="turn", disable=hidden, leave=False) as bar:
            for start in range(0, len(new), EXCHANGES_PER_CHUNK):
                chunk = new[start : start + EXCHANGES_PER_CHUNK]
                vectors, offsets = zip(*self._whitened(map(text_of, chunk)), strict=True)
                # One copy for the chunk, since each makes the host wait for the device.
                held = torch.cat([own.half() for own in vectors]).cpu().split(list(map(len, vectors)))
                self._cache.update(zip(chunk, map(Tokens, held, offsets), strict=True))
                bar.update(len(chunk))

    def clear_cache(self) -> None:
        """Free the memory that `cache` took."""
        self._cache.clear()

    def tokens(self, exchanges: Sequence[Exchange], tuned: nn.Module | None = None) -> list[Tokens]:
        """Return each exchange's whitened tokens, from the frozen encoder or from a tuned copy of it."""
        if tuned is not None:
            return self._whitened(map(text_of, exchanges), tuned)
        new = [exchange for exchange in exchanges if exchange not in self._cache]
        found = dict(zip(new, self._whitened(map(text_of, new)), strict=True))
        # Rounded as the cached ones are, so that the cache changes no result.
        chosen = (found.get(exchange) or self._cache[exchange] for exchange in exchanges)
        return [Tokens(vectors.half(), offsets) for vectors, offsets in chosen]

    def batch(self, dialogues: Sequence[Sequence[Exchange]], tuned: nn.Module | None = None) -> Exchanges:
        """Return the network's input for dialogues that each have an exchange."""
        exchanges = [exchange for dialogue in dialogues for exchange in dialogue]
        found = self.tokens(exchanges, tuned)
        lengths = torch.tensor([len(tokens.offsets) for tokens in found])
        system_ends = torch.tensor([len(exchange.system) for exchange in exchanges])
        token_ends = torch.cat([tokens.offsets for tokens in found])[:, 1]
        speakers = token_ends > system_ends.repeat_interleave(lengths)
        vectors = torch.cat([tokens.vectors.to(self.device) for tokens in found]).float()
        turns = torch.tensor([len(dialogue) for dialogue in dialogues])
        return Exchanges(vectors, *(x.to(self.device) for x in (speakers.long(), lengths, turns)))

    def _whitened(self, texts: Iterable[str], tuned: nn.Module | None = None) -> list[Tokens]:
        if not (found := self.encoder.tokens(texts, tuned)):
            return []
        whitened = (torch.cat([tokens.vectors for tokens in found]) - self.mean) @ self.axes
        by_text = whitened.split([len(tokens.offsets) for tokens in found])
        return [Tokens(vectors, tokens.offsets) for vectors, tokens in zip(by_text, found, strict=True)]


def text_of(exchange: Exchange) -> str:
    """Return the text that the encoder reads, and that offsets refer to."""
    return f"{exchange.system}\n{exchange.user}"
