"""The files in an input, which is a file, a folder or a zip."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import limits
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.splits import SplitFilter, split_in_path

_FORMATS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "csv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".parquet": "parquet",
    ".txt": "transcript",
    ".vtt": "transcript",
    ".srt": "transcript",
}
_LITTER = re.compile(r"\.|~\$|__MACOSX")
# What publishers put beside their dialogues. Some are not valid JSON, and one is named "train".
_COMPANIONS = re.compile(
    r"(readme|licen[cs]e|requirements|schema|(val|test)listfile)(\.\w+)?|(ontology.*|.*_db|.*_acts)\.json",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Source:
    """A file to read, with what its reader needs.

    Attributes
    ----------
    path : pathlib.Path or zipfile.Path
    parts : tuple of str
        The path from the input's own name down. It has one part if the input is this very file.
    size_limit : int
        The most bytes that the file may unpack to.
    """

    path: Path | zipfile.Path
    parts: tuple[str, ...]
    size_limit: int
    options: ReadOptions
    splits: SplitFilter
    report: ReadReport

    def __str__(self) -> str:
        return str(self.path)

    @property
    def _plain_path(self) -> PurePosixPath:
        inner = "/".join(self.parts[1:] or self.parts)
        return PurePosixPath(re.sub(r"(?i)\.gz$", "", inner))

    @property
    def stem(self) -> str:
        """The path inside the input, without extensions. It names dialogues that have no id."""
        return str(self._plain_path.with_suffix(""))

    @property
    def format(self) -> str | None:
        """The kind of file, if known."""
        return self.options.format or _FORMATS.get(self._plain_path.suffix.lower())

    @property
    def split(self) -> str | None:
        """The split that the path names, if any."""
        folder = [self.path.absolute().parent.name] if isinstance(self.path, Path) else []
        return split_in_path(self.parts if len(self.parts) > 1 else [*folder, *self.parts])

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """Open the file, through gzip if it ends in ``.gz``."""
        with _plain_errors(str(self)), self.path.open("rb") as file:
            if not self.path.name.lower().endswith(".gz"):
                yield file
                return
            unpacked: Any = gzip.GzipFile(fileobj=file)
            # Seeking measures the content without holding it in memory.
            limits.check_unpacked(unpacked.seek(self.size_limit + 1), self.size_limit, str(self))
            unpacked.seek(0)
            yield unpacked

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """Open the file as text, with plain line ends and no byte-order mark."""
        encoding = self.options.encoding
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with self.binary() as binary, io.TextIOWrapper(binary, codec) as file:
            try:
                yield file
            except UnicodeError:
                raise DSIError(
                    f"{self} is not {encoding} text: give its --encoding, such as cp1252 or utf-16"
                ) from None


@contextmanager
def open_sources(
    path: Path, options: ReadOptions, splits: SplitFilter, report: ReadReport
) -> Iterator[list[Source]]:
    """Yield the files of an input that may hold dialogues, in the order of their names."""

    def walk(path: Path | zipfile.Path, parts: tuple[str, ...], limit: int = 0) -> Iterator[Source]:
        if isinstance(path, Path) and not path.is_dir():
            limit = limits.unpacked_limit(path.stat().st_size)
            if path.suffix.lower() == ".zip":
                with _plain_errors(str(path)):
                    archive = archives.enter_context(zipfile.ZipFile(path))
                check_archive(archive, limit, str(path))
                path = zipfile.Path(archive)
        if path.is_dir():
            for name, child in sorted(files_in(path).items()):
                if not _LITTER.match(name):
                    yield from walk(child, (*parts, name), limit)
            return
        source = Source(path, parts, limit, options, splits, report)
        if len(parts) == 1 or (source.format and not _COMPANIONS.fullmatch(path.name)):
            yield source
        else:
            report.skipped_files.append("/".join(parts[1:]))

    with ExitStack() as archives:
        with _plain_errors(str(path)):
            sources = list(walk(path, (path.absolute().name,)))
        yield sources


def files_in(folder: Any) -> dict[str, Path | zipfile.Path]:
    """Return the entries of a folder on disk or in a zip, by name."""
    return {entry.name: entry for entry in folder.iterdir()}


def check_archive(archive: zipfile.ZipFile, limit: int, place: str) -> None:
    """Refuse a zip that is locked or too large. `zipfile` never unpacks more than the declared sizes."""
    limits.check_unpacked(sum(member.file_size for member in archive.infolist()), limit, place)
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise DSIError(f"{place} is protected by a password: unpack it first")


@contextmanager
def parsing(source: Source, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one line."""
    try:
        yield
    except (DSIError, MemoryError):
        raise
    except Exception as error:  # Neither openpyxl nor pyarrow has one type of error for a damaged file.
        raise DSIError(f"{source} is damaged, or is not {kind}: {' '.join(str(error).split())}") from error


@contextmanager
def _plain_errors(place: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise DSIError(f"{place} is damaged, or is not what its name says: {error}") from error
    except OSError as error:
        raise DSIError(f"cannot read {error.filename or place}: {error.strerror or error}") from error
