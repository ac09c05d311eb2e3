"""An intent classifier's scores on labelled texts."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.report import listing

CONFUSIONS = 10


@dataclass(frozen=True, repr=False, eq=False)
class IntentScores:
    """What `IntentClassifier.evaluate` returns. Printing it gives the scores and the commonest confusions.

    Attributes
    ----------
    texts : DataFrame
        What `IntentClassifier.classify` gave, each text's ``label``, and ``gold``, which is the intent of
        that name, or missing if there is none.
    """

    texts: pd.DataFrame

    @property
    def one_to_one(self) -> IntentScores:
        """Intents go by their own names, so this is refused."""
        raise DSIError("--one-to-one does not apply to an intent classifier")

    def summary(self) -> dict[str, float | None]:
        """Return the counts of texts with a known intent and with another, and the scores in per cent.

        ``nearest_right`` is the usual accuracy, which leaves the threshold aside. ``right`` and ``rejected``
        are what the known ones are given, and ``others_rejected`` is the share of the rest that get none.
        """
        known, others = self.texts[self.texts.gold.notna()], self.texts[self.texts.gold.isna()]
        hits = {
            "nearest_right": known.nearest == known.gold,
            "right": known.intent == known.gold,
            "rejected": known.intent.isna(),
            "others_rejected": others.intent.isna(),
        }
        shares = {name: round(100 * float(x.mean()), 2) if len(x) else None for name, x in hits.items()}
        return {"known": len(known), "others": len(others), **shares}

    def confusions(self) -> pd.DataFrame:
        """Count the texts with each known intent that are nearest to another, commonest first."""
        wrong = self.texts[self.texts.gold.notna() & (self.texts.nearest != self.texts.gold)]
        return wrong.value_counts(["gold", "nearest"]).reset_index()

    def __repr__(self) -> str:
        x, lines = self.summary(), []
        if x["known"]:
            lines.append(
                f"{x['known']:,} texts have a known intent. It is the nearest for {x['nearest_right']:.1f}%. "
                f"{x['right']:.1f}% are given it, and {x['rejected']:.1f}% are given none."
            )
        if x["others"]:
            labels = listing(self.texts.label[self.texts.gold.isna()].value_counts().index, 5)
            lines.append(
                f"{x['others']:,} texts have another intent: {labels}. "
                f"{x['others_rejected']:.1f}% are given none."
            )
        if len(confusions := self.confusions()):
            lines += ["", "The commonest confusions:", confusions.head(CONFUSIONS).to_string(index=False)]
        return "\n".join(lines)
