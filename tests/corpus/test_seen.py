import hashlib
import random
from dataclasses import replace

import pytest

import dsi_pyro as dsi
from dsi_pyro.corpus import Dialogue, Turn
from dsi_pyro.corpus.seen import find_seen, signatures, signatures_from_version_1

TRAINING, NEW = list(dsi.sample(300)), list(dsi.sample(100, seed=1))


def said(id_, *texts):
    return Dialogue(str(id_), tuple(Turn("user", text) for text in texts))


def renumbered(dialogues):
    return [replace(dialogue, id=f"copy of {dialogue.id}") for dialogue in dialogues]


def ids(dialogues):
    return {dialogue.id for dialogue in dialogues}


def version_1(dialogues):
    def digits(part):
        return hashlib.sha256(ascii(part).encode()).hexdigest()[:12]

    return signatures_from_version_1([digits([t.text for t in d.turns]) + digits(d.id) for d in dialogues])


@pytest.mark.parametrize("record", [signatures, version_1])
@pytest.mark.parametrize(
    ("new", "copies"),
    [
        (NEW, []),
        (NEW, TRAINING[:1]),
        ([], TRAINING),
        ([], renumbered(TRAINING[:2])),
        (NEW, renumbered(TRAINING[:50])),
    ],
)
def test_copies_are_found_among_new_dialogues(record, new, copies):
    found = set(find_seen(record(TRAINING), [*new, *copies]))
    assert found >= ids(copies) and bool(found) == bool(copies)


def test_short_dialogues_that_recur_neither_count_nor_hide_a_copy():
    greetings = ["hi", "hello", "anyone there?"]
    learned = signatures([*TRAINING, *(said(f"a{n}", greetings[n % 3]) for n in range(900))])
    scored = [*NEW, *(said(f"b{n}", greetings[n % 3]) for n in range(300))]
    assert find_seen(learned, scored) == []
    assert find_seen(learned, [*scored, TRAINING[7]])[0] == TRAINING[7].id


@pytest.mark.parametrize("choices", [2, 4, 6, 9])
def test_a_bots_menus_are_no_copies_even_if_both_files_count_from_zero(choices):
    def logs(seed):
        rng = random.Random(seed)
        return [said(n, *("x" * rng.randint(1, choices) for _ in range(3))) for n in range(200)]

    learned = signatures(logs(0))
    assert sum(bool(find_seen(learned, logs(seed))) for seed in range(1, 31)) <= 1
    assert find_seen(learned, logs(0))


def test_a_signature_is_the_same_whatever_the_private_values():
    one = said(1, "I am Ada, on 07700 900123", "ada@example.org, card 4111111111111111")
    other = said(1, "I am Bob, on 07700 900456", "bob@example.com, card 5555555555554444")
    assert signatures([one]) == signatures([other]) != signatures([said(1, "I am Ada")])


def test_many_phone_numbers_fit_what_is_kept_of_an_id_or_of_a_version_1_text():
    numbers = [f"+4477009{n:05}" for n in range(5000)]
    assert len(signatures(said(number, "hello") for number in numbers)) == 256
    assert len({version_1([said(1, number)])[0] for number in numbers}) == 256
