"""Where the encoder and training run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from dsi_pyro.core.errors import DSIError

Device = str | torch.device | None


def choose_device(device: Device = None) -> torch.device:
    """Return the device with this name, such as ``cpu`` or ``cuda:1``. By default, a GPU if there is one.

    Raises
    ------
    DSIError
        If this machine has no such device.
    """
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, colon, number = str(device).strip().lower().partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or (colon and not number.isdecimal()):
        raise DSIError(f"unknown device {str(device)!r}: choose cpu, cuda, or a GPU's number as in cuda:1")
    if int(number or 0) >= (present := torch.cuda.device_count()):
        raise DSIError(f"there is no device {str(device)!r}: torch finds {present or 'no'} CUDA GPU here")
    return torch.device("cuda", int(number or 0))


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether this is a CPU with bfloat16 instructions. Without them, bfloat16 is many times slower."""
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)  # an older torch can't tell
    return device.type == "cpu" and bool(capabilities().get("avx512_bf16"))


@contextmanager
def seeded_on(device: torch.device, seed: int) -> Iterator[None]:
    """Run a block with a GPU's generator at `seed`, and put its state back. The CPU's is left alone."""
    if device.type == "cpu":
        yield
        return
    backend = torch.get_device_module(device)
    state = backend.get_rng_state(device)
    with backend.device(device):
        backend.manual_seed(seed)
        try:
            yield
        finally:
            backend.set_rng_state(state, device)


@contextmanager
def gpu_failures_named() -> Iterator[None]:
    """Turn a GPU that is full, or that this build of torch can't drive, into a `DSIError`."""
    try:
        yield
    except RuntimeError as error:
        if "CUDA" not in (cause := str(error).partition("\n")[0]):
            raise
        raise DSIError(f'the GPU failed ({cause:.120}): try --device cpu (device="cpu")') from error
