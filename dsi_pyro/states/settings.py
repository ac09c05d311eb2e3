"""How slot posteriors become states."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Flag, Positive, Share, Spec, must_be

_PARTS = ("junk", "merging", "offers", "references", "negation", "synonyms")


@dataclass(frozen=True, kw_only=True)
class ReadOut(Spec, stored_as="ReadOut"):
    """The settings of the read-out, which turns posteriors into states. They have no bearing on a density.

    Attributes
    ----------
    temperature : float
        Divides the log posterior of a candidate's slot, or the log odds of a mention of DSI-State.
    ceiling : float
        The probability that a candidate sets its slot when the slot is certain. It multiplies every stated
        probability. The rest are repeats, asides and wrong spans, which no slot posterior can see.
    threshold : float
        A candidate enters the state if its slot's probability passes this.
    junk : bool
        Keep chatter and requests out of the states.
    merging : bool
        Join the clusters that are fragments of one slot. DSI-State merges while it is fitted, and ignores it.
    offers : bool
        Take in what the system offers and the user accepts. It needs DSI-State or DSI-HMM.
    references : bool
        Resolve phrases such as "the same day".
    negation : bool
        Read "not ...", "no ..." and "any will do".
    synonyms : bool
        Write a value as the agent does, where its replies show that two values are one.
    """

    temperature: Positive = 3.0
    ceiling: Annotated[float, Field(gt=0, le=1), must_be("above 0 and at most 1")] = 0.85
    threshold: Share = 0.2
    junk: Flag = True
    merging: Flag = True
    offers: Flag = True
    references: Flag = True
    negation: Flag = True
    synonyms: Flag = True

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
