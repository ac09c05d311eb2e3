"""Fitting a model to dialogues, and the `Fit` that results."""
