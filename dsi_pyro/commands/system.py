"""What a system gives to the command line."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from dsi_pyro.corpus import Corpus, read
from dsi_pyro.runs.kinds import Kind

if TYPE_CHECKING:
    from dsi_pyro.states.export import Tabulate
    from dsi_pyro.states.predictions import DialoguePrediction


class Scores(Protocol):
    """What ``evaluate`` prints: the object as text, or with ``--json`` its summary."""

    @property
    def one_to_one(self) -> Scores:
        """The scores when each gold name goes to one predicted slot only."""

    def summary(self) -> Any:
        """Return the scores as data that JSON holds."""


class Responses(NamedTuple):
    """What ``respond`` writes and prints.

    Attributes
    ----------
    entries : sequence of sequence of mapping
        For each dialogue, data that JSON holds for each user turn, such as ``{"response": "Hello."}``.
    scores : str
        What ``--score`` prints.
    """

    entries: Sequence[Sequence[Mapping[str, Any]]]
    scores: str = ""


@dataclass(frozen=True)
class System:
    """A kind of run, its own commands, and what ``predict``, ``evaluate`` and ``respond`` do with it.

    Attributes
    ----------
    kind : Kind
    commands : sequence of callable
        Functions for typer. Each imports torch, and all else that is slow, only when it runs.
    predict : callable, optional
        Called as ``predict(run, corpus, encoder=, device=, cache=)``, with a `Run` that has been read. It
        also gets each further option that the user gave, such as ``draw``. The command refuses one that is
        not among the function's parameters. Without the function, it refuses the run.
    evaluate : callable, optional
        Called as ``evaluate(run, scored, naming, encoder=, device=, summary_only=)``. ``naming`` is None
        without ``--name-on``. Further options, such as ``schema``, come as they do to `predict`.
    respond : callable, optional
        Called as ``respond(run, corpus, device=)`` for ``respond --responses RUN``. It also gets each of
        these that the user gave: ``score`` (True), ``acts`` (the act predictor's replies), ``tone``,
        ``facts`` (a path) and ``seed``. The command refuses one that is not among the function's
        parameters, and asks for one that has no default. It passes ``encoder``, ``cache`` and ``encoding``
        if the function takes them.
    read : callable
        Reads the inputs of ``predict`` and ``evaluate``, as `dsi_pyro.read` does.
    tabulate : callable, optional
        Makes the table that ``predict`` writes as CSV or Parquet, if that isn't one of states.
    """

    kind: Kind
    commands: Sequence[Callable[..., None]] = ()
    predict: Callable[..., Iterable[DialoguePrediction]] | None = None
    evaluate: Callable[..., Scores] | None = None
    respond: Callable[..., Responses] | None = None
    read: Callable[..., Corpus] = read
    tabulate: Tabulate | None = None
