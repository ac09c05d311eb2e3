"""Contextual token vectors from a frozen `transformers` encoder."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from numpy.typing import NDArray

from dsi_pyro.errors import DSIError

TOKENS_PER_BATCH = 1024
MAX_WINDOW = 256


class Tokens(NamedTuple):
    """The n encoder tokens of one text: character offsets, shape (n, 2), and vectors, shape (n, H)."""

    offsets: NDArray[np.int64]
    vectors: NDArray[np.float32]


class Encoder:
    """The lower layers of a pretrained encoder.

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

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """Return each text's tokens.

        A batch holds inputs of one length, so nothing is padded. A text that is longer than the encoder's
        window is read in pieces, and loses no token.
        """
        if not texts:
            return []
        windows = self._tokenizer(
            list(texts),
            truncation=True,
            max_length=self._window,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
            return_attention_mask=False,
            return_token_type_ids=False,
        )
        pieces: list[list[Tokens]] = [[] for _ in texts]
        owners, offsets = windows["overflow_to_sample_mapping"], windows["offset_mapping"]
        for owner, spans, vectors in zip(owners, offsets, self._run(windows["input_ids"]), strict=True):
            found = np.array(spans, dtype=np.int64).reshape(-1, 2)
            in_text = found[:, 0] < found[:, 1]  # the special tokens are not
            pieces[owner].append(Tokens(found[in_text], vectors[in_text]))
        return [_joined(found) for found in pieces]

    def _run(self, inputs: list[list[int]]) -> list[NDArray[np.float32]]:
        by_length: dict[int, list[int]] = defaultdict(list)
        for row, ids in enumerate(inputs):
            by_length[len(ids)].append(row)
        vectors = dict.fromkeys(by_length.pop(0, []), np.zeros((0, self.width), dtype=np.float32))
        for length, rows in sorted(by_length.items()):
            size = max(1, TOKENS_PER_BATCH // length)
            for batch in (rows[i : i + size] for i in range(0, len(rows), size)):
                with torch.inference_mode():
                    output = self._network(input_ids=torch.tensor([inputs[row] for row in batch]))
                vectors.update(zip(batch, output.last_hidden_state.numpy(), strict=True))
        return [vectors[row] for row in range(len(inputs))]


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
    if len(pieces) == 1:
        return pieces[0]
    return Tokens(np.concatenate([p.offsets for p in pieces]), np.concatenate([p.vectors for p in pieces]))
