"""How slot posteriors become states."""

from __future__ import annotations

from dataclasses import dataclass

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import FLAG, POSITIVE, SHARE, Rule, Spec

_PARTS = ("junk", "merging", "offers", "references", "negation")


@dataclass(frozen=True, kw_only=True)
class ReadOut(Spec):
    """The settings of the read-out, which is the same for every model and has no bearing on its density.

    Attributes
    ----------
    temperature : float
        Divides the log posterior of a candidate's slot.
    ceiling : float
        The probability that a candidate sets its slot when the slot is certain. It multiplies every stated
        probability. The rest are repeats, asides and wrong spans, which no slot posterior can see.
    threshold : float
        A candidate enters the state if its slot's probability passes this.
    junk : bool
        Keep chatter and requests out of the states.
    merging : bool
        Join the clusters that are fragments of one slot.
    offers : bool
        Take in what the system offers and the user accepts. It needs DSI-HMM.
    references : bool
        Resolve phrases such as "the same day".
    negation : bool
        Read "not ...", "no ..." and "any will do".
    """

    temperature: float = 3.0
    ceiling: float = 0.85
    threshold: float = 0.2
    junk: bool = True
    merging: bool = True
    offers: bool = True
    references: bool = True
    negation: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold >= self.ceiling:
            raise DSIError(
                f"ReadOut: no probability passes the ceiling, so threshold must be under {self.ceiling}"
            )

    @classmethod
    def paper(cls) -> ReadOut:
        """Return the read-out of Min et al.: every cluster is a slot, and the threshold is 0.5."""
        return cls(temperature=1.0, ceiling=1.0, threshold=0.5, **dict.fromkeys(_PARTS, False))

    def rules(self) -> dict[str, Rule]:
        """Return the rule for each field."""
        ceiling = Rule(lambda x: POSITIVE.holds(x) and x <= 1, "above 0 and at most 1")
        return {
            "temperature": POSITIVE,
            "ceiling": ceiling,
            "threshold": SHARE,
            **dict.fromkeys(_PARTS, FLAG),
        }
