"""The other wordings that a tracker is trained on."""

import random
from collections import defaultdict

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.downstream.schema_guided import training
from dsi_pyro.downstream.schema_guided.labels import labelled
from dsi_pyro.downstream.schema_guided.rewording import reworded


def test_only_descriptions_change_and_they_quote_the_slots_own_values_and_questions(sample_schema):
    schema = downstream.read_schema(sample_schema)
    labels = [labelled(dialogue, schema) for dialogue in dsi.sample(60)]
    others = reworded(labels, schema, random.Random(0))
    assert [each[1:] for each in others] == [each[1:] for each in labels]

    given, wordings = {slot.key: slot for service in schema for slot in service.slots}, defaultdict(set)
    for slot in (slot for each in others for service in each.services for slot in service.slots):
        assert slot._replace(description=given[slot.key].description) == given[slot.key]
        wordings[slot.key].add(slot.description)
    assert all(given[key].description in own and len(own) > 1 for key, own in wordings.items())

    quoted = [text.partition(", such as ")[2].partition(". The")[0] for text in wordings["courier-speed"]]
    words = {word for text in quoted for word in text.replace(",", "").split()} - {"or"}
    assert words and words <= set(given["courier-speed"].values)
    questions = [text.partition("The agent asks: ")[2] for text in wordings["courier-day"]]
    assert any(questions) and all("day" in text or "When" in text for text in filter(None, questions))


def test_training_reads_other_wordings_unless_told_not_to_and_keeps_none(few, sample_schema, monkeypatch):
    read = []
    monkeypatch.setattr(training, "_learn_tracking", lambda _, __, labels, *a, **k: read.append(labels))
    schema = downstream.read_schema(sample_schema)
    for reword in True, False:
        assert downstream.train_schema(few, schema, reword=reword, layers=1, language="en").schema == schema
    assert [all(each.services == schema for each in labels) for labels in read] == [False, True]
