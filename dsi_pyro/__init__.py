"""Dialogue state induction with Pyro."""
