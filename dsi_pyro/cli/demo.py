"""``dsi-pyro demo``."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from dsi_pyro.commands.console import print_dialogue, print_slots, say, summary
from dsi_pyro.commands.outputs import reserve_file, reserve_run
from dsi_pyro.core.files import atomic_file

SHOWN_SLOTS = 12


def demo(
    out: Annotated[str, typer.Option(metavar="DIR", help="Its files all begin with 'synthetic-'.")] = "demo",
    steps: Annotated[int | None, typer.Option(min=1, metavar="N", help="The budget of SVI steps.")] = None,
) -> None:
    """Fit the built-in synthetic sample, and show its slots, a tracked dialogue and two plots."""
    from dsi_pyro.fitting.run_format import FIT

    # The prefix keeps a second demo from replacing anything but the first one's files.
    names = ("dialogues.jsonl", "run", "elbo.png", "latent.png")
    dialogues, run, elbo, latent = (Path(out, f"synthetic-{name}") for name in names)
    reserve_run(run, FIT, overwrite=True)
    for file in (dialogues, elbo, latent):
        reserve_file(file, overwrite=True)
    say("Fitting DSI-State to the synthetic sample. Templates wrote its dialogues, so real logs are harder.")

    from matplotlib import pyplot

    import dsi_pyro as dsi
    from dsi_pyro.diagnostics import plots
    from dsi_pyro.states.review import accept_suggestions

    corpus = dsi.sample()

    def fitted(model: dsi.DSIState | dsi.DSIGM) -> dsi.Fit:
        fit = dsi.fit(dsi.featurize(corpus, model, language="en"), model, training=dsi.Training(steps=steps))
        if fit.history.interrupted:
            raise KeyboardInterrupt
        return fit

    fit = fitted(dsi.DSIState())
    dsi.write(corpus, dialogues)
    fit.save(run, overwrite=True)
    print(f"\nThe likeliest slots of the synthetic sample. {summary(fit.schema)}\n")
    print_slots(fit.schema, list(filter(fit.schema.keeps, fit.schema.slots))[:SHOWN_SLOTS])
    print("\nA new synthetic dialogue, tracked under the suggested names:\n")
    print_dialogue(replace(fit, schema=accept_suggestions(fit.schema)).predict(dsi.sample(1, seed=1))[0])
    print(flush=True)

    say("Fitting DSI-GM, which has a latent state z to plot.")
    mixture = fitted(dsi.DSIGM(prior=dsi.priors.Mixture(6), slots=100))
    pyplot.switch_backend("agg")
    for axes, file in ((plots.elbo(mixture), elbo), (plots.latent(mixture), latent)):
        figure: Any = axes.figure
        figure.suptitle("DSI-GM on the synthetic sample", size="medium")
        with atomic_file(file) as partial:
            figure.savefig(partial, dpi=150)
        pyplot.close(figure)
    print(f"DSI-GM's ELBO curve:    {elbo}\nIts z, by t-SNE:        {latent}")
    print(f"The synthetic sample:   {dialogues}\nDSI-State's run:        {run}")
    print("\nNext, list all the slots, or write a page of its topics, slots and checks:\n")
    for command in (["slots", run], ["report", run, dialogues, "--out", Path(out, "synthetic-report.html")]):
        print("  dsi-pyro", shlex.join(map(str, command)))
