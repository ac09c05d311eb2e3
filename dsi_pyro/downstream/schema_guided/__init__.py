"""Schema-guided tracking (Cao and Zhang, 2021): slots and intents that are known only by a description."""
