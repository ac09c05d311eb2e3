"""Hooks for MkDocs that add the API reference, and the files outside docs/ that the manual links to."""

from collections.abc import Iterator
from importlib import import_module
from inspect import ismodule
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLIC_MODULES = (
    "dsi_pyro",
    "dsi_pyro.corpus",
    "dsi_pyro.models",
    "dsi_pyro.models.abilities",
    "dsi_pyro.models.priors",
    "dsi_pyro.models.occupancy",
    "dsi_pyro.inference",
    "dsi_pyro.states.label_sheet",
    "dsi_pyro.states.reader",
    "dsi_pyro.states.registry",
    "dsi_pyro.evaluation",
    "dsi_pyro.evaluation.baselines",
    "dsi_pyro.evaluation.tagger",
    "dsi_pyro.diagnostics",
    "dsi_pyro.diagnostics.plots",
    "dsi_pyro.estimates",
    "dsi_pyro.downstream",
    "dsi_pyro.training",
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the pages."""
    for path in ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "LICENSE", *ROOT.glob("notebooks/*.ipynb"):
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    for module in PUBLIC_MODULES:
        page = "\n\n".join(_reference(module))
        files.append(File.generated(config, f"API/{module}.md", content=page))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Adjust the links into docs/ and out of it, since the site has the pages of both in one folder."""
    return markdown.replace("](docs/", "](").replace("](../", "](")


def _reference(name: str) -> Iterator[str]:
    """Yield a module's title and summary, and a directive of mkdocstrings for each of its public names."""
    module = import_module(name)
    yield f"# {name}"
    yield str(module.__doc__)
    defined = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == name]
    for member in getattr(module, "__all__", defined):
        if not member.startswith("_") and not ismodule(getattr(module, member)):
            yield f"::: {name}.{member}"
