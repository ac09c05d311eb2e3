import json
from dataclasses import replace

import pandas as pd
import pytest

import dsi_pyro as dsi
from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.downstream import Example, read_facts
from dsi_pyro.downstream.persona.data import FACT_PIECES
from dsi_pyro.downstream.persona.facts import examples_of
from dsi_pyro.features.settings import ENGLISH_ENCODER
from dsi_pyro.states.sheet import write_xlsx

FACTS = ("We open at 9, every day.", "Dogs are welcome.")
FILES = {
    "plain.txt": "\ufeff" + "\r\n\r\n".join(FACTS),
    "list.md": "".join(f"- {fact}\n" for fact in FACTS),
    "texts.json": json.dumps(FACTS),
    "objects.jsonl": "\n".join(json.dumps({"Fact": fact}) for fact in FACTS),
    "alone.csv": "\n".join(["Policy", *FACTS]),
    "titled.csv": "Our shop\nid;fact\n" + "".join(f"{n};{fact}\n" for n, fact in enumerate(FACTS)),
}


def test_every_kind_of_file_gives_the_same_facts(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text.encode())
    write_xlsx([["Facts"], *zip(FACTS)], tmp_path / "book.xlsx")
    assert [read_facts(file) for file in tmp_path.iterdir()] == [FACTS] * (len(FILES) + 1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b" \n---\n", "has no facts"),
        ("a.csv", b"rule,since\nNo dogs.,May", "has no 'fact', only 'rule', 'since'"),
        ("a.doc", b"\0\0", "is not plain text"),
    ],
)
def test_a_file_without_facts_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(dsi.DSIError, match=message):
        read_facts(tmp_path / name)


@pytest.mark.parametrize("spelled", [json.dumps, repr, "\n".join])
@pytest.mark.parametrize("of_user", [None, "I am a guest."])
def test_a_table_gives_the_agents_persona(tmp_path, spelled, of_user):
    persona = ["I'm Kim.", "I sell tickets."]
    rows = [
        ("a", "user", "Who are you?", of_user or spelled(persona)),
        ("a", "agent", "Kim.", spelled(persona)),
    ]
    pd.DataFrame(rows, columns=["dialogue", "speaker", "text", "persona"]).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert examples_of(dsi.read(tmp_path / "a.csv"))[0][0].facts == tuple(persona)


def test_a_turn_has_the_persona_and_the_state_so_far():
    turns = (
        Turn("user", "To Cork.", {"Ferry_1-to_port": ("Cork",)}),
        Turn("system", "When?"),
        Turn("user", "Hm."),
        Turn("user", "Any day, but Hull.", {"Ferry_1-to_port": ("Hull",), "Ferry_1-day": ("dontcare",)}),
    )
    corpus = dsi.Corpus([Dialogue("a", turns, {"Persona": "I am Kim.\nI sell tickets."})])
    persona, cork = ("I am Kim.", "I sell tickets."), "The ferry to port is Cork."
    first, second, third = examples_of(corpus, states="gold")[0]
    assert first == Example((*persona, cork), "To Cork.", "When?")
    assert second == Example((*persona, cork), "Hm.", "")
    assert third.query == "Hm. Any day, but Hull."
    assert third.facts == (*persona, "The ferry to port is Hull.", "Any ferry day will do.")
    assert examples_of(corpus)[0][0].facts == persona
    assert examples_of(corpus, FACTS, "gold")[0][0].facts == (*FACTS, cork)


def test_dialogues_without_facts_are_refused():
    with pytest.raises(dsi.DSIError, match='no dialogue has a "persona"'):
        examples_of(dsi.sample(2))
    odd = replace(dsi.sample(1)[0], metadata={"persona": [3]})
    with pytest.raises(dsi.DSIError, match=r"the persona of dialogue .* must be text"):
        examples_of(dsi.Corpus([odd]))


def test_of_too_many_facts_the_relevant_ones_are_read(generator):
    reader = replace(generator.reader, encoder=ENGLISH_ENCODER, layers=3)
    facts = (*(f"Counter {n} opens at {n} on weekdays." for n in range(30)), "Dogs are welcome.")
    asked, told = Example(facts, "May I bring my puppy?"), Example(facts, "Which counter opens?", "No dogs.")
    for example, by_reply, expected in (asked, False, True), (told, True, True), (told, False, False):
        (encoded,) = reader.encode([example], choose_by_reply=by_reply)
        assert ("Dogs are welcome." in encoded.facts) == expected
        assert sum(map(len, encoded.facts.values())) <= FACT_PIECES
    assert reader.nearest_facts([told]) == ["Dogs are welcome."]
