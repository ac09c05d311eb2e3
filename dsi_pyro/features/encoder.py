"""Contextual token vectors from a frozen `transformers` encoder."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from numpy.typing import NDArray

from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.errors import DSIError

TOKENS_PER_BATCH = 2048
MAX_WINDOW = 256


class Tokens(NamedTuple):
    """The n encoder tokens of one text: character offsets, shape (n, 2), and vectors, shape (n, H)."""

    offsets: NDArray[np.int64]
    vectors: NDArray[np.float32]


class _Window(NamedTuple):
    """What the encoder reads at once: a piece of each side of an exchange, and where each piece starts."""

    exchange: int
    texts: tuple[str, str]
    starts: tuple[int, int]


class Encoder:
    """The lower layers of a pretrained encoder, which reads the system's turn with the user's.

    Parameters
    ----------
    name : str
        A model on the Hugging Face hub, or a folder. Code that comes with a model is never run.
    layers : int, optional
        How many layers to keep. The default is the lower half, whose vectors tell slots apart best.
    """

    def __init__(self, name: str, layers: int | None = None) -> None:
        self.name = name
        try:
            try:  # once it is downloaded, nothing touches the network
                self._tokenizer, self._network = _load(name, layers, local_files_only=True)
            except OSError:
                self._tokenizer, self._network = _load(name, layers, local_files_only=False)
        except DSIError:
            raise
        except Exception as error:  # the hub, the tokenizers and safetensors share no base class
            cause = str(error).strip().partition("\n")[0]
            raise DSIError(f"cannot load the encoder {name!r}: {cause}") from error
        self.width: int = self._network.config.hidden_size
        positions = getattr(self._network.config, "max_position_embeddings", MAX_WINDOW)
        self._window = min(MAX_WINDOW, self._tokenizer.model_max_length, positions - 2)

    @property
    def revision(self) -> str | None:
        """The hub commit that the weights came from, or ``None`` for a folder."""
        config = None if Path(self.name).is_dir() else try_to_load_from_cache(self.name, "config.json")
        return Path(config).parent.name if isinstance(config, str) else None

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the vocabulary and of the weights in use."""
        digest = hashlib.sha256(repr(sorted(self._tokenizer.get_vocab().items())).encode())
        # A pooler is unused, and is random where the checkpoint has none.
        weights = (w for name, w in self._network.named_parameters() if "pooler" not in name)
        for part in sorted(hashlib.sha256(w.detach().numpy().tobytes()).digest() for w in weights):
            digest.update(part)
        return digest.hexdigest()

    def encode(self, exchanges: Sequence[Exchange]) -> list[tuple[Tokens, Tokens]]:
        """Return the system's and the user's tokens for each exchange.

        A batch holds inputs of one length, so nothing is padded. An exchange that is longer than the
        encoder's window is read in pieces, and loses no token.
        """
        if not exchanges:
            return []
        windows = list(self._windows(exchanges))
        inputs = self._tokenizer(
            [window.texts[0] for window in windows],
            [window.texts[1] for window in windows],
            return_offsets_mapping=True,
            verbose=False,
        )
        offsets = inputs.pop("offset_mapping")
        pieces: list[tuple[list[Tokens], list[Tokens]]] = [([], []) for _ in exchanges]
        for row, (window, vectors) in enumerate(zip(windows, self._run(inputs), strict=True)):
            sides = np.array(inputs.sequence_ids(row))
            spans = np.array(offsets[row], dtype=np.int64).reshape(-1, 2)
            for side, found in enumerate(pieces[window.exchange]):
                found.append(Tokens(spans[sides == side] + window.starts[side], vectors[sides == side]))
        return [(_joined(system), _joined(user)) for system, user in pieces]

    def _windows(self, exchanges: Sequence[Exchange]) -> Iterator[_Window]:
        room = self._window - self._tokenizer.num_special_tokens_to_add(pair=True)
        for number, (system, user) in enumerate(exchanges):
            if len((system + user).encode()) + 2 <= room:  # a token covers at least a byte
                yield _Window(number, (system, user), (0, 0))
                continue
            # A piece that starts inside a word may take a few more tokens when it is read alone.
            *earlier, (last, last_start) = self._pieces(system, room * 2 // 5)
            (first, _), *later = self._pieces(user, room * 2 // 5)
            yield from (_Window(number, (text, ""), (start, 0)) for text, start in earlier)
            yield _Window(number, (last, first), (last_start, 0))
            yield from (_Window(number, ("", text), (0, start)) for text, start in later)

    def _pieces(self, text: str, tokens: int) -> list[tuple[str, int]]:
        found = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        starts = [0] + [start for start, _ in found["offset_mapping"][tokens::tokens]]
        return [(text[start:end], start) for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]

    def _run(self, inputs: Any) -> list[NDArray[np.float32]]:
        lengths = [len(ids) for ids in inputs["input_ids"]]
        vectors: dict[int, NDArray[np.float32]] = {}
        for length, group in groupby(
            sorted(range(len(lengths)), key=lengths.__getitem__), lengths.__getitem__
        ):
            rows, size = list(group), max(1, TOKENS_PER_BATCH // length)
            for batch in (rows[i : i + size] for i in range(0, len(rows), size)):
                tensors = {
                    key: torch.tensor([column[row] for row in batch]) for key, column in inputs.items()
                }
                with torch.inference_mode():
                    vectors.update(
                        zip(batch, self._network(**tensors).last_hidden_state.numpy(), strict=True)
                    )
        return [vectors[row] for row in range(len(lengths))]


@lru_cache(maxsize=2)
def load_encoder(name: str, layers: int | None) -> Encoder:
    """Return an encoder, shared by all who ask for the same one."""
    return Encoder(name, layers)


def _load(name: str, layers: int | None, local_files_only: bool) -> tuple[Any, Any]:
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    options: dict[str, Any] = {"local_files_only": local_files_only, "trust_remote_code": False}
    with _quiet(), torch.random.fork_rng(devices=[]):
        config = AutoConfig.from_pretrained(name, **options)
        available = config.num_hidden_layers
        if layers is not None and layers > available:
            raise DSIError(f"the encoder {name!r} has {available} layers, not {layers}")
        config.num_hidden_layers = layers or max(1, available // 2)
        tokenizer = AutoTokenizer.from_pretrained(name, **options)
        network = AutoModel.from_pretrained(name, config=config, dtype=torch.float32, **options)
    if not tokenizer.is_fast:
        raise DSIError(f"the encoder {name!r} has no tokenizer that gives character offsets")
    return tokenizer, (network.get_encoder() if config.is_encoder_decoder else network).eval()


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the report about the upper layers, which are left unloaded on purpose."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _joined(pieces: list[Tokens]) -> Tokens:
    return Tokens(np.concatenate([p.offsets for p in pieces]), np.concatenate([p.vectors for p in pieces]))
