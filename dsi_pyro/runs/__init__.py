"""Runs: what is saved of a fit or a trained system. ``docs/runs.md`` has the format.

======== ===========================================================================
run      `Run`, the plain data that is saved
kinds    `Kind` and its registry: what a run can hold, how it loads and how it migrates
layout   A run as the contents of files, with their manifest and checksums
store    Reading and writing a run's folder
tensors  Between torch's tensors and a run's arrays. No other module here imports torch.
======== ===========================================================================

To save something new, register a `Kind`, describe the object as a `Run`, and pass that to `write_run`.
"""
