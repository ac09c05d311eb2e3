"""Time featurising a corpus with an empty cache, and fitting it once its features are cached."""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from corpora import whole_fit

import dsi_pyro as dsi


@contextmanager
def timed(what: str) -> Iterator[None]:
    """Print a row with the block's time, and the process's peak memory so far."""
    start = time.perf_counter()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"| {what} | {time.perf_counter() - start:.0f} | {peak / 1e9:.2f} |", flush=True)


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument(
        "--cache", help="an empty folder in which to keep the features; by default they are dropped"
    )
    arguments = parser.parse_args()
    if arguments.cache and os.path.exists(arguments.cache) and os.listdir(arguments.cache):
        parser.error(f"{arguments.cache} is not empty")
    corpus = dsi.read(*arguments.inputs)
    print(f"| {corpus} | seconds | peak memory so far, GB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DSI_PYRO_CACHE"] = arguments.cache or scratch
        with timed("featurising, with an empty cache"):
            dsi.featurize(corpus)
        for name, spec in (("DSI-GM", dsi.DSIGM()), ("DSI-HMM", dsi.DSIHMM())):
            with timed(f"{name}: loading the cached features, fitting and inducing the slots"):
                whole_fit(dsi.featurize(corpus), spec)


if __name__ == "__main__":
    main()
