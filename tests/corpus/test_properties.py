import json
import unicodedata
from datetime import datetime, timedelta

import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import Corpus, Dialogue, Turn, limits, read, sample

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

PIECES = [*"ab ,;|\t\"'\\:=é字🙂\n\u2028", "NA", "None", "007", "=1+1", "1e5", "null", "Agent"]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).map(str.strip).filter(bool)
turns = st.builds(Turn, st.sampled_from(["user", "system"]), texts)
dialogues = st.lists(turns, min_size=1, max_size=4).filter(lambda ts: any(t.speaker == "user" for t in ts))
corpora = st.dictionaries(st.sampled_from(["7", "007", "NA", "é 1", "7.0"]), dialogues, min_size=1).map(
    lambda by_id: Corpus(Dialogue(id_, tuple(turns)) for id_, turns in by_id.items())
)
KEYS = "id turns messages conversations speaker text role content state spans acts log goal metadata frames"
json_values = st.recursive(
    st.sampled_from([None, True, 3, 0.5, "user", "system", '"[{\\', "\ud83d"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3)
    ),
    max_leaves=10,
)


def reads_or_refuses_in_one_line(path):
    try:
        assert read(path).report.user_turns > 0
    except DSIError as error:
        assert str(path) in str(error) and "\n" not in str(error)


@settings(seeded, max_examples=15)
@given(corpus=corpora)
def test_any_text_reads_back_as_typed(export, corpus):
    if export.name == "transcript.txt":  # It has no quoting, and a lone heading is a title.
        flat = [
            Dialogue(d.id, tuple(Turn(t.speaker, t.text.replace("\n", " ")) for t in d.turns)) for d in corpus
        ]
        corpus = Corpus([*flat, Dialogue("last", (Turn("user", "Bye"),))])
    assert read(export(corpus)) == corpus


@settings(seeded, max_examples=30)
@given(corpus=corpora, rng=st.randoms(), layout=st.sampled_from(["%Y-%m-%dT%H:%MZ", "%d %b %Y %I:%M %p"]))
def test_shuffled_rows_are_put_back_in_order(corpus, rng, layout):
    start = datetime(2024, 1, 31, 23, 58)
    rows = [
        (d.id, turn.speaker, turn.text, (start + timedelta(minutes=number)).strftime(layout))
        for d in corpus
        for number, turn in enumerate(d.turns)
    ]
    rng.shuffle(rows)
    assert set(read(pd.DataFrame(rows, columns=["chat", "role", "text", "time"]))) == set(corpus)


@settings(seeded, max_examples=25)
@given(start=st.integers(0, 1000), length=st.integers(0, 30), junk=st.binary(max_size=3))
def test_a_damaged_file_never_crashes(export, start, length, junk):
    path = export(sample(1))
    content = path.read_bytes()
    start = start * len(content) // 1000
    path.write_bytes(content[:start] + junk + content[start + length :])
    reads_or_refuses_in_one_line(path)


@settings(seeded, max_examples=250)
@given(value=json_values, key=st.sampled_from(KEYS.split()), level=st.integers(0, 3))
def test_json_of_any_shape_never_crashes(tmp_path_factory, value, key, level):
    turn = {"speaker": "user", "text": "Hi"}
    shapes = [
        value,
        {"turns": [turn], key: value},
        {"turns": [turn | {key: value}]},
        {"messages": [turn | {key: value}]},
    ]
    path = tmp_path_factory.getbasetemp() / "shape.json"
    path.write_text(json.dumps(shapes[level]))
    reads_or_refuses_in_one_line(path)


@seeded
@given(value=json_values, wraps=st.integers(limits.JSON_DEPTH - 4, limits.JSON_DEPTH))
def test_depth_ignores_brackets_in_strings(value, wraps):
    def depth(value):
        if not isinstance(value, list | dict):
            return 0
        return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)

    text = "[" * wraps + json.dumps(value) + "]" * wraps
    assert limits.too_deep(text) == (wraps + depth(value) > limits.JSON_DEPTH)


@settings(seeded, max_examples=20)
@given(text=texts)
def test_decomposed_accents_give_the_same_export(text):
    frame = pd.DataFrame(
        {"chat": ["1"], "role": ["user"], "text": [unicodedata.normalize("NFD", f"é{text}")]}
    )
    assert read(frame)[0].turns[0].text == f"é{text}"
