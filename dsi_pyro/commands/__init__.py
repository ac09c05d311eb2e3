"""What commands share, whether they are in `cli` or belong to a downstream system. It imports no torch."""
