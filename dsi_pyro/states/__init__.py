"""From slot posteriors to a table of slots, turn updates and states."""
