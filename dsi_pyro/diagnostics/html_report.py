"""One HTML file with all that can be said about a fit. It has no script, and loads nothing."""

from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import atomic_file
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics import plots
from dsi_pyro.diagnostics.health import diagnose
from dsi_pyro.diagnostics.inputs import merged_slots, some_dialogues
from dsi_pyro.diagnostics.opening import opening
from dsi_pyro.diagnostics.plots.inputs import DIALOGUES, Data, corpus_of, selected
from dsi_pyro.diagnostics.plots.slots import SHOWN_SLOTS
from dsi_pyro.diagnostics.predictive import predictive_check
from dsi_pyro.diagnostics.reliability import Calibration
from dsi_pyro.evaluation import Evaluation, score
from dsi_pyro.evaluation.alignment import require_gold, require_separate
from dsi_pyro.evaluation.baselines import nothing
from dsi_pyro.evaluation.domains import gold_domains
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.fitting.sampling import tracked_sample
from dsi_pyro.models.abilities import HasChain, HasClusters, HasComponents, HasLatent, Simulates, TracksStates
from dsi_pyro.models.interface import model_name
from dsi_pyro.states.display import summary_html
from dsi_pyro.states.predictions import dialogue_html
from dsi_pyro.states.templates import TEMPLATES

PLOTTED_SLOTS, SHOWN_DIALOGUES, MAPPED_TURNS = 30, 3, 800
SIMULATIONS, SIMULATED_DIALOGUES = 40, 50
SCORED_TURNS = 60_000
MAP_NOTE = "t-SNE keeps neighbours together. Its distances and sizes mean little."
DPI, PAGE_PIXELS_PER_INCH = 132, 80


class Picture(NamedTuple):
    """A plot as a PNG in base 64, with its width on the page in pixels."""

    title: str
    png: str
    width: int


@dataclass
class Section:
    """A part of the report.

    Attributes
    ----------
    title, note : str
    blocks : list of str or Picture
        A string is HTML in which users' text is already escaped.
    omitted : list of str
        Why something that was tried is missing.
    """

    title: str
    note: str = ""
    blocks: list[str | Picture] = field(default_factory=list)
    omitted: list[str] = field(default_factory=list)

    @contextmanager
    def if_possible(self) -> Iterator[None]:
        """Note why a block's content can't be had, as with too few dialogues, and go on."""
        try:
            yield
        except DSIError as error:
            self.omitted.append(str(error))

    def draw(self, plot: Callable[..., Axes], *arguments: Any, **options: Any) -> None:
        """Add a plot, if it is possible. No figure is shown or left open."""
        with self.if_possible(), plt.ioff():
            ax, png = plot(*arguments, **options), BytesIO()
            figure: Any = ax.figure
            figure.savefig(png, format="png", dpi=DPI)
            plt.close(figure)
            width = round(figure.get_figwidth() * PAGE_PIXELS_PER_INCH)
            self.blocks.append(Picture(ax.get_title("left"), b64encode(png.getvalue()).decode(), width))


def write_report(fit: Fit, path: str | os.PathLike[str], data: Data = None, name_on: Data = None) -> Path:
    """Write a fit's topics, slots and checks to one HTML file that opens offline. Its text is masked.

    Parameters
    ----------
    fit : Fit
    path : path-like
    data : Corpus or Features, optional
        Dialogues to count and to check the fit on, and to score if they have gold states. By default, the
        fitted ones. A loaded fit has only their counts, and its report is then shorter.
    name_on : Corpus or Features, optional
        Other labelled dialogues, on which the slots are named for scoring. Without them, every second
        labelled dialogue of `data` serves for that, and the rest are scored.

    Returns
    -------
    Path
    """
    data = fit.features if data is None else data
    if name_on is not None:
        if data is None:
            raise DSIError("dialogues to name the slots on are of use only with other dialogues to score")
        require_gold(corpus_of(fit, name_on), "naming")
        require_gold(corpus_of(fit, data), "scored")
        require_separate(corpus_of(fit, name_on), corpus_of(fit, data))
    with atomic_file(path) as partial:  # first, so that a path that can't be written fails at once
        counted = tracked_sample(fit, data)
        sample = None if counted is None else some_dialogues(fit, counted.features, DIALOGUES)
        sections = [_training(fit, sample), _values(fit), _rates(fit), _domains(fit, sample)]
        if sample is not None:
            sections += [_latent(fit, sample), _mentions(fit, sample), _predictive(fit, sample)]
            sections += [_gold(fit, data, name_on), _examples(fit, sample)]
        page = TEMPLATES.get_template("diagnostics/report.html.jinja").render(
            name=model_name(fit.model.spec),
            summary=summary_html(fit.model.spec, fit.schema, fit.history, shown=0),
            slots=_slot_rows(fit),
            given=0 if data is None else len(corpus_of(fit, data)),
            **opening(fit, counted.tracked if counted else None),
            sampled=len(sample.corpus) if sample else 0,
            sections=[section for section in sections if section.blocks or section.omitted],
        )
        partial.write_text(page, encoding="utf-8")
    return Path(path)


def _slot_rows(fit: Fit) -> list[dict[str, Any]]:
    """Return the slot table, with the values of dropped slots masked in the examples too."""
    table = fit.slots()
    if fit.schema.dropped:
        table["example"] = table.example.map(fit.masker.message)
    return table.to_dict("records")


def _training(fit: Fit, sample: Features | None) -> Section:
    section = Section("Training", blocks=[diagnose(fit, sample)._repr_html_()])
    if fit.history.steps:
        section.draw(plots.elbo, fit)
        section.draw(plots.elbo_terms, fit)
    return section


def _values(fit: Fit) -> Section:
    kept = [parts[0].id for parts in merged_slots(fit.schema)][:PLOTTED_SLOTS]
    section = Section("Values", f"The first {len(kept)} of the kept slots.")
    for start in range(0, len(kept), SHOWN_SLOTS):
        section.draw(plots.values, fit, kept[start : start + SHOWN_SLOTS])
    return section


def _rates(fit: Fit) -> Section:
    section = Section("Rates", "How readily each slot is filled, and given another value once it is full.")
    for rate in ("fill", "revision") if isinstance(fit.model, TracksStates) else ():
        section.draw(plots.rates, fit, rate)
    return section


def _domains(fit: Fit, sample: Features | None) -> Section:
    section, model = Section("Domains"), fit.model
    with seeded(0):  # a user's mixture may estimate its weights
        if isinstance(model, HasComponents) and len(model.component_weights()) > 1:
            section.draw(plots.weights, fit, sample)
    if isinstance(model, HasChain) and len(fit.schema.domains) > 1:
        section.draw(plots.transitions, fit)
    return section


def _latent(fit: Fit, sample: Features) -> Section:
    section = Section("Latent space", MAP_NOTE)
    if isinstance(fit.model, HasLatent):
        section.draw(plots.latent, fit, sample, turns=MAPPED_TURNS)
        if _labelled(sample.corpus) and any(gold_domains(sample)):
            section.draw(plots.latent, fit, sample, color="gold", turns=MAPPED_TURNS)
        section.draw(plots.prior_posterior, fit, sample)
        section.draw(plots.kl, fit, sample)
    return section


def _mentions(fit: Fit, sample: Features) -> Section:
    section = Section("Mentions", MAP_NOTE)
    if isinstance(fit.model, TracksStates):
        section.draw(plots.latent, fit, sample, turns=MAPPED_TURNS)
        section.draw(plots.mentions, fit, sample, most=MAPPED_TURNS)
    return section


def _predictive(fit: Fit, sample: Features) -> Section:
    note = f"Real dialogues beside {SIMULATIONS} simulations of the same lengths."
    section = Section("Predictive checks", note)
    for kind in ("posterior", "prior") if isinstance(fit.model, Simulates) else ():
        with section.if_possible():
            check = predictive_check(fit, sample, kind=kind, draws=SIMULATIONS, dialogues=SIMULATED_DIALOGUES)
            section.draw(plots.predictive, check)
            section.draw(plots.frequencies, check)
    return section


def _gold(fit: Fit, data: Data, name_on: Data) -> Section:
    section = Section("Against gold states")
    if not (labelled := _labelled(corpus_of(fit, data))):
        return section
    scored = selected(fit, data, labelled)
    section.draw(plots.confusion, fit, scored)
    if name_on is not None:
        naming = selected(fit, name_on, _labelled(corpus_of(fit, name_on)))
    elif len(labelled) > 1:
        scored, naming = (scored.select(range(first, len(labelled), 2)) for first in (0, 1))
    else:
        section.omitted.append("scores need labelled dialogues to name the slots on, and others to score")
        return section
    section.note = f"Naming used {len(naming.corpus):,} dialogues, and scoring {len(scored.corpus):,} others."
    with section.if_possible():
        predicted = fit.predict(scored)
        model = score(scored.corpus, predicted, (naming.corpus, fit.predict(naming)))
        empty = score(scored.corpus, nothing(scored), (naming.corpus, nothing(naming)))
        section.blocks.insert(0, Evaluation(model, {"nothing": empty})._repr_html_())
        section.draw(plots.scores, model.one_to_one)
        section.draw(plots.reliability, Calibration.of(scored.corpus, predicted, model.names or {}))
    return section


def _examples(fit: Fit, sample: Features) -> Section:
    note = (
        "Highlighted candidates are in the state, and dotted ones aren't. Point at one for its probability."
    )
    section = Section("Example dialogues", note)
    spoken = (n for n, each in enumerate(fit.stream(sample)) if any(turn.candidates for turn in each.turns))
    if not (chosen := list(islice(spoken, SHOWN_DIALOGUES))):
        return section
    examples = sample.select(chosen)
    names = {slot.id: slot.suggestion for slots in fit.schema.kept for slot in slots if slot.suggestion}
    for position, prediction in enumerate(fit.predict(examples)):
        section.blocks.append(dialogue_html(fit.masked(prediction), names))
        if len(fit.schema.domains) > 1:
            section.draw(plots.domain_path, fit, position, examples)
        if isinstance(fit.model, HasClusters | TracksStates):
            section.draw(plots.candidate, fit, position, data=examples)
    return section


def _labelled(corpus: Corpus) -> list[int]:
    found = [i for i, dialogue in enumerate(corpus) if dialogue.has_states()]
    return found and corpus.choose(SCORED_TURNS, found)
