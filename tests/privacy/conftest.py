"""Synthetic chats with invented private details, and a search of every file that is written from them."""

import random
import re
import zipfile
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from stdnum import iban, luhn

import dsi_pyro as dsi
from dsi_pyro.corpus.dialogue import Dialogue, Turn

FIRST_NAMES = [
    "Ann",
    "Bea",
    "Carl",
    "Dora",
    "Egon",
    "Faye",
    "Gus",
    "Hana",
    "Ivo",
    "Jill",
    "Kurt",
    "Lena",
    "Milo",
    "Nora",
    "Otto",
    "Pia",
]
LAST_NAMES = [
    "Amsel",
    "Brandt",
    "Corey",
    "Dunne",
    "Eklund",
    "Frayne",
    "Gault",
    "Hobbs",
    "Imrie",
    "Jessop",
    "Kerr",
    "Lomax",
    "Moyes",
    "Noakes",
]
QUESTIONS = {
    "card": "What is your card number?",
    "bank": "Which account should the refund go to?",
    "email": "What is your email address?",
    "phone": "Which phone number can we reach you on?",
    "identity": "What is your identity number?",
    "password": "What is your memorable word?",
    "name": "What is your full name?",
}
IDENTIFIERS = ("card", "bank", "email", "phone", "identity")


class Chats(NamedTuple):
    corpus: dsi.Corpus
    details: dict[str, list[str]]

    def of(self, *kinds):
        return [detail for kind in kinds or self.details for detail in self.details[kind]]


def invent(kind, rng, names):
    def digits(n):
        return "".join(rng.choices("0123456789", k=n))

    word = "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(4))
    card, account = "4" + digits(14), "WEST" + digits(14)
    card += luhn.calc_check_digit(card)
    forms = {
        "card": [card, " ".join(re.findall("....", card)), "-".join(re.findall("....", card))],
        "bank": [iban.format(f"GB{iban.calc_check_digits('GB00' + account)}{account}")],
        "email": [f"{word}@example.com", f"{word}.{digits(2)}@mail.example.org"],
        "phone": [f"+44 7700 9{digits(5)}", f"(202) 555-{digits(4)}", f"07700 9{digits(5)}"],
        "identity": [f"{digits(3)}-{digits(2)}-{digits(4)}", f"QQ{digits(6)}C"],
        "password": [word, word.title()],
    }
    return names.pop() if kind == "name" else rng.choice(forms[kind])


@pytest.fixture(scope="session")
def chats():
    """400 chats. Each name is of two common parts, and some identifiers are given in many chats."""
    rng, dialogues = random.Random(0), []
    names = [f"{first} {last}" for first in FIRST_NAMES for last in LAST_NAMES]
    rng.shuffle(names)
    details = {kind: [] for kind in (*QUESTIONS, "metadata")}
    for dialogue in dsi.sample(400):
        *turns, thanks, farewell = dialogue.turns
        # The rest of the task holds no detail, and would take nearly half the time of a fit.
        *_, last = [place for place, turn in enumerate(turns) if turn.speaker == "user"][:2]
        turns, state = turns[: last + 2], dict(turns[last].state)
        for kind in rng.sample(list(QUESTIONS), 3):
            shared = kind in IDENTIFIERS and details[kind] and rng.random() < 0.1
            details[kind].append(detail := details[kind][0] if shared else invent(kind, rng, names))
            state = state | {f"customer-{kind}": (detail.lower(),)}
            said = rng.choice(["{}", "It is {}.", "Sure, {}", "{0}. Let me repeat that: {0}"]).format(detail)
            turns[-1] = replace(turns[-1], text=f"{turns[-1].text} {QUESTIONS[kind]}")
            echo = Turn("system", f"I have noted {detail}.", acts=("general-acknowledge-none",))
            turns += [Turn("user", said, state), echo]
        notes = [invent(kind, rng, names) for kind in ("phone", "password", "password")]
        details["metadata"] += notes
        turns += [replace(thanks, state=state, metadata={"note": notes[1]}), farewell]
        dialogues.append(Dialogue(notes[0], tuple(turns), metadata={"customer": notes[2]}))
    return Chats(dsi.Corpus({each.id: each for each in dialogues}.values()), details)


class _Haystack:
    """A text in which `in` is quick: thousands of details are sought in megabytes."""

    def __init__(self, text):
        self.text, self.pieces = text, set(np.unique(self._pieces(text)).tolist())

    def __contains__(self, detail):
        return self.pieces.issuperset(self._pieces(detail).tolist()) and detail in self.text

    @staticmethod
    def _pieces(text):
        """Return every run of four bytes, as a number."""
        content = text.encode()
        return np.ndarray(max(0, len(content) - 3), np.uint32, content, strides=(1,))


@pytest.fixture(scope="session")
def leaks():
    """Return the details that a text or a folder's files hold, however they are spaced or cut into words."""

    def content(file):
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                return b"".join(map(archive.read, archive.namelist()))
        return file.read_bytes()

    def squeezed(text):
        return re.sub(r"""[\s"',.()+@-]""", "", text.lower())

    def search(place, details):
        if not isinstance(place, str):
            files = [file for file in place.rglob("*") if file.is_file()]
            assert files
            place = "\0".join(content(file).decode(errors="replace") for file in files)
        # Most of a tensor's bytes are no text, and every detail is ASCII.
        shortest = min(len(squeezed(detail)) for detail in details)
        place = "\0".join(set(re.findall(rf"[\s!-~]{{{shortest},}}", place)))
        plain, joined = _Haystack(place.lower()), _Haystack(squeezed(place))
        # A sorted list of words isn't a name, so only the details with a digit are sought across entries.
        return {d for d in details if d.lower() in plain or (re.search(r"\d", d) and squeezed(d) in joined)}

    return search
