"""What ``fit --overwrite`` keeps of the run that it replaces."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from dsi_pyro.commands.console import say
from dsi_pyro.commands.options import with_its_encoder
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import real_path

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit


def fit_to_carry(out: str, start_from: str | None, encoder: str | None, device: str | None) -> Fit | None:
    """Return the fit at `out`, if it has names, decisions or ids that the new one is to take over.

    Raises
    ------
    DSIError
        If its review would be lost.
    """
    from dsi_pyro.fitting.loading import from_run
    from dsi_pyro.fitting.run_format import FIT, stored_schema
    from dsi_pyro.runs.store import is_run, read_run

    if not is_run(real_path(out)):
        return None
    try:
        schema = stored_schema(run := read_run(out, FIT))
    except DSIError as error:
        say(f"Nothing can be kept of the run that this replaces: {error}")
        return None
    if start_from and len(run.reviews) > 1:
        raise DSIError(
            f"{out} has a review of its own, which that of {start_from} would replace: leave out "
            "--start-from to keep it, or choose another folder"
        )
    if start_from or not (schema.decisions or schema.retired):
        return None
    try:
        fit = from_run(run, device=device)
        place = str(fit.featurizer.settings.encoder)
        # --encoder is the new fit's, unless the old one's folder is gone.
        moved = encoder if os.path.isabs(place) and not os.path.isdir(place) else None
        return with_its_encoder(from_run(run, encoder=moved, device=device) if moved else fit, moved)
    except DSIError as error:
        raise DSIError(
            f"{out}'s review can't be kept, so choose another folder, or delete it: {error}"
        ) from error
