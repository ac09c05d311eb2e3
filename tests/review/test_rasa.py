"""The Rasa export. DSI_PYRO_RASA names a wheel of Rasa 3, to check it against its schemas."""

import json
import os
import re
import zipfile
from dataclasses import replace
from itertools import cycle

import pytest
import yaml

import dsi_pyro as dsi
from dsi_pyro.states.rasa import FILES
from dsi_pyro.text.private import Masker

ENTITY = re.compile(r"\[([^\]]+)\](?:\(([^)]+)\)|(\{[^}]+\}))")
TROUBLE = '[a](b) {"c"} ${HOME} C:\\users\\u005b\r\n- d\u2028e\x07: #f'


def entities(line):
    labels = (
        (text, json.loads(more) if more else {"entity": name}) for text, name, more in ENTITY.findall(line)
    )
    return [(text, label["entity"], label.get("value")) for text, label in labels]


def project(folder):
    domain, nlu, rules = (yaml.safe_load((folder / file).read_text(encoding="utf-8")) for file in FILES)
    lines = {each["intent"]: each["examples"].splitlines() for each in nlu["nlu"]}
    return domain, lines, rules["rules"]


@pytest.fixture(scope="module")
def plain(state_fit, tmp_path_factory):
    corpus, folder = state_fit.features.corpus[:100], tmp_path_factory.mktemp("rasa")
    dsi.write_rasa(dsi.name_from_gold(state_fit, corpus), folder, corpus)
    return folder


@pytest.fixture(scope="module")
def troubled(state_fit, tmp_path_factory):
    """A project from messages, questions, names and values that have Rasa's and YAML's syntax in them."""
    slots = [replace(slot, question=TROUBLE) for slot in state_fit.schema.slots]
    domains = ["渡轮", *[TROUBLE] * (len(state_fit.schema.domains) - 1)]
    names = [TROUBLE, "requested slot", "日期", "08", "a b", "a-b"]
    decisions = {slot.id: dsi.Decision(name) for slot, name in zip(slots, names, strict=False)}
    decisions[slots[6].id] = dsi.Decision("fixed", constant=TROUBLE)
    decisions[slots[7].id] = dsi.Decision("number", constant="1e3")
    fit = replace(
        state_fit, schema=replace(state_fit.schema, slots=slots, domains=domains, decisions=decisions)
    )
    words, language = fit.masker.words, fit.masker.language  # as if the fitted dialogues had all this too
    vars(fit)["masker"] = Masker(words | {token.lower for token in language.tokenize(TROUBLE)}, language)
    corpus = dsi.Corpus(
        replace(each, turns=tuple(replace(turn, text=f"{turn.text}\n{TROUBLE}") for turn in each.turns))
        for each in dsi.sample(20)
    )
    dsi.write_rasa(fit, folder := tmp_path_factory.mktemp("rasa"), corpus)
    return folder


@pytest.fixture(params=["plain", "troubled"])
def folder(request):
    return request.getfixturevalue(request.param)


def test_the_files_agree_with_each_other(folder):
    domain, lines, rules = project(folder)
    assert list(lines) == domain["intents"] and len(lines) > 2
    assert all(re.fullmatch(r"[a-z]\w*", name) for name in (*domain["slots"], *lines, *domain["forms"]))
    assert list(domain["slots"]) == domain["entities"] and "requested_slot" not in domain["slots"]
    found = {name for own in lines.values() for line in own for _, name, _ in entities(line)}
    assert len(found) > 10 and found <= set(domain["entities"])
    required = {name for form in domain["forms"].values() for name in form["required_slots"]}
    assert {f"utter_ask_{name}" for name in required} == set(domain["responses"])
    for intent, action, _ in (rule["steps"] for rule in rules):
        assert intent["intent"] in lines and action["action"] in domain["forms"]


def test_the_annotations_and_intents_are_mostly_the_gold_ones(plain, state_fit):
    states = {}
    for turn in (turn for dialogue in state_fit.features.corpus[:100] for turn in dialogue.user_turns):
        pairs = {(re.sub(r"\W", "_", slot), value) for slot, (value,) in turn.state.items()}
        states.setdefault(turn.text, set()).update(pairs)
    _, lines, _ = project(plain)
    whole = {ENTITY.sub(r"\1", line)[2:]: line for own in lines.values() for line in own if "xx" not in line}
    right = [
        (name, text.lower()) in states[said] for said in whole for text, name, _ in entities(whole[said])
    ]
    assert len(right) > 300 and sum(right) > 0.85 * len(right)
    opened = [{name.split("_")[0] for _, name, _ in entities(line)} for line in lines["request_ferry"]]
    assert opened.count({"ferry"}) > 0.9 * sum(map(bool, opened)) > 10


def test_no_text_of_a_user_becomes_syntax(troubled):
    domain, lines, _ = project(troubled)
    messages = [ENTITY.sub(r"\1", line) for own in lines.values() for line in own]
    assert all(line.startswith("- ") and "$(HOME) C:/users/u005b - d e" in line for line in messages)
    questions = [response["text"] for (response,) in domain["responses"].values()]
    assert not re.search(r"[][{}\\\n]", "".join([*messages, *questions, *domain["slots"]["fixed"]["values"]]))
    assert '- "1e3"' in (troubled / "domain.yml").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore:the load_module:DeprecationWarning")
def test_the_files_meet_rasas_schemas(folder, tmp_path):
    if not (wheel := os.environ.get("DSI_PYRO_RASA")):
        pytest.skip("set DSI_PYRO_RASA to a wheel of Rasa 3")
    from pykwalify.core import Core
    from pykwalify.errors import SchemaError

    def validate(file, schema):
        with zipfile.ZipFile(wheel) as archive:
            own, responses, functions = (
                archive.extract(f"rasa/shared/{name}", tmp_path)
                for name in (
                    schema,
                    "nlu/training_data/schemas/responses.yml",
                    "utils/pykwalify_extensions.py",
                )
            )
        Core(source_file=str(file), schema_files=[own, responses], extensions=[functions]).validate()

    schemas = "utils/schemas/domain.yml", "nlu/training_data/schemas/nlu.yml", "utils/schemas/stories.yml"
    for file, schema in zip(FILES, schemas, strict=True):
        validate(folder / file, schema)
    (broken := tmp_path / "broken.yml").write_bytes(
        (folder / FILES[0]).read_bytes().replace(b"mappings", b"m")
    )
    with pytest.raises(SchemaError):
        validate(broken, schemas[0])


def test_the_assistant_never_asks_a_masked_question(state_fit, tmp_path):
    questions = cycle(["Is that for Xxxxx?", "Is it ####?", "Which one, then?"])
    slots = [replace(slot, question=next(questions)) for slot in state_fit.schema.slots]
    fit = replace(state_fit, schema=replace(state_fit.schema, slots=slots))
    dsi.write_rasa(fit, tmp_path, dsi.sample(20))
    asked = {response["text"] for (response,) in project(tmp_path)[0]["responses"].values()}
    assert "Which one, then?" in asked and len(asked) > 2 and not re.search("Xx|#", "".join(asked))


def test_a_refusal_leaves_the_project_as_it_was(state_fit, tmp_path):
    (tmp_path / "domain.yml").write_text("mine")
    silent = dsi.Corpus([dsi.Dialogue("d", (dsi.Turn("user", "It is."),))])
    dropped = state_fit.reviewed({slot.id: False for slot in state_fit.schema.slots})
    with pytest.raises(dsi.DSIError, match="exists"):
        dsi.write_rasa(state_fit, tmp_path)
    for fit, data, cause in (
        (replace(state_fit, features=None), None, "pass some"),
        (state_fit, silent, "finds no value"),
        (dropped, None, "keeps no slot"),
    ):
        with pytest.raises(dsi.DSIError, match=cause):
            dsi.write_rasa(fit, tmp_path, data, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
