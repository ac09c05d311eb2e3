"""Tracking a dialogue while it happens."""

from collections.abc import Callable

from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.states.predictions import TurnPrediction


class Tracker:
    """Takes one dialogue's turns as they come. Its states equal those of `Fit.predict`.

    Under the library's models, a turn costs the same however long the dialogue is. It writes no file.

    Parameters
    ----------
    step : callable
        Takes each user turn in order, with what the system said before it, and predicts it.

    Examples
    --------
    >>> tracker = fit.tracker()  # doctest: +SKIP
    >>> tracker.user("A ferry on Friday, please").state  # doctest: +SKIP
    >>> tracker.system("For how many people?")  # doctest: +SKIP
    >>> tracker.user("Three").state  # doctest: +SKIP
    """

    def __init__(self, step: Callable[[Exchange], TurnPrediction]) -> None:
        self._step = step
        self._system: list[str] = []
        self._state: dict[str, str] = {}

    @property
    def state(self) -> dict[str, str]:
        """The state so far."""
        return dict(self._state)

    def system(self, text: str) -> dict[str, str]:
        """Take a system turn, and return the state, which only the user changes."""
        self._system.append(text)
        return self.state

    def user(self, text: str) -> TurnPrediction:
        """Take a user turn, and return its update and the state so far."""
        turn = self._step(Exchange("\n".join(self._system), text))
        self._system, self._state = [], dict(turn.state)
        return turn
