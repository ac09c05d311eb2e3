"""The fit's kind of run: its migrations, and the parts that can be read without torch."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from dsi_pyro.fitting.migrations import from_version_1
from dsi_pyro.runs.kinds import Kind, register
from dsi_pyro.runs.run import Run
from dsi_pyro.states.schema import Decision, Schema

Review = Mapping[str, Decision]

FIT = register(Kind("fit", "dsi_pyro.fitting.loading:from_run", {1: from_version_1}))


def stored_schema(run: Run) -> Schema:
    """Return a fit's slots, under the review in force."""
    return Schema.from_json(run.documents["slots"]).reviewed(stored_reviews(run)[-1])


def stored_reviews(run: Run) -> list[Review]:
    """Return the slots' decisions as fitted, and after each review."""
    return [{slot: Decision(**decision) for slot, decision in review.items()} for review in run.reviews]


def reviews_to_json(reviews: Sequence[Review]) -> list[dict[str, Any]]:
    """Return reviews as `Run.reviews` holds them."""
    return [{slot: asdict(decision) for slot, decision in review.items()} for review in reviews]
