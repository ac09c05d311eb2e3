"""The pretrained encoder, whose whitened vectors put tokens, values and slots' names in one space."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm

from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.downstream.sumbt.network import Exchanges
from dsi_pyro.text.pretrained import load_pretrained

DIMENSIONS = 128
WHITENING_EXCHANGES = 1500
TEXTS_PER_CHUNK, TOKENS_PER_BATCH = 2000, 768


class Tokens(NamedTuple):
    """The n tokens of a text: vectors, shape (n, D), and character offsets, shape (n, 2).

    The offsets of the tokenizer's own marks, such as ``[CLS]``, are (0, 0).
    """

    vectors: Tensor
    offsets: Tensor


class Encoder:
    """The lower layers of a `transformers` model, followed by a whitening that is learned from text alone.

    Parameters
    ----------
    name : str
        A model on the Hugging Face hub, or a folder. Code that comes with a model is never run.
    layers : int, optional
        By default, the lower half.
    device : torch.device
    """

    def __init__(self, name: str, layers: int | None, device: torch.device) -> None:
        self.name, self.device = name, device
        self._tokenizer, self._frozen, self._window, self.fingerprint = load_pretrained(name, layers)
        self._frozen.to(device)
        config = self._frozen.config
        self.layers: int = config.num_hidden_layers
        self.mean = torch.zeros(config.hidden_size, device=device)
        self.axes = torch.eye(config.hidden_size, device=device)
        self._kept: dict[Exchange, Tokens] = {}

    def whiten(self, exchanges: Sequence[Exchange]) -> None:
        """Keep the principal axes of these exchanges' tokens, and scale each to unit variance."""
        chosen = exchanges[:: -(-len(exchanges) // WHITENING_EXCHANGES)]
        vectors = torch.cat([tokens.vectors for tokens in self._run(map(text_of, chosen), self._frozen)])
        variances, axes = torch.linalg.eigh(vectors.T.cov(correction=0))
        # A small corpus leaves some axes empty, and new text must not be blown up along them.
        floored = variances.clamp_min(0.1 * variances.mean().item())
        self.mean, self.axes = vectors.mean(0), (axes * floored.rsqrt())[:, -DIMENSIONS:].contiguous()

    def phrases(self, texts: Sequence[str]) -> Tensor:
        """Return the standardised mean of each text's frozen tokens, shape (len(texts), D)."""
        means = [
            vectors[offsets[:, 1] > 0].sum(0) / max(1, int(offsets[:, 1].count_nonzero()))
            for vectors, offsets in self._run(texts, self._frozen)
        ]
        return nn.functional.layer_norm(torch.stack(means), self.axes.shape[1:])

    def keep(self, exchanges: Iterable[Exchange], progress: bool | None = None) -> None:
        """Hold these exchanges' frozen tokens in memory, at half precision, until `forget`."""
        new = [exchange for exchange in dict.fromkeys(exchanges) if exchange not in self._kept]
        hidden = None if progress is None else not progress
        with tqdm(total=len(new), desc="Encoding", unit="turn", disable=hidden, leave=False) as bar:
            for start in range(0, len(new), TEXTS_PER_CHUNK):
                chunk = new[start : start + TEXTS_PER_CHUNK]
                for exchange, found in zip(chunk, self._run(map(text_of, chunk), self._frozen), strict=True):
                    self._kept[exchange] = Tokens(found.vectors.half().cpu(), found.offsets)
                bar.update(len(chunk))

    def forget(self) -> None:
        """Free what `keep` holds."""
        self._kept.clear()

    def tunable(self) -> nn.Module:
        """Return a copy of the layers to train. Its token embeddings stay frozen."""
        tuned = deepcopy(self._frozen).requires_grad_(True)
        tuned.get_input_embeddings().requires_grad_(False)
        return tuned

    def tokens(self, exchanges: Sequence[Exchange], tuned: nn.Module | None = None) -> list[Tokens]:
        """Return the tokens of each exchange, from the frozen layers or from a `tunable` copy."""
        if tuned is not None:
            return self._run(map(text_of, exchanges), tuned)
        new = [exchange for exchange in exchanges if exchange not in self._kept]
        found = dict(zip(new, self._run(map(text_of, new), self._frozen), strict=True))
        # Rounded as the kept ones are, so that keeping changes no result.
        chosen = (found.get(exchange) or self._kept[exchange] for exchange in exchanges)
        return [Tokens(vectors.half(), offsets) for vectors, offsets in chosen]

    def batch(self, dialogues: Sequence[Sequence[Exchange]], tuned: nn.Module | None = None) -> Exchanges:
        """Return the network's input for dialogues that each have an exchange."""
        exchanges = [exchange for dialogue in dialogues for exchange in dialogue]
        found = self.tokens(exchanges, tuned)
        lengths = torch.tensor([len(tokens.offsets) for tokens in found])
        system_ends = torch.tensor([len(exchange.system) for exchange in exchanges]).repeat_interleave(
            lengths
        )
        speakers = torch.cat([tokens.offsets for tokens in found])[:, 1] > system_ends
        vectors = torch.cat([tokens.vectors.to(self.device) for tokens in found]).float()
        turns = torch.tensor([len(dialogue) for dialogue in dialogues])
        return Exchanges(vectors, *(x.to(self.device) for x in (speakers.long(), lengths, turns)))

    def _run(self, texts: Iterable[str], layers: nn.Module) -> list[Tokens]:
        """Encode texts. One that is longer than the window is read in pieces, and loses no token."""
        if not (texts := [text or " " for text in texts]):  # or some tokenizers would give no token
            return []
        pieces = self._tokenizer(
            texts,
            truncation=True,
            max_length=self._window,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        ids = [torch.tensor(piece, device=self.device) for piece in pieces["input_ids"]]
        waiting = sorted(range(len(ids)), key=lambda row: -len(ids[row]))
        vectors: dict[int, Tensor] = {}
        while waiting:
            size = TOKENS_PER_BATCH // len(ids[waiting[0]])
            rows, waiting = waiting[:size], waiting[size:]
            inputs = pad_sequence([ids[row] for row in rows], batch_first=True, padding_value=-1)
            real = inputs >= 0
            hidden = layers(input_ids=inputs * real, attention_mask=real.long()).last_hidden_state
            whitened = (hidden[real] - self.mean) @ self.axes
            vectors.update(zip(rows, whitened.split(real.sum(1).tolist()), strict=True))
        owned: list[list[int]] = [[] for _ in texts]
        for row, owner in enumerate(pieces["overflow_to_sample_mapping"]):
            owned[owner].append(row)
        spans = pieces["offset_mapping"]
        return [
            Tokens(
                torch.cat([vectors[row] for row in rows]),
                torch.tensor([span for row in rows for span in spans[row]], dtype=torch.int32),
            )
            for rows in owned
        ]


def text_of(exchange: Exchange) -> str:
    """Return the text that the encoder reads, and that offsets refer to."""
    return f"{exchange.system}\n{exchange.user}"
