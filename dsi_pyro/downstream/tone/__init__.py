"""Replies in a chosen tone: a label modulates every layer normalisation (Mod-LN; Liu et al., 2021)."""
