"""Fetching the public corpora from their publishers."""

import json
import logging
import os
import zipfile
from pathlib import Path
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import writing

_GITHUB = "https://raw.githubusercontent.com"
_SGD_FILES = {"train": 127, "dev": 20, "test": 34}

# Each corpus's address, fixed at one commit, and its files.
CORPORA = {
    "multiwoz": (
        f"{_GITHUB}/budzianowski/multiwoz/fe0c8e65cfcd8462bd33c86e35f21addc84ca82b/data",
        ["MultiWOZ_2.1.zip"],
    ),
    "sgd": (
        f"{_GITHUB}/google-research-datasets/dstc8-schema-guided-dialogue"
        "/e852981ae34990f4358979625854259302feaa78",
        [f"{split}/dialogues_{n + 1:03}.json" for split, files in _SGD_FILES.items() for n in range(files)]
        + [f"{split}/schema.json" for split in _SGD_FILES],
    ),
    "woz": (
        f"{_GITHUB}/nmrksic/neural-belief-tracker/63b5933d867fd9dacc2bfadcc5f6be3a3ef8ee77/data/woz",
        [f"woz_{split}_en.json" for split in ("train", "validate", "test")],
    ),
}


def download(
    name: str, folder: str | os.PathLike[str], *, base_url: str | None = None, progress: bool = True
) -> Path:
    """Fetch a public corpus into ``folder/name``, unless it is there already.

    That folder appears only when it is complete. An interrupted download carries on from its last file.

    Parameters
    ----------
    name : {"multiwoz", "sgd", "woz"}
    folder : path-like
    base_url : str, optional
        A mirror to use in place of the publisher.
    progress : bool
        Show a progress bar on a terminal or in a notebook.

    Returns
    -------
    pathlib.Path
        The corpus's folder. Read one split of it with ``read(path, split="train")``.
    """
    if name not in CORPORA:
        raise DSIError(f"unknown corpus {name!r}: choose from {', '.join(CORPORA)}")
    publisher, files = CORPORA[name]
    target = Path(folder, name).expanduser()
    if target.exists():
        if missing := [file for file in files if not (target / file).is_file()]:
            raise DSIError(f"{target} exists but lacks {missing[0]}: remove it, or choose another folder")
        return target
    partial = target.with_name(f".partial-{name}")
    with writing(target):
        _fetch(name, base_url or publisher, files, partial, progress)
        partial.rename(target)
    return target


def _fetch(name: str, base_url: str, files: list[str], folder: Path, progress: bool) -> None:
    """Fetch the files that the folder lacks."""
    import pooch
    from tqdm.auto import tqdm

    store = pooch.Pooch(folder, f"{base_url.rstrip('/')}/", registry=dict.fromkeys(files))
    log = pooch.get_logger()
    level = log.level
    log.setLevel(logging.WARNING)  # It would print a line for each file.
    try:
        for file in tqdm(files, desc=f"Downloading {name}", unit="file", disable=None if progress else True):
            store.fetch(file, downloader=_download_whole)
    finally:
        log.setLevel(level)


def _download_whole(url: str, temporary: str, store: Any) -> None:
    """Download a file, and refuse one that is cut short or is a page of something else."""
    from pooch import HTTPDownloader
    from requests import HTTPError, RequestException

    try:
        HTTPDownloader(timeout=60, chunk_size=2**16)(url, temporary, store)
    except HTTPError as error:
        status = getattr(error.response, "status_code", error)
        raise DSIError(f"cannot download {url}: the server answered {status}") from error
    except RequestException as error:
        raise DSIError(f"cannot download {url} ({type(error).__name__}): run again to carry on") from error
    kind = url.rpartition(".")[2]
    try:
        zipfile.ZipFile(temporary).close() if kind == "zip" else json.loads(Path(temporary).read_bytes())
    except (ValueError, zipfile.BadZipFile):
        raise DSIError(f"cannot download {url}: the answer is not a whole .{kind} file") from None
