"""Masking the text of a version 1 fit, which counted mentions and not dialogues, and kept every word.

It works on plain data, with no tokenizer, so that the commands on slots still need no torch.
"""

import re
from collections import Counter
from typing import Any

from dsi_pyro.runs.run import Run
from dsi_pyro.text.identifiers import UNSPACED, find_identifiers
from dsi_pyro.text.private import shape, without_identifiers

MIN_MENTIONS = 3

_WORD = re.compile(rf"(?i:n't\b)|(?<=\w)'[^\W\d]{{1,2}}\b|[{UNSPACED}]|(?:(?!n't\b)[^\W{UNSPACED}])+")
_PLACEHOLDERS = ("<word>", "<name>", "<number>", "<time>", "<date>", "<long name>", "<none>")
_CLITICS = ("n't", "'s", "'m", "'d", "'re", "'ve", "'ll")


def mask_slots(run: Run) -> Run:
    """Mask the slots' values and examples, and list the words that may be shown. No prediction changes."""
    schema, featurizer = run.documents["slots"], run.documents["featurizer"]
    book = featurizer["phrasebook"]
    mentions = sum((Counter(slot["values"]) for slot in schema["slots"]), Counter[str]())
    values = {value for value, n in mentions.items() if n >= MIN_MENTIONS}
    values |= {value for judged in schema["verdicts"] for value in judged}
    values = {value for value in values if not find_identifiers(value)}
    words = {*book["common"], *_CLITICS, *(word for value in values for word in _WORD.findall(value))}
    rare = [value for value in mentions if value not in values]
    slots = [
        slot | {"values": _counted(slot["values"], values), "example": _masked(slot["example"], words, rare)}
        for slot in schema["slots"]
    ]
    public = {"words": sorted({*words, *values, *_PLACEHOLDERS}), "pairs": None}
    return run.with_documents(
        slots=schema | {"slots": slots}, featurizer=featurizer | {"phrasebook": book | {"public": public}}
    )


def without_stored_identifiers(run: Run) -> Run:
    """Return a fit as it may be written: with none of the identifiers that version 1 learned as words.

    Each is then read as a new one is. A fit of a later version has none, and is returned as it is.
    """
    schema, featurizer = run.documents["slots"], run.documents["featurizer"]
    if (book := featurizer.get("phrasebook")) is None or book["public"]["pairs"] is not None:
        return run
    book = book | {
        "phrases": [entry for entry in book["phrases"] if not find_identifiers(" ".join(entry[0]))],
        "spellings": {key: typed for key, typed in book["spellings"].items() if not find_identifiers(typed)},
    }
    # The model's rows go by position, so an entry is overwritten and not removed.
    entries = {name: list(map(without_identifiers, featurizer[name])) for name in ("values", "words")}
    slots = [slot | {"left_words": _public_keys(slot["left_words"])} for slot in schema["slots"]]
    return run.with_documents(
        slots=schema | {"slots": slots, "verdicts": list(map(_public_keys, schema["verdicts"]))},
        featurizer=featurizer | entries | {"phrasebook": book},
    )


def _public_keys(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: entry for key, entry in entries.items() if not find_identifiers(key)}


def _counted(counts: dict[str, int], public: set[str]) -> dict[str, int]:
    shown = Counter[str]()
    for value, n in counts.items():
        shown[value if value in public else shape(value)] += n
    return dict(shown.most_common())


def _masked(example: str, words: set[str], rare: list[str]) -> str:
    example = without_identifiers(example.replace("’", "'"))
    for value in rare:
        if " " in value and value in example.lower():  # its words may each be common
            example = re.sub(re.escape(value), lambda match: shape(match[0]), example, flags=re.IGNORECASE)
    return _WORD.sub(lambda word: word[0] if word[0].lower() in words else shape(word[0]), example)
