"""Measure how many suggested names agree with gold ones, and print the row of docs/states.md.

The slots are named one to one, as in the strict protocol. A suggestion agrees with its gold slot if one of
its words is a word of that slot's name or description. Stop words, the suggestion's topic and the gold
service's name count on neither side.

- ``same word``: the two are one word, but for inflection.
- ``or synonym``: or they share one of the three commonest senses of each, as nouns or as verbs, in WordNet.
- ``not general``: as the last, without the words that fit many slots, such as "name" and "date".
"""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Mapping
from pathlib import Path

import corpora
import pandas as pd
from spacy.lang.en import STOP_WORDS

import dsi_pyro as dsi
from dsi_pyro.evaluation import name_slots
from dsi_pyro.states.schema import Schema

SENSES = 3
GENERAL = {"name", "number", "type", "date", "day", "time", "amount"}
_SKIPPED = STOP_WORDS - GENERAL
_ENDINGS = ("s", ""), ("es", ""), ("ies", "y"), ("ing", ""), ("ing", "e"), ("ed", ""), ("ed", "e")


class WordNet:
    """The nouns and verbs in a folder of WordNet 3.0's files, such as Debian's wordnet-base installs."""

    def __init__(self, folder: Path) -> None:
        self._senses: dict[str, set[tuple[str, str]]] = {}
        for part in "noun", "verb":
            for line in (folder / f"index.{part}").read_text().splitlines():
                if not line.startswith(" "):  # the licence is indented
                    word, _, count, *rest = line.split()
                    self._senses.setdefault(word, set()).update(
                        (part, s) for s in rest[-int(count) :][:SENSES]
                    )

    def lemmas(self, words: set[str]) -> set[str]:
        """Return these words, and those that they may be inflections of."""
        plain = {w.removesuffix(old) + new for w in words for old, new in _ENDINGS if w.endswith(old)}
        return words | {word for word in plain if len(word) > 2 and word in self._senses}

    def senses(self, words: set[str]) -> set[tuple[str, str]]:
        """Return the commonest senses of these words."""
        return {sense for lemma in self.lemmas(words) for sense in self._senses.get(lemma, ())}


def descriptions(path: Path) -> dict[str, str]:
    """Read a schema in SGD's format, and return each slot's description by its gold name."""
    found: dict[str, str] = {}
    for service in json.loads(path.read_text()):
        for slot in service["slots"]:
            name = f"{service['service_name'].partition('_')[0]}-{slot['name'].rpartition('-')[2]}"
            found.setdefault(name.lower(), slot["description"])
    return found


def agreement(
    schema: Schema, gold: Mapping[str, str], described: Mapping[str, str], net: WordNet
) -> pd.DataFrame:
    """Return a row for each slot that has a gold name, which `gold` gives by id."""
    rows = []
    for slot_id, name in gold.items():
        slot, (service, _, own) = schema.by_id[slot_id], name.partition("-")
        topic = net.lemmas(_words(f"{schema.domains[slot.domain]} {service}"))
        ours, theirs = (
            {word for word in _words(text) if topic.isdisjoint(net.lemmas({word}))}
            for text in (slot.suggestion, f"{own} {described[name.lower().replace(' ', '')]}")
        )
        same = not net.lemmas(ours).isdisjoint(net.lemmas(theirs))
        alike = [
            bool(net.lemmas(words) & net.lemmas(theirs) or net.senses(words) & net.senses(theirs))
            for words in (ours, {word for word in ours if GENERAL.isdisjoint(net.lemmas({word}))})
        ]
        rows.append((name, slot.suggestion, same, *alike))
    return pd.DataFrame(rows, columns=["gold", "suggestion", "same word", "or synonym", "not general"])


def _words(text: str) -> set[str]:
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+", text)} - _SKIPPED


def main() -> None:
    """Fit a corpus, or describe the slots of a run anew, and print each name and the shares."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="as for corpora.load")
    parser.add_argument("corpus", choices=("multiwoz", "sgd"))
    parser.add_argument("--schema", type=Path, required=True, help="the corpus's schema.json")
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    parser.add_argument("--run", type=Path, help="a fit of this corpus, in place of a new one")
    parser.add_argument("--final", action="store_true", help="use the test task")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    net, described = WordNet(given.wordnet), descriptions(given.schema)
    task = corpora.load(given.folder, given.corpus, given.final)
    if given.run:
        stored = dsi.load(given.run)
        fit = dsi.Fit.from_model(stored.model, stored.transform(task.fitted), readout=stored.readout)
    else:
        fit = corpora.whole_fit(task.fitted, seed=given.seed)
    names = name_slots(task.naming, fit.predict(task.naming), one_to_one=True)
    table = agreement(fit.schema, {slot: name.slot for slot, name in names.items()}, described, net)
    print(table.sort_values("gold").to_string(index=False))
    print(f"\n{len(table)} slots", (100 * table.iloc[:, 2:].mean()).round().to_string(), sep="\n")


if __name__ == "__main__":
    main()
