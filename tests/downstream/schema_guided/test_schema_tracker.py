"""Training, tracking and storing."""

import json
from dataclasses import replace

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.downstream.schema_guided import training
from dsi_pyro.downstream.schema_guided.inputs import Pair

SMALL = {"layers": 1, "language": "en"}
NEW = Dialogue(
    "new",
    (
        Turn("user", "A courier to Saltby"),
        Turn("system", "From where?"),
        Turn("user", "Oxcombe, on Friday"),
        Turn("user", ""),
    ),
    {"services": ["courier"]},
)


def same_weights(one, other):
    return all(map(torch.equal, one.network.parameters(), other.network.parameters()))


def openings(dialogues, seed, about_courier):
    """Return the sample's first turns that set several slots."""
    firsts = (replace(dialogue, turns=dialogue.turns[:1]) for dialogue in dsi.sample(dialogues, seed))
    return dsi.Corpus(
        first
        for first in firsts
        if len(state := first.turns[0].state) > 1 and min(state).startswith("courier") == about_courier
    )


def test_an_unseen_slot_is_found_by_its_description(sample_schema, monkeypatch):
    monkeypatch.setattr(training, "PAIRS_PER_BATCH", 16)
    others = openings(1200, 0, False)  # in one wording, which takes fewer steps
    tracker = downstream.train_schema(others, sample_schema, steps=100, reword=False, **SMALL)
    assert "courier" not in tracker.seen
    tracker = replace(tracker, plain_readout=True)  # so few steps leave it less sure than the default asks
    unseen = openings(300, 1, True)

    def share_found(description, *slots):
        slot = {"name": "x", "description": description}
        new = tracker.with_schema([{"service_name": "New", "description": "send a parcel", "slots": [slot]}])
        guesses = [each.turns[0].state.get("New-x", "").lower() for each in new.predict(unseen)]
        gold = [
            [v for slot in slots for v in each.turns[0].state.get(f"courier-{slot}", ())] for each in unseen
        ]
        hits = [guess in values for guess, values in zip(guesses, gold, strict=True) if values]
        return sum(hits) / len(hits)

    day, town = "the day of the delivery", "the town of the delivery"
    assert share_found(day, "day") > 0.8 and share_found(town, "from", "to") > 0.6
    assert share_found(town, "day") < 0.4 and share_found(day, "from", "to") < 0.4


@pytest.mark.parametrize("architecture", ["dual", "fusion", "cross"])
def test_each_encoder_reads_descriptions_ignores_padding_and_is_stored(
    architecture, few, sample_schema, tmp_path
):
    tracker = downstream.train_schema(few, sample_schema, architecture=architecture, steps=1, **SMALL)
    tracker.save(tmp_path / "run")
    loaded, reader = downstream.load_schema_tracker(tmp_path / "run"), tracker.reader
    assert same_weights(tracker, loaded) and loaded.schema == tracker.schema

    short, long, _ = (pieces[0] for pieces in reader.transcript(NEW.exchanges()).passages)
    day, other = reader.description("day"), reader.description("how fast it goes", "express")
    pairs, device = [Pair(day, short), Pair(other, short), Pair(day, long)], tracker.network.device
    with torch.no_grad():
        together, alone = (loaded.network(reader.batch(chosen, device)) for chosen in (pairs, pairs[:1]))
    for ours, theirs in (together.status, alone.status), (together.start[:, : short.length], alone.start):
        torch.testing.assert_close(ours[0], theirs[0], atol=1e-4, rtol=0)
        assert not torch.allclose(ours[0], ours[1], atol=1e-3)


def test_predictions_accumulate_and_never_look_ahead(barely_trained):
    (whole,) = barely_trained.predict([NEW])
    (first,) = barely_trained.predict([replace(NEW, turns=NEW.turns[:1])])
    assert first.turns == whole.turns[:1] and len(whole.turns) == 3
    state = first.turns[0].state
    assert state.pop("courier-speed") in ("express", "economy", "overnight")
    assert all(f" {value} " in " A courier to Saltby " for value in state.values())
    plain = replace(barely_trained, plain_readout=True).predict([NEW])[0].turns[0].state
    del plain["courier-speed"]
    assert len(plain) == 5 > len(state) and sorted(state.values()) == sorted(set(plain.values()))
    assert "courier-fare" in first.turns[0].requests and list(first.turns[0].intents) == ["courier"]
    assert whole.turns[1].state == whole.turns[0].state | whole.turns[1].update
    untaught = replace(barely_trained, knows_intents=False, knows_requests=False).predict([NEW])[0]
    assert not any(turn.intents or turn.requests for turn in untaught.turns)


def test_what_cannot_be_tracked_or_scored_is_refused(barely_trained, few, caplog):
    other = replace(NEW, id="other", metadata={"services": ["Spa"]})
    with pytest.raises(dsi.DSIError, match=r"none of the dialogues' \"services\" \('Spa'\)"):
        barely_trained.predict([other])
    assert not barely_trained.predict([NEW, other])[1].turns[-1].state and "'Spa'" in caplog.text
    with pytest.raises(dsi.DSIError, match="also training dialogues"):
        barely_trained.evaluate(few)
    with pytest.raises(dsi.DSIError, match="brings its own architecture"):
        downstream.train_schema(few, start=barely_trained, architecture="dual")


def test_a_stopped_training_carries_on_after_its_supplementary_training(
    few, sample_schema, tmp_path, monkeypatch, stop_at_third_step
):
    pairs = [
        {"premise": "A dog runs", "hypothesis": x, "label": y} for x, y in [("It moves", "entailment")] * 2
    ]
    (tmp_path / "nli.json").write_text(json.dumps(pairs))
    monkeypatch.setattr(training, "PAIRS_PER_BATCH", 4)
    options = {"steps": 3, "nli": tmp_path / "nli.json", **SMALL}
    whole = downstream.train_schema(few, sample_schema, **options)
    assert not same_weights(whole, downstream.train_schema(few, sample_schema, steps=3, **SMALL))

    calls = stop_at_third_step(training, "tracking_loss")
    with pytest.raises(KeyboardInterrupt):
        downstream.train_schema(few, sample_schema, checkpoints=tmp_path / "kept", **options)
    resumed = downstream.train_schema(few, sample_schema, checkpoints=tmp_path / "kept", **options)
    assert same_weights(whole, resumed) and len(calls) == 4
