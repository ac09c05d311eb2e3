"""Writing a fit as the start of a Rasa project."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, atomic_file, check_file
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.fitting.sampling import tracked_sample
from dsi_pyro.states.rasa import FILES, project_files
from dsi_pyro.states.services import services


def write_rasa(
    fit: Fit, folder: PathLike, data: Features | Corpus | None = None, *, overwrite: bool = False
) -> None:
    """Write Rasa's ``domain.yml``, ``data/nlu.yml`` and ``data/rules.yml``. Their text is masked.

    Parameters
    ----------
    fit : Fit
        Its kept slots become entities and slots, and each topic a form with an intent that starts it.
    folder : path-like
        Its other files stay as they are.
    data : Corpus or Features, optional
        The dialogues whose messages become examples, annotated by the fit. By default, the fitted ones.
    overwrite : bool
        Replace those three files if they exist.
    """
    for file in FILES:
        check_file(Path(folder, file), overwrite)
    if not any(fit.schema.kept):
        raise DSIError("this fit keeps no slot, so there is nothing to export")
    if (sample := tracked_sample(fit, data)) is None:
        raise DSIError("a loaded fit doesn't hold its dialogues: pass some to take the examples from")
    if sample.tracked.updates.empty:
        raise DSIError("the fit finds no value in these dialogues, so they give no examples")
    texts = project_files(services(fit.schema), sample.tracked, fit.masked)
    with ExitStack() as written:  # none is replaced until all are written
        for file, text in texts.items():
            written.enter_context(atomic_file(Path(folder, file))).write_text(text, encoding="utf-8")
