"""Loading the lower layers of a `transformers` model."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from huggingface_hub import try_to_load_from_cache

from dsi_pyro.core.errors import DSIError
from dsi_pyro.runs.store import is_run, read_as_stored
from dsi_pyro.text.adapted import encoder_in

MAX_WINDOW = 256

Layers = int | Literal["all"] | None


class Pretrained(NamedTuple):
    """A tokenizer and a frozen network.

    Attributes
    ----------
    window : int
        The most tokens to give it at once.
    fingerprint : str
        A hash of the vocabulary and of the weights in use.
    """

    tokenizer: Any
    network: Any
    window: int
    fingerprint: str


def load_pretrained(name: str, layers: Layers) -> Pretrained:
    """Load a model's first `layers` layers, ``"all"`` of them, or by default its lower half.

    It comes from the hub, a folder, or a run that holds an encoder. Code that comes with it is never run.

    Raises
    ------
    DSIError
        If the model can't be found, or its tokenizer's files or some of its weights are missing.
    """
    try:
        try:  # once it is downloaded, nothing touches the network
            tokenizer, network = _load(name, layers, local_files_only=True)
        except OSError:
            tokenizer, network = _load(name, layers, local_files_only=False)
    except DSIError:
        raise
    except Exception as error:  # the hub, the tokenizers and safetensors share no base class
        cause = str(error).strip().partition("\n")[0]
        raise DSIError(f"cannot load the encoder {name!r}: {cause}") from error
    positions = getattr(network.config, "max_position_embeddings", MAX_WINDOW + 2)
    window = min(MAX_WINDOW, tokenizer.model_max_length, positions - 2)
    return Pretrained(tokenizer, network.requires_grad_(False), window, _fingerprint(tokenizer, network))


def local_folder(name: str) -> Path | None:
    """Return the folder that has a model's files, or ``None`` if it has yet to be downloaded."""
    if Path(name).is_dir():
        return Path(name)
    with suppress(ValueError):  # not a name that the hub allows, which loading reports
        if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            return Path(config).parent
    return None


def files_stamp(name: str) -> list[tuple[str, int, int, int]]:
    """Return the paths, sizes and times of a model's files here, which change whenever its weights do."""
    folder = local_folder(name)
    files = {str(file): file.stat() for file in sorted(folder.iterdir() if folder else ()) if file.is_file()}
    return [(path, file.st_size, file.st_mtime_ns, file.st_ctime_ns) for path, file in files.items()]


def _fingerprint(tokenizer: Any, network: Any) -> str:
    digest = hashlib.sha256(repr(sorted(tokenizer.get_vocab().items())).encode())
    weights = _used_weights(network)
    for part in sorted(hashlib.sha256(w.detach().contiguous().numpy().data).digest() for w in weights):
        digest.update(part)
    return digest.hexdigest()


def _load(name: str, layers: Layers, local_files_only: bool) -> tuple[Any, Any]:
    if is_run(Path(name)):
        tokenizer, network = encoder_in(read_as_stored(name))
        network.config.num_hidden_layers = _kept_layers(name, layers, network.config.num_hidden_layers)
        del network.encoder.layer[network.config.num_hidden_layers :]
        return tokenizer, network

    from transformers import AutoConfig, AutoModel, AutoTokenizer

    options: dict[str, Any] = {"local_files_only": local_files_only, "trust_remote_code": False}
    with _quiet(), torch.random.fork_rng(devices=[]):
        config = AutoConfig.from_pretrained(name, **options)
        config.num_hidden_layers = _kept_layers(name, layers, config.num_hidden_layers)
        tokenizer = AutoTokenizer.from_pretrained(name, **options)
        _require_vocabulary(tokenizer)
        # With the package `kernels` installed, layers would be swapped for code from the hub.
        model, report = AutoModel.from_pretrained(
            name, config=config, dtype=torch.float32, output_loading_info=True, use_kernels=False, **options
        )
    if not tokenizer.is_fast:
        raise DSIError(f"the encoder {name!r} has no tokenizer that gives character offsets")
    network = model.get_encoder() if config.is_encoder_decoder else model
    # Where a checkpoint lacks a weight, `transformers` leaves it random.
    used = set(_used_weights(network))
    missing = [key for key, x in model.named_parameters() if x in used and key in report["missing_keys"]]
    if missing:
        raise DSIError(
            f"the encoder {name!r} lacks {len(missing):,} of the weights that its config.json calls for, "
            f"such as {missing[0]}: its checkpoint is incomplete, or gives them other names"
        )
    return tokenizer, network.eval()


def _kept_layers(name: str, layers: Layers, available: int) -> int:
    if layers == "all":
        return available
    if layers is not None and layers > available:
        raise DSIError(f"the encoder {name!r} has {available} layers, not {layers}")
    return layers or max(1, available // 2)


def _require_vocabulary(tokenizer: Any) -> None:
    """Refuse the stand-in that `transformers` makes when it finds no files, which knows no word at all."""
    words = tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()
    if not any(map(str.isalnum, words)):
        # An OSError, as for any other missing file, so that a partly filled cache is completed from the hub.
        raise FileNotFoundError("its tokenizer's files, such as tokenizer.json, are missing or empty")


def _used_weights(network: Any) -> list[torch.Tensor]:
    """Return the weights that token vectors depend on. A pooler's are not, and many checkpoints lack them."""
    return [weights for name, weights in network.named_parameters() if "pooler" not in name]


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
