import json
from pathlib import Path

import dsi_pyro as dsi
from dsi_pyro import downstream


def test_a_reviewed_fit_teaches_a_tracker_that_takes_its_exported_schema(cli, refusal, files):
    dsi.write(dsi.sample(3), "few.jsonl")
    dsi.write(dsi.sample(1, seed=1), "new.jsonl")
    Path("added.csv").write_text("slot,name,description\n,voucher,A discount code\n")
    cli("review run --suggested")
    assert "Changed 1 of" in cli("review run added.csv").stderr
    cli("slots run --out schema.json")
    cli("train-schema few.jsonl --out induced --states-from run --architecture dual --steps 1 --layers 1")
    cli("train-schema few.jsonl --out tracker --states-from run --start-from induced --steps 1")
    tracker = downstream.load_schema_tracker("tracker")
    assert tracker.architecture == "dual" and tracker.schema == downstream.read_schema("schema.json")
    assert all(service.slots[-1].name == "voucher" for service in tracker.schema)

    new = dsi.read("new.jsonl")
    gold = [key.split("-") for key in new[0].user_turns[-1].state]
    other = [
        {
            "service_name": service,
            "description": service,
            "slots": [{"name": name, "description": name} for own, name in gold if own == service],
        }
        for service in dict(gold)
    ]
    Path("other.json").write_text(json.dumps(other))
    cli("predict tracker new.jsonl --schema other.json --out states.jsonl")
    assert (
        json.loads(Path("states.jsonl").read_text()) == tracker.with_schema(other).predict(new)[0].to_json()
    )
    scores = json.loads(cli("evaluate tracker --score new.jsonl --schema other.json --json").stdout)
    assert scores == tracker.with_schema(other).evaluate(new).summary() and scores["all"]["frames"]
    assert "joint acc." in cli("evaluate tracker --score new.jsonl --name-on few.jsonl").stdout

    assert "not in the schema" in refusal("evaluate tracker --score new.jsonl")
    assert "--schema does not apply to the fit" in refusal(
        "predict run new.jsonl --schema other.json --out x.csv"
    )
    assert "is not JSON" in refusal("predict tracker new.jsonl --schema added.csv --out x.csv")
    assert "give the schema" in refusal("train-schema few.jsonl --out other")
    assert "unknown architecture" in refusal(
        "train-schema few.jsonl --out x --schema other.json --architecture y"
    )


def test_sgd_is_converted_with_its_services_and_intents(cli, refusal):
    def frame(service, intent, **values):
        state = {"active_intent": intent, "requested_slots": ["fare"], "slot_values": values}
        return {"service": service, "state": state}

    offer = {"service": "Bus_1", "actions": [{"act": "CONFIRM", "slot": "to"}]}
    turns = [
        {"speaker": "USER", "utterance": "To Saltby", "frames": [frame("Bus_1", "FindBus", to=["Saltby"])]},
        {"speaker": "SYSTEM", "utterance": "Saltby?", "frames": [offer]},
        {"speaker": "USER", "utterance": "A cab", "frames": [frame("Cab_2", "GetCab")]},
    ]
    Path("sgd/dev").mkdir(parents=True)
    Path("sgd/dev/schema.json").write_text("[]")
    record = {"dialogue_id": "1_0", "services": ["Bus_1", "Cab_2"], "turns": turns}
    Path("sgd/dev/dialogues_001.json").write_text(json.dumps([record]))
    cli("convert-sgd sgd/dev --out dev.jsonl")
    (dialogue,) = dsi.read("dev.jsonl")
    _, system, last = dialogue.turns
    assert (dialogue.id, dialogue.metadata["services"]) == ("dev/1_0", record["services"])
    assert (system.acts, last.requests) == (("Bus_1-confirm-to",), ("Cab_2-fare",))
    assert (last.state, last.metadata["intents"]) == ({"Bus_1-to": ("Saltby",)}, {"Cab_2": "GetCab"})
    assert "dialogue 1 is not in SGD's form" in refusal("convert-sgd dev.jsonl --out again.jsonl")
