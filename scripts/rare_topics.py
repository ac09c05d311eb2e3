"""Plant one topic at a time in a corpus, and count what the search for rare topics adds to its sample.

    python scripts/rare_topics.py data

It uses MultiWOZ train, SGD train and the field corpora. It makes no fit, and takes about a minute.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import corpora
import numpy as np
from benchmark import enlarged

import dsi_pyro as dsi
from dsi_pyro.features.rare_topics import rare_topic_rows, word_matrix
from dsi_pyro.features.settings import FeatureSettings

HOSTS = ("multiwoz", 10, 158), ("multiwoz", 1, 50), ("sgd", 1, 50), ("star", 10, 50)
"""A corpus, its copies, and the dialogues to plant."""
TOPICS = {
    "coffee": ["coffee"],
    "support": ["finance", "airline", "fastfood"],
    "star": ["bank_fraud_report", "party_plan", "trip_directions", "apartment_schedule"],
    "sgd": ["homes", "music", "banks", "services"],
}


def outcomes(host: dsi.Corpus, topics: list[list[dsi.Dialogue]]) -> Iterator[tuple[float, float, int]]:
    """Yield each topic's share in the random sample and in the grown one, and the host's dialogues added."""
    everything = dsi.Corpus([*host, *(dialogue for topic in topics for dialogue in topic)])
    words, settings, start = word_matrix(everything, range(len(everything))), FeatureSettings(), len(host)
    for topic in topics:
        rows = np.r_[: len(host), start : (start := start + len(topic))]
        sampled = np.isin(rows, everything.choose(settings.sample_turns, rows.tolist()))
        added = rare_topic_rows(words[rows], sampled, np.take(everything.lengths, rows), settings)
        before, planted = sampled[len(host) :].sum(), np.sum(added >= len(host))
        yield before / max(len(topic), 1), (before + planted) / max(len(topic), 1), len(added) - planted


def main() -> None:
    """Print a Markdown table with a row for each host."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that holds multiwoz, sgd and field")
    folder = parser.parse_args().folder
    read = {
        name: corpora.load(folder, name, False).fitted for name in ("multiwoz", "coffee", "support", "star")
    }
    read["sgd"] = corpora.sgd_train(folder)
    topics = {
        (source, name): corpora.of_one_domain(read[source], name)
        for source, names in TOPICS.items()
        for name in names
    }
    print("| host | planted | topics | in the random sample | once it has grown | the worst | others added |")
    print("|---" * 7 + "|")
    for name, copies, count in HOSTS:
        own = {topic: list(found[:count]) for (source, topic), found in topics.items() if source != name}
        (*_, alone), *found = outcomes(dsi.Corpus(enlarged(read[name], copies)), [[], *own.values()])
        before, after, others = zip(*found, strict=True)
        least, worst = min(zip(after, own, strict=True))
        shares = f"{mean(before):.0%} | {mean(after):.0%} | {worst}, {least:.0%}"
        print(f"| {name} × {copies} | {count} | {len(own)} | {shares} | {np.mean(others):.0f} ({alone}) |")


if __name__ == "__main__":
    main()
