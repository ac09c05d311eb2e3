"""Scoring induced states against gold ones."""

from dsi_pyro.evaluation.against_baselines import Evaluation, evaluate
from dsi_pyro.evaluation.naming import SlotName, name_slots
from dsi_pyro.evaluation.scores import Scores, score
from dsi_pyro.states.equality import matches

__all__ = ["Evaluation", "Scores", "SlotName", "evaluate", "matches", "name_slots", "score"]
