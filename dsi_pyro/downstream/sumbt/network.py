"""SUMBT's network. It knows tensors alone, and has no weight that belongs to one slot or one value.

Shapes: B dialogues have N exchanges of M tokens in all, and the longest has T exchanges. Each dialogue is
asked about S slots. The frozen encoder's vectors have D dimensions.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.downstream.common.storage import Parts, StoredNetwork

WIDTH = 128
"""W, the width of the turn encoder and the attention."""
HEADS, COPYING_HEADS = 4, 2
"""H and K. A copying head also returns the frozen vectors of the tokens that it attends to."""
DILATIONS = (1, 2)
"""How far away the neighbours are that each of the turn encoder's convolutions sees."""
LSTM_WIDTH = 96


class Exchanges(NamedTuple):
    """The tokens of whole dialogues, in order and unpadded.

    Attributes
    ----------
    vectors : Tensor, shape (M, D)
    speakers : Tensor, shape (M,)
        1 for the user's tokens, and 0 for the others.
    lengths : Tensor, shape (N,)
        The tokens in each exchange.
    turns : Tensor, shape (B,)
        The exchanges in each dialogue.
    """

    vectors: Tensor
    speakers: Tensor
    lengths: Tensor
    turns: Tensor


class SUMBT(StoredNetwork):
    """Turn encoder, attention, recurrent layer and layer norm.

    Parameters
    ----------
    dimensions : int
        D.
    """

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.turn_encoder = TurnEncoder(dimensions)
        self.query = nn.Linear(dimensions, WIDTH)
        self.key_value = nn.Linear(WIDTH, 2 * WIDTH)
        self.gain_shift = nn.Linear(dimensions, 2 * WIDTH)
        self.memory = Memory(dimensions)
        self.correction = nn.Linear(dimensions, dimensions, bias=False)
        self.norm = nn.LayerNorm(dimensions)
        nn.init.zeros_(self.correction.weight)

    def forward(self, batch: Exchanges, names: Tensor, dropout: Tensor | None = None) -> Tensor:
        """Return each slot's output after each exchange, shape (B, S, T, D).

        Parameters
        ----------
        batch : Exchanges
        names : Tensor, shape (B, S, D)
            The vectors of the slots' names.
        dropout : Tensor, shape (M, D), optional
            A dropout mask for the turn encoder's input.
        """
        keys_values = self.key_value(self.turn_encoder(batch, dropout))
        queries = self.query(names).repeat_interleave(batch.turns, dim=0)
        # Exchanges of about one length are attended together, so that padding never doubles the work.
        sizes = batch.lengths.log2().ceil()
        groups = [(sizes == size).nonzero()[:, 0] for size in sizes.unique()]
        attended, copied = [], []
        for group in groups:
            tokens, real = _padded(batch.lengths, group)
            keys, values = _rows(keys_values, tokens).chunk(2, dim=-1)
            weights = _attention(_rows(queries, group), keys, real)
            attended.append((weights @ _by_head(values)).transpose(1, 2).flatten(2))
            copies = weights[:, :COPYING_HEADS].flatten(1, 2) @ _rows(batch.vectors, tokens)
            copied.append(copies.unflatten(1, (COPYING_HEADS, -1)))
        # A short dialogue is padded after its end, where the recurrence can't carry anything back from.
        places = torch.cat(groups).argsort()[_padded(batch.turns, slice(None))[0].T]
        gain, shift = self.gain_shift(names).chunk(2, dim=-1)
        inputs = _rows(torch.cat(attended), places) * (1 + gain) + shift
        held = self.memory(inputs, _rows(torch.cat(copied), places))
        return self.norm(held + self.correction(held)).permute(1, 2, 0, 3)

    def attention(self, exchange: Exchanges, names: Tensor) -> Tensor:
        """Return the weights on one exchange's tokens, shape (S, H, M), for names of shape (S, D)."""
        keys = self.key_value(self.turn_encoder(exchange))[None, :, :WIDTH]
        real = torch.ones_like(exchange.speakers, dtype=torch.bool)[None]
        return _attention(self.query(names)[None], keys, real)[0].transpose(0, 1)

    def logits(self, outputs: Tensor, values: Tensor) -> Tensor:
        """Return negative Euclidean distances, shape (..., 1 + V). The first is for the slot being unset.

        Parameters
        ----------
        outputs : Tensor, shape (..., D)
        values : Tensor, shape (V, D)
        """
        points = torch.cat([self.memory.unset[None], values])
        squares = outputs.square().sum(-1, keepdim=True) + points.square().sum(-1) - 2 * outputs @ points.T
        return -squares.clamp_min(1e-4).sqrt()  # the root has no gradient at 0

    def parts(self) -> Parts:
        """Return the layers under their names in a run."""
        return {
            "token_input": self.turn_encoder.token,
            "speaker": self.turn_encoder.speaker,
            **{f"convolution_{number}": layer for number, layer in enumerate(self.turn_encoder.layers)},
            "query": self.query,
            "key_value": self.key_value,
            "slot_gain_shift": self.gain_shift,
            "lstm": self.memory.lstm,
            "register_gates": self.memory.write,
            "mixture_weights": self.memory.choose,
            "generated_value": self.memory.make,
            "unset_value": self.memory.unset,
            "output_correction": self.correction,
            "output_norm": self.norm,
        }


class TurnEncoder(nn.Module):
    """Residual convolutions over the pretrained encoder's vectors. They stay within an exchange."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.token = nn.Linear(dimensions, WIDTH)
        self.speaker = nn.Parameter(0.5 * torch.randn(WIDTH))
        self.layers = nn.ModuleList(nn.Linear(3 * WIDTH, WIDTH) for _ in DILATIONS)

    def forward(self, batch: Exchanges, dropout: Tensor | None = None) -> Tensor:
        """Return the tokens' features, shape (M, W)."""
        hidden = self.token(batch.vectors if dropout is None else batch.vectors * dropout)
        hidden = hidden + (2 * batch.speakers[:, None] - 1) * self.speaker
        exchange = torch.repeat_interleave(batch.lengths)[:, None]
        for dilation, layer in zip(DILATIONS, self.layers, strict=True):
            here = functional.layer_norm(hidden, [WIDTH])
            near = [here.roll(step, 0) * _same_exchange(exchange, step) for step in (dilation, -dilation)]
            hidden = hidden + layer(torch.cat([here, *near], dim=1)).relu()
        return functional.layer_norm(hidden, [WIDTH])


class Memory(nn.Module):
    """The recurrent layer: an LSTM that gates vectors, so that a value is held without passing through it.

    Each copying head has a register, which can hold an offer until it is taken. At each exchange the slot's
    vector becomes a mixture of itself, a vector that the LSTM makes (as for "dontcare"), and the registers.
    """

    unset: Tensor

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, LSTM_WIDTH)
        self.write = nn.Linear(LSTM_WIDTH, COPYING_HEADS)
        self.choose = nn.Linear(LSTM_WIDTH, 2 + COPYING_HEADS)
        self.make = nn.Linear(LSTM_WIDTH + WIDTH, dimensions)
        self.register_buffer("unset", functional.layer_norm(torch.randn(dimensions), [dimensions]))
        with torch.no_grad():  # at first a slot keeps what it has, and one register follows its head
            self.choose.bias[0], self.write.bias[0] = 3.0, 2.0

    def forward(self, attended: Tensor, copied: Tensor) -> Tensor:
        """Return the values (T, B, S, D), from `attended` (T, B, S, W) and `copied` (T, B, K, S, D)."""
        control = self.lstm(attended.flatten(1, 2))[0].unflatten(1, attended.shape[1:3])
        writes = self.write(control).sigmoid().transpose(2, 3)[..., None]
        shares = self.choose(control).softmax(-1).transpose(2, 3)[..., None]
        made = shares[:, :, 1] * self.make(torch.cat([control, attended], dim=-1))
        registers, value, held = torch.zeros_like(copied[0]), self.unset, []
        for copy, write, keep, take, new in zip(
            copied, writes, shares[:, :, 0], shares[:, :, 2:], made, strict=True
        ):
            registers = torch.lerp(registers, copy, write)
            value = keep * value + new + (take * registers).sum(1)
            held.append(value)
        return torch.stack(held)


def _attention(queries: Tensor, keys: Tensor, real: Tensor) -> Tensor:
    """Return weights (n, H, S, L) for queries (n, S, W), keys (n, L, W) and a mask of real tokens (n, L)."""
    scores = _by_head(queries) @ _by_head(keys).transpose(2, 3) * (WIDTH // HEADS) ** -0.5
    return scores.masked_fill(~real[:, None, None], -torch.inf).softmax(-1)


def _by_head(x: Tensor) -> Tensor:
    return x.unflatten(-1, (HEADS, -1)).transpose(1, 2)


def _padded(lengths: Tensor, chosen: Tensor | slice) -> tuple[Tensor, Tensor]:
    """Return the indices of some consecutive runs as rows, each padded with its last, and which are real."""
    starts, lengths = (lengths.cumsum(0) - lengths)[chosen, None], lengths[chosen, None]
    steps = torch.arange(int(lengths.max()), device=lengths.device)
    return starts + steps.minimum(lengths - 1), steps < lengths


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    """Return ``table[indices]``, with a gradient that is several times faster."""
    return table.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def _same_exchange(exchange: Tensor, step: int) -> Tensor:
    """Tell whether the token `step` places before each is in its exchange. Shapes are (M, 1)."""
    beyond = functional.pad(exchange, (0, 0, abs(step), abs(step)), value=-1)
    return beyond.narrow(0, abs(step) - step, len(exchange)) == exchange
