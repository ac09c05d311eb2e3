"""An attentive recurrent decoder that can copy its input: a pointer-generator (See et al., 2017).

    p(w) = g * p_vocabulary(w) + (1 - g) * (the attention on the positions that hold w)

Each example extends the vocabulary with the other words of its own source, so that they can be copied too.
Shapes: B examples, S positions of memory, T written tokens, V tokens in the vocabulary, K beams.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

SPECIAL = ("<pad>", "<unknown>", "<start>", "<end>")
PAD, UNKNOWN, START, END = range(len(SPECIAL))
"""`PAD` is the zero that `padded` fills in."""
IMPOSSIBLE = -1e9
"""The logarithm of zero. It is finite, so that no gradient is NaN."""

MATCH_FEATURES = 6

RecurrentState = Tensor | tuple[Tensor, Tensor]


class Vocabulary:
    """Numbers the special tokens, and then these words."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = [word for word in dict.fromkeys(words) if word not in SPECIAL]
        self._tokens = [*SPECIAL, *self.words]
        self._index = {word: i for i, word in enumerate(self.words, len(SPECIAL))}

    def __len__(self) -> int:
        return len(self._tokens)

    def extension(self, source: Iterable[str]) -> list[str]:
        """Return the words of a source that the vocabulary lacks. They are numbered from V, in this order."""
        return [word for word in dict.fromkeys(source) if word not in self._index]

    def encode(self, words: Iterable[str], extension: Sequence[str] = ()) -> list[int]:
        """Return each word's number in the extended vocabulary, or `UNKNOWN`."""
        extra = {word: i for i, word in enumerate(extension, len(self))}
        return [self._index.get(word) or extra.get(word, UNKNOWN) for word in words]

    def decode(self, numbers: Iterable[int], extension: Sequence[str] = ()) -> list[str]:
        """Return the words that these numbers stand for, without the special tokens."""
        size = len(self)
        return [self._tokens[i] if i < size else extension[i - size] for i in numbers if i >= len(SPECIAL)]


def embed(embedding: nn.Embedding, tokens: Tensor) -> Tensor:
    """Embed tokens of the extended vocabulary. Those beyond the fixed one share `UNKNOWN`'s vector."""
    return embedding(tokens.masked_fill(tokens >= embedding.num_embeddings, UNKNOWN))


class Memory(NamedTuple):
    """What a decoder attends to, and may copy.

    Attributes
    ----------
    states : Tensor, shape (B, S, M)
    tokens : Tensor, shape (B, S)
        Each position's token in the extended vocabulary, so below V + S. A position with `PAD` is ignored,
        and one with `UNKNOWN` is attended to but never copied.
    """

    states: Tensor
    tokens: Tensor

    @classmethod
    def joined(cls, *parts: Memory) -> Memory:
        """Return several memories, which must share one extension of the vocabulary, end to end."""
        return cls(*(torch.cat(tensors, 1) for tensors in zip(*parts, strict=True)))


class Steps(NamedTuple):
    """The decoder's view at each of T steps.

    Attributes
    ----------
    states : Tensor, shape (B, T, W)
        The recurrent output, joined with what it attended to. Another decoder may use these as its memory.
    generated : Tensor, shape (B, T, V)
        log(g * p_vocabulary).
    copied : Tensor, shape (B, T, S)
        log((1 - g) * attention).
    """

    states: Tensor
    generated: Tensor
    copied: Tensor


class CopyingDecoder(nn.Module):
    """Writes a sequence, a token at a time, by generating or by copying from a `Memory`.

    Attention is not fed back into the recurrence, so teacher forcing takes one recurrent call. The written
    tokens tell instead how far a copy has come, even through words that have no vector. The recurrence reads
    the memory where they end (Gu et al., 2016), and attention learns a bias for each of `_match_features`.

    Parameters
    ----------
    embedding : torch.nn.Embedding
        The V tokens' vectors, which an encoder may share. They are also the output layer's weights.
    memory_width : int
        M.
    width : int
        W.
    summary_width : int, optional
        The width of the vector that starts the recurrence. By default M.
    cell : type
        ``torch.nn.LSTM`` or ``torch.nn.GRU``.
    dropout : float
    copying : bool
        Without it the gate g is always 1, and words beyond the vocabulary count as `UNKNOWN`.
    """

    def __init__(
        self,
        embedding: nn.Embedding,
        memory_width: int,
        width: int,
        *,
        summary_width: int | None = None,
        cell: type[nn.LSTM] | type[nn.GRU] = nn.LSTM,
        dropout: float = 0.0,
        copying: bool = True,
    ) -> None:
        super().__init__()
        size, embedded = embedding.weight.shape
        self.embedding, self.copying, self.dropout = embedding, copying, nn.Dropout(dropout)
        self.start = nn.Linear(summary_width or memory_width, width)
        self.recurrence = cell(embedded + memory_width, width, batch_first=True)
        self.query = nn.Linear(width, memory_width, bias=False)
        self.match_bias = nn.Linear(width, MATCH_FEATURES)
        self.join = nn.Linear(width + memory_width, width)
        self.output = nn.Linear(width, embedded)
        self.bias = nn.Parameter(torch.zeros(size))
        self.gate = nn.Linear(2 * width, 1)

    def forward(self, memory: Memory, summary: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Score targets under teacher forcing.

        Parameters
        ----------
        memory : Memory
        summary : Tensor, shape (B, summary_width)
        targets : Tensor, shape (B, T)
            In the extended vocabulary. Each row has its `END`, and then any `PAD`, but no `START`.

        Returns
        -------
        log_probabilities : Tensor, shape (B, T)
            Of each target given the earlier ones, and 0 at padding.
        states : Tensor, shape (B, T, W)
            The state from which each was predicted.
        """
        previous = functional.pad(targets[:, :-1], (1, 0), value=START)
        steps, _ = self._steps(memory, previous[:, None], self._first_state(summary))
        unlisted = targets >= len(self.bias)
        scores = steps.generated.gather(2, targets.masked_fill(unlisted, UNKNOWN)[..., None])[..., 0]
        if self.copying:
            holds = targets[..., None] == memory.tokens[:, None]
            copied = steps.copied.masked_fill(~holds, IMPOSSIBLE).logsumexp(2)
            scores = torch.logaddexp(scores.masked_fill(unlisted, IMPOSSIBLE), copied)
        return scores.masked_fill(targets == PAD, 0), steps.states

    def loss(self, memory: Memory, summary: Tensor, targets: Tensor) -> Tensor:
        """Return the mean negative log-likelihood of a target token. The arguments are those of `forward`."""
        return -self(memory, summary, targets)[0].sum() / (targets != PAD).sum()

    @torch.no_grad()
    def generate(self, memory: Memory, summary: Tensor, max_length: int, beams: int = 1) -> Tensor:
        """Return the likeliest sequence that beam search finds for each example. One beam is greedy.

        The result has shape (B, at most `max_length`), and is laid out as `forward`'s targets are. A row that
        was cut short has no `END`.
        """
        batch, device = len(summary), summary.device
        state = self._first_state(summary.repeat_interleave(beams, 0))
        written = torch.full((batch, beams, 1), START, device=device)
        totals = torch.full((batch, beams), IMPOSSIBLE, device=device)
        totals[:, 0] = 0
        ended = torch.zeros(batch, beams, dtype=torch.bool, device=device)
        first_beams = beams * torch.arange(batch, device=device)[:, None]
        for _ in range(max_length):
            steps, state = self._steps(memory, written, state, last=True)
            scores = self._log_distribution(steps, memory)
            scores[..., :END] = IMPOSSIBLE
            # An ended beam goes on with padding, at no cost.
            scores.masked_fill_(ended[..., None], IMPOSSIBLE)
            scores[..., PAD].masked_fill_(ended, 0)
            totals, best = (totals[..., None] + scores).flatten(1).topk(beams)
            parents, tokens = (first_beams + best // scores.shape[2]).flatten(), best % scores.shape[2]
            written = torch.cat([written.flatten(0, 1)[parents].view_as(written), tokens[..., None]], 2)
            state = (
                state[:, parents]
                if isinstance(state, Tensor)
                else (state[0][:, parents], state[1][:, parents])
            )
            ended = (tokens == END) | (tokens == PAD)
            if ended[:, 0].all():  # totals only fall, so no other beam can overtake the first
                break
        return written[:, 0, 1:]

    def _first_state(self, summary: Tensor) -> RecurrentState:
        hidden = self.start(summary).tanh()[None]
        return (hidden, torch.zeros_like(hidden)) if isinstance(self.recurrence, nn.LSTM) else hidden

    def _steps(
        self, memory: Memory, written: Tensor, state: RecurrentState, *, last: bool = False
    ) -> tuple[Steps, RecurrentState]:
        """Step after each token of one sequence (B, 1, T), or after the `last` of K beams (B, K, T)."""
        padding = (memory.tokens == PAD)[:, None]
        holds = (written[..., None] == memory.tokens[:, None, None]) & ~padding[:, None] & self.copying
        ends, features = _match_features(holds, last)
        previous = written[..., -1] if last else written[:, 0]
        inputs = self.dropout(torch.cat([embed(self.embedding, previous), ends @ memory.states], 2))
        hidden, state = self.recurrence(inputs.flatten(0, 1)[:, None] if last else inputs, state)
        hidden = hidden.reshape(*previous.shape, -1)

        affinity = (
            self.query(hidden) @ memory.states.mT + (self.match_bias(hidden)[:, :, None] @ features)[:, :, 0]
        )
        attention = affinity.masked_fill(padding, IMPOSSIBLE).log_softmax(2)
        states = self.join(self.dropout(torch.cat([hidden, attention.exp() @ memory.states], 2))).tanh()
        logits = functional.linear(self.output(self.dropout(states)), self.embedding.weight, self.bias)
        if not self.copying:
            return Steps(states, logits.log_softmax(2), torch.full_like(attention, IMPOSSIBLE)), state
        gate = self.gate(torch.cat([hidden, states], 2))
        generated = functional.logsigmoid(gate) + logits.log_softmax(2)
        return Steps(states, generated, functional.logsigmoid(-gate) + attention), state

    def _log_distribution(self, steps: Steps, memory: Memory) -> Tensor:
        """Return log p over the extended vocabulary, shape (B, T, V + S)."""
        generated = functional.pad(steps.generated.exp(), (0, memory.tokens.shape[1]))
        positions = memory.tokens[:, None].expand_as(steps.copied)
        return generated.scatter_add(2, positions, steps.copied.exp()).log().clamp(min=IMPOSSIBLE)


def _match_features(holds: Tensor, last: bool) -> tuple[Tensor, Tensor]:
    """Find the written tokens in the memory, after each of N steps: all T of one sequence, or K beams' last.

    Parameters
    ----------
    holds : Tensor, shape (B, K, T, S)
        Whether a position holds a written token.
    last : bool

    Returns
    -------
    ends : Tensor, shape (B, N, S)
        Equal weights on the positions where the longest match with the last three tokens ends.
    features : Tensor, shape (B, N, `MATCH_FEATURES`, S)
        Whether a position follows the last one, two or three tokens, or any written pair; whether its token
        has been written; and whether it ends a written pair.
    """
    # Each padding shifts a match on by one, in the written tokens and in the memory.
    two = holds & functional.pad(holds, (1, -1, 1, -1))
    three = holds & functional.pad(two, (1, -1, 1, -1))
    matches = torch.stack([x[:, :, -1] if last else x[:, 0] for x in (holds, two, three)], 2)
    used, used_pair = (x.any(2) if last else x[:, 0].cumsum(1) > 0 for x in (holds, two))
    following = functional.pad(torch.cat([matches, used_pair[:, :, None]], 2), (1, -1))
    lengths = matches.sum(2)
    ends = (lengths == lengths.amax(2, keepdim=True).clamp(min=1)).float()
    features = torch.cat([following, torch.stack([used, used_pair], 2)], 2)
    return ends / ends.sum(2, keepdim=True).clamp(min=1), features.float()
