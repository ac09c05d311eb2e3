import json
import zipfile

import pytest

from dsi_pyro.corpus import Turn, read


def multiwoz_dialogue(domain="train"):
    semi = {"leaveAt": "09:15", "day": "not mentioned", "departure": "A|B", "destination": ""}
    metadata = {
        "train": {"semi": semi, "book": {"booked": [], "people": "2"}},
        "hospital": {"semi": {"department": "x"}, "book": {}},
    }
    reply = {
        "dialog_act": {"Train-Inform": [["Ticket", "9 pounds"]]},
        "span_info": [["Train-Inform", "Ticket", "9 pounds", 2, 3], ["Train-Inform", "Id", "x", 8, 9]],
    }
    log = [
        {"text": "How much ?", "metadata": {}, "dialog_act": {"Train-Request": [["Ticket", "?"]]}},
        {"text": "It is  9 pounds .", "metadata": metadata} | reply,
    ]
    return {"goal": {domain: {"info": {}}}, "log": log}


@pytest.fixture(params=["txt", "json"], ids=["2.1", "2.0"])
def multiwoz(request, tmp_path):
    data = {f"{id_}.json": multiwoz_dialogue() for id_ in "ABC"} | {"P.json": multiwoz_dialogue("police")}
    with zipfile.ZipFile(tmp_path / "MultiWOZ.zip", "w") as archive:
        archive.writestr("MultiWOZ/data.json", json.dumps(data))
        archive.writestr(f"MultiWOZ/valListFile.{request.param}", "B.json\r\n")
        archive.writestr(f"MultiWOZ/testListFile.{request.param}", "C.json\n")
        archive.writestr("MultiWOZ/train_db.json", "[not JSON")
        archive.writestr("MultiWOZ/slot_descriptions.json", '{"train-day": ["the day"]}')
        archive.writestr("__MACOSX/MultiWOZ/._data.json", "\0")
    return tmp_path


def test_multiwoz_labels(multiwoz):
    state = {"train-leaveat": ("09:15",), "train-departure": ("a", "b"), "train-book people": ("2",)}
    assert read(multiwoz, split="test")[0].turns == (
        Turn("user", "How much ?", state, ("train-ticket",)),
        Turn("system", "It is  9 pounds .", acts=("train-inform-ticket",), spans=((7, 15, "train-ticket"),)),
    )


def test_multiwoz_splits_are_never_mixed_unasked(multiwoz, said, refusal):
    assert "'dev', 'test', 'train': choose with --split" in refusal(multiwoz)
    for split, ids in {"train": "A", "validation": "B", "dev,test": "BC", "all": "ABC"}.items():
        assert list(said(multiwoz, split=split)) == list(ids)
    assert list(said(f"{multiwoz}:test", multiwoz, split="train")) == ["C", "A"]
    assert "no split 'tset'" in refusal(f"{multiwoz}:tset")


def test_multiwoz_without_its_lists_must_be_read_whole(save, said, refusal):
    path = save("data.json", {"A.json": multiwoz_dialogue()})
    assert "valListFile" in refusal(path, split="train")
    assert list(said(path, split="all")) == ["A"]


def sgd_turn(service, values, requested=()):
    frame = {"service": service, "state": {"slot_values": values, "requested_slots": requested}}
    return {"speaker": "USER", "utterance": "Hi", "frames": [frame]}


def test_sgd_states_carry_over_between_services(save, said, refusal):
    frame = {
        "service": "Buses_1",
        "actions": [{"act": "OFFER", "slot": "fare"}, {"act": "GOODBYE", "slot": ""}],
        "slots": [{"slot": "fare", "start": 0, "exclusive_end": 2}],
    }
    turns = [
        sgd_turn("Buses_1", {"time": ["8pm", "20:00"]}, ["fare"]),
        {"speaker": "SYSTEM", "utterance": "$5, bye", "frames": [frame]},
        sgd_turn("Hotels_4", {"city": ["Rome"]}),
    ]
    for split in ("train", "dev"):
        path = save(f"sgd/{split}/dialogues_001.json", [{"dialogue_id": "1_0", "turns": turns}])
    bus = {"buses-time": ("8pm", "20:00")}
    assert read(path)[0].turns == (
        Turn("user", "Hi", bus, ("buses-fare",)),
        Turn(
            "system",
            "$5, bye",
            None,
            None,
            ("buses-goodbye-none", "buses-offer-fare"),
            ((0, 2, "buses-fare"),),
        ),
        Turn("user", "Hi", bus | {"hotels-city": ("Rome",)}, ()),
    )
    assert "--split" in refusal(path.parents[1])
    assert list(said(path.parents[1], split="all")) == ["dev/1_0", "train/1_0"]
    assert "no split 'test'" in refusal(path, split="test")


def test_multiwoz_2_2_gets_the_ids_and_slots_of_2_1(save):
    turns = [sgd_turn("hotel", {"hotel-bookday": ["monday"]}, ["hotel-phone"])]
    (dialogue,) = read(save("dev/dialogues_001.json", [{"dialogue_id": "A.json", "turns": turns}]))
    assert dialogue.id == "A"
    assert dialogue.turns == (Turn("user", "Hi", {"hotel-book day": ("monday",)}, ("hotel-phone",)),)


def test_convlab_splits_and_acts(save, refusal):
    ask = {"binary": [{"intent": "request", "domain": "inn", "slot": "fee"}]}
    tell = {"non-categorical": [{"intent": "inform", "domain": "inn", "slot": "fee", "start": 0, "end": 2}]}
    turns = [
        {"speaker": "user", "utterance": "Fee?", "dialogue_acts": ask, "state": {"inn": {"day": ""}}},
        {"speaker": "system", "utterance": "$5", "dialogue_acts": tell},
    ]
    records = [
        {"dialogue_id": split, "data_split": split, "turns": turns} for split in ("train", "validation")
    ]
    path = save("dialogues.json", records)
    assert "--split" in refusal(path)
    (dialogue,) = read(path, split="dev")
    assert dialogue.id == "validation"
    assert dialogue.turns == (
        Turn("user", "Fee?", {}, ("inn-fee",)),
        Turn("system", "$5", acts=("inn-inform-fee",), spans=((0, 2, "inn-fee"),)),
    )


def without_requests(corpus):
    return {d.id: [(t.speaker, t.text, t.state, t.acts, t.spans) for t in d.turns] for d in corpus}


@pytest.mark.parametrize(
    ("native", "converted", "request_"),
    [
        ("woz/native/en.zip:dev", ["woz/en-dev"], "phone"),
        ("woz/native/it.zip:test", ["woz/it-test"], "telefono"),
        ("sgd/native/dev.zip", ["sgd/dev-a", "sgd/dev-b"], "restaurants-phone_number"),
    ],
)
def test_native_files_equal_their_conversions(corpora, native, converted, request_):
    corpus = read(corpora / native)
    assert without_requests(corpus) == without_requests(read(*(corpora / f"{c}.jsonl.gz" for c in converted)))
    assert any(request_ in turn.requests for dialogue in corpus for turn in dialogue.user_turns)


def test_native_multiwoz_agrees_with_the_corrected_labels(corpora):
    native = {dialogue.id: dialogue for dialogue in read(corpora / "multiwoz/native:test")}
    converted = read(corpora / "multiwoz/test.jsonl.gz")
    assert native.keys() == {dialogue.id for dialogue in converted}
    pairs = [pair for d in converted for pair in zip(native[d.id].turns, d.turns, strict=True)]
    assert all(ours.acts == theirs.acts for ours, theirs in pairs)
    same = [
        ours.state.get(slot) == value
        for ours, theirs in pairs
        for slot, value in (theirs.state or {}).items()
    ]
    assert sum(same) / len(same) > 0.96  # The rest are spellings that the conversion corrects.


@pytest.mark.parametrize(
    ("value", "first", "last", "span"),
    [
        ("Ely", 5, 5, (19, 22)),
        ("ely", 15, 15, (50, 53)),
        ("4", 9, 9, (30, 31)),
        ("4 pounds", 9, 10, (30, 38)),
        ("14:45", 12, 12, (42, 47)),
        ("Ely", 50, 53, (50, 53)),  # in characters, as 2.2 counts
        ("pound", 10, 10, (32, 38)),
        ("Rye", 5, 5, None),
    ],
)
def test_a_multiwoz_span_is_where_its_value_is(save, value, first, last, span):
    dialogue = multiwoz_dialogue()
    text = "Surely, that's for Ely. It is 4 pounds at 14:45, (Ely)."
    dialogue["log"][1] |= {"text": text, "span_info": [["Train-Inform", "Dest", value, first, last]]}
    corpus = read(save("one.json", {"A.json": dialogue}))
    assert corpus[0].turns[1].spans == (((*span, "train-dest"),) if span else ())
    assert corpus.report.skipped["spans whose value is not in the text"] == (span is None)


def test_multiwoz_2_2_in_the_layout_of_2_1(save):
    dialogue = multiwoz_dialogue()
    dialogue["log"][1]["metadata"] = {"train": {"semi": {"day": ["Sun", "sunday"]}, "book": {"people": []}}}
    assert read(save("one.json", {"A.json": dialogue}))[0].turns[0].state == {"train-day": ("sun", "sunday")}


def test_hugging_faces_columns(save):
    values = {"slots_values_name": ["hotel-bookday"], "slots_values_list": [["monday"]]}
    state = {"requested_slots": [], "slots_values": values}
    frames = [{"service": ["hotel"], "state": [state]}, {"service": [], "state": []}]
    turns = {"speaker": [0, 1], "utterance": ["Hi", "Hello"], "frames": frames}
    (dialogue,) = read(save("hub.jsonl", {"dialogue_id": "A.json", "services": ["hotel"], "turns": turns}))
    assert (dialogue.id, dialogue.metadata) == ("A", {"services": ["hotel"]})
    assert dialogue.turns == (
        Turn("user", "Hi", {"hotel-book day": ("monday",)}, ()),
        Turn("system", "Hello", spans=()),
    )


@pytest.mark.parametrize(
    ("dataset", "ids", "slots"), [("multiwoz21", ["taxi"], 1), ("other", ["taxi", "police"], 2)]
)
def test_convlabs_multiwoz_is_without_police_and_hospital(save, dataset, ids, slots):
    turns = [
        {"speaker": "user", "utterance": "Hi", "state": {"taxi": {"to": "x"}, "hospital": {"ward": "y"}}}
    ]
    records = [
        {"dataset": dataset, "dialogue_id": d, "domains": [d], "turns": turns} for d in ("taxi", "police")
    ]
    corpus = read(save("dialogues.json", records))
    assert [dialogue.id for dialogue in corpus] == ids and len(corpus[0].turns[0].state) == slots
