"""Runs on disk: the store, the registry of kinds, and migrations between format versions."""
