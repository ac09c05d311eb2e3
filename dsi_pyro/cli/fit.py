"""``dsi-pyro fit``."""

from contextlib import suppress
from dataclasses import asdict, replace
from enum import StrEnum
from typing import Annotated, Any

import typer

from dsi_pyro.commands.console import INTERRUPTED, say, stop, summary
from dsi_pyro.commands.options import Inputs, OnDevice, OnScheduler, Overwrite, Reading, reads_dialogues
from dsi_pyro.commands.outputs import reserve_run
from dsi_pyro.core.files import writing
from dsi_pyro.corpus import read


class Model(StrEnum):
    """The choices of ``--model``."""

    base = "base"
    gm = "gm"
    hmm = "hmm"
    state = "state"


def _feature(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Features")


@reads_dialogues
def fit(
    inputs: Inputs,
    *,
    out: Annotated[str, typer.Option(metavar="RUN", help="A new folder for the run.")],
    model: Annotated[
        Model | None, typer.Option(help="DSI-base, DSI-GM, DSI-HMM or DSI-State.", show_default="state")
    ] = None,
    labelled: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT", help="Labelled dialogues, such as a sheet from ask. May be repeated."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="One seed gives one result.")] = 0,
    priors: Annotated[
        str | None, typer.Option(metavar="FILE.toml", help="The model's priors and other settings.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, metavar="N", help="The budget of SVI steps.")] = None,
    restarts: Annotated[int, typer.Option(min=1, metavar="N", help="Keep the best of so many seeds.")] = 1,
    start_from: Annotated[
        str | None, typer.Option(metavar="RUN", help="Keep this run's ids, names and decisions.")
    ] = None,
    paper: Annotated[
        bool, typer.Option("--paper", help="The recipe of Min et al. (2020), for gm (the default) or base.")
    ] = False,
    overwrite: Overwrite = False,
    device: OnDevice = None,
    scheduler: OnScheduler = None,
    language: Annotated[str | None, _feature("CODE", "The logs' language; identified by default.")] = None,
    extractor: Annotated[str | None, _feature("KIND", "phrases, or linguistic: not for state.")] = None,
    encoder: Annotated[str | None, _feature("NAME", "A transformers model, by name or folder.")] = None,
    layers: Annotated[int | None, _feature("N", "The encoder's layers to run; half by default.")] = None,
    dimensions: Annotated[int | None, _feature("N", "The width of the embeddings.")] = None,
    sample_turns: Annotated[int | None, _feature("N", "The user turns that state learns from.")] = None,
    cache: Annotated[
        bool, typer.Option(help="Keep the features on disk.", rich_help_panel="Features")
    ] = True,
    reading: Reading,
) -> None:
    """Induce slots from dialogues, and save them as a run. If it is stopped, the same command carries on."""
    from dsi_pyro.fitting.run_format import FIT
    from dsi_pyro.runs.store import checkpoint_folder

    reserve_run(out, FIT, overwrite, [*inputs, *(labelled or ()), start_from])
    corpus = read(*inputs, **reading)

    from dsi_pyro.cli.recipe import PAPER_FEATURES, Recipe, choose_recipe
    from dsi_pyro.cli.replacing import fit_to_carry
    from dsi_pyro.features.cache import digest
    from dsi_pyro.fitting import procedure
    from dsi_pyro.fitting.carrying import carry_over
    from dsi_pyro.fitting.featurizing import featurize
    from dsi_pyro.fitting.loading import load
    from dsi_pyro.inference import Training
    from dsi_pyro.states.labels import read_labels

    start = load(start_from, encoder=encoder) if start_from else None
    started = Recipe(start.model.spec, Training(), start.readout) if start else None
    spec, training, readout = choose_recipe(model and model.value, paper, priors, started, extractor)
    taught = procedure.labels_for(spec, read_labels(*labelled, **reading)) if labelled else None
    replaced = fit_to_carry(out, start_from, encoder, device)
    training = replace(training, steps=steps or training.steps)

    settings: dict[str, Any] = asdict(start.featurizer.settings) if start else {}
    given = {"language": language, "extractor": extractor, "layers": layers, "dimensions": dimensions}
    given |= {"encoder": encoder, "sample_turns": sample_turns}
    settings |= (PAPER_FEATURES if paper else {}) | {name: x for name, x in given.items() if x is not None}
    features = featurize(corpus, spec, cache=cache, device=device, scheduler=scheduler, **settings)

    # Named after the fit, so that a changed command starts afresh and the old one can still carry on.
    weights = [x.sum().item() for x in start.model.state_dict().values()] if start else None
    labels = repr(list(taught)) if taught else None
    name = digest(features.fingerprint, repr((spec, training, seed)), weights, labels)[:16]
    checkpoints = checkpoint_folder(out)
    if any(checkpoints.glob(f"{name}*")):
        say("Carrying on from the last checkpoint.")
    with writing(out):
        checkpoints.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        fitted = procedure.fit(
            features,
            spec,
            labelled=taught,
            seed=seed,
            training=training,
            readout=readout,
            start=start,
            restarts=restarts,
            checkpoint=checkpoints / f"{name}.safetensors",
            keep_checkpoint=True,
        )
    finally:
        if not any(checkpoints.iterdir()):
            checkpoints.rmdir()
    if fitted.history.interrupted:
        stop("Interrupted. No run was saved: the same command carries on from here.", INTERRUPTED)
    fitted = carry_over(fitted, replaced) if replaced else fitted
    fitted.save(out, overwrite)
    with suppress(OSError):
        for file in checkpoints.glob(f"{name}*"):
            file.unlink()
        checkpoints.rmdir()  # unless another fit, which was stopped, can still carry on from it
    say(f"Saved {out}. {summary(fitted.schema)} See them with: dsi-pyro slots {out}")
