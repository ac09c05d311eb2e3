"""Every release opens the runs that earlier ones wrote, and predicts what they did."""

import gzip
import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.core.settings import to_dict
from dsi_pyro.corpus.seen import find_seen
from dsi_pyro.evaluation import score
from dsi_pyro.runs.run import VERSION
from dsi_pyro.text.private import shape

RUNS = Path(__file__).parents[1] / "fixtures" / "v1"
FITS = ["hmm", "base", "gm", "reviewed"]
MODELS = {"hmm": dsi.DSIHMM, "base": dsi.DSIBase, "gm": dsi.DSIGM, "reviewed": dsi.DSIHMM}


def expected(name):
    return json.loads(gzip.decompress((RUNS / f"{name}.expected.json.gz").read_bytes()))


def stored(name, part):
    (file,) = (RUNS / name).glob(f"{part}-*.json")
    return json.loads(file.read_text())


def as_json(data):
    return json.loads(json.dumps(data))


def holds(found, wanted):
    """Tell whether `found` has all of `wanted`. A later release may add keys."""
    if isinstance(wanted, dict):
        return all(key in found and holds(found[key], value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(holds, found, wanted))
    return found == (pytest.approx(wanted, abs=2e-3) if isinstance(wanted, float) else wanted)


def decisions(fit):
    schema = fit.schema
    return {s.id: [schema.key(s), schema.keeps(s), schema.decision(s).constant] for s in schema.slots}


def reviews(fit):
    return [*(reviews(fit.before_review()) if fit.earlier_reviews else ()), decisions(fit)]


def replies(dialogues):
    return as_json([[{"acts": reply.acts, "text": reply.text} for reply in each] for each in dialogues])


@pytest.fixture(scope="module")
def scored():
    return dsi.read(RUNS / "scored.jsonl.gz")


@pytest.fixture(params=["as released", "saved again"])
def opened(request, tmp_path):
    """Load a released run, or the run that this release saves of it."""

    def open_run(name, load):
        if request.param == "as released":
            return load(RUNS / name)
        load(RUNS / name).save(tmp_path / name)
        assert json.loads((tmp_path / name / "run.json").read_text())["version"] == VERSION
        return load(tmp_path / name)

    return open_run


@pytest.mark.parametrize("name", FITS)
def test_a_fit_opens_whole(name, opened):
    fit, settings = opened(name, dsi.load), stored(name, "fit")
    assert type(fit.model.spec) is MODELS[name] and fit.seed == settings["seed"]
    assert holds(to_dict(fit.model.spec), settings["model"])
    assert holds(to_dict(fit.readout), settings["readout"])
    assert holds(as_json(asdict(fit.history)), settings["history"])
    assert holds(asdict(fit.featurizer.settings), stored(name, "featurizer")["settings"])
    schema = stored(name, "slots")
    for found, slot in zip(fit.schema.slots, schema["slots"], strict=True):
        values, example = slot.pop("values"), slot.pop("example")
        assert sum(found.values.values()) == sum(values.values()) and shape(found.example) == shape(example)
        assert {value: n for value, n in values.items() if n >= 3}.items() <= found.values.items()
    assert holds(as_json(asdict(fit.schema)), schema)
    assert reviews(fit) == expected(name)["reviews"]
    assert len(reviews(fit)) == (3 if name == "reviewed" else 1)


@pytest.mark.parametrize("name", FITS)
def test_a_fit_predicts_what_it_did(name, opened, scored):
    predictions = opened(name, dsi.load).predict(scored)
    for found, wanted in zip(predictions, expected(name)["predictions"], strict=True):
        assert [turn.state for turn in found.turns] == [turn["state"] for turn in wanted["turns"]]
        assert [turn.update for turn in found.turns] == [turn["update"] for turn in wanted["turns"]]
        assert holds(found.to_json(), wanted)


@pytest.mark.parametrize("name", FITS)
def test_a_fits_named_states_score_within_two_points_of_what_they_did(name, scored):
    fit, naming = dsi.load(RUNS / name), dsi.read(RUNS / "naming.jsonl.gz")
    strict = score(scored, fit.predict(scored), name_on=(naming, fit.predict(naming))).summary()["strict"]
    for measure in ("turn_f1", "joint_f1"):
        assert strict[measure] >= expected(name)["strict"][measure] - 2


def test_a_new_fit_keeps_the_ids_and_names_of_a_reviewed_one(state_fit, scored):
    earlier = dsi.load(RUNS / "reviewed")
    later = dsi.carry_over(state_fit, earlier, dsi.read(RUNS / "naming.jsonl.gz"))
    shared = later.schema.by_id.keys() & earlier.schema.decisions.keys()
    assert all(
        later.schema.key(later.schema.by_id[s]) == earlier.schema.key(earlier.schema.by_id[s]) for s in shared
    )
    before, after = (
        score(scored, fit.predict(scored)).summary()["strict"]["turn_f1"] for fit in (earlier, later)
    )
    assert after > before - 10 > 50


def test_a_tracker_predicts_what_it_did(opened, scored):
    tracker, wanted = opened("tracker", downstream.load_tracker), expected("tracker")
    assert as_json(tracker.ontology) == wanted["ontology"] and tracker.gold_names
    assert [[turn.state for turn in each.turns] for each in tracker.predict(scored)] == wanted["states"]
    with pytest.raises(dsi.DSIError, match="training dialogues"):
        tracker.evaluate(dsi.read(RUNS / "learned.jsonl.gz"))


def test_an_act_predictor_predicts_what_it_did_with_its_fit(opened, scored):
    predictor, wanted = opened("acts", downstream.load_act_predictor), expected("acts")
    assert holds(asdict(predictor.settings), stored("acts", "model")["data"]["settings"])
    assert list(predictor.slots) == wanted["slots"]
    assert reviews(predictor.states) == expected("reviewed")["reviews"]
    assert replies(predictor.predict(scored)) == wanted["replies"]


def test_a_response_generator_writes_what_it_did(opened, scored):
    generator = opened("responses", downstream.load_response_generator)
    assert holds(asdict(generator.settings), stored("responses", "model")["data"]["settings"])
    assert replies(generator.respond(scored)) == expected("responses")["replies"]


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("tracker", downstream.load_tracker),
        ("acts", downstream.load_act_predictor),
        ("responses", downstream.load_response_generator),
    ],
)
def test_a_system_knows_its_dialogues_without_their_hashes(name, load, scored, tmp_path):
    load(RUNS / name).save(tmp_path)
    written = "".join(file.read_text() for file in tmp_path.glob("*.json"))
    hashes = stored(name, "model")["data"]["learned"]
    assert not [both for both in hashes if both[:12] in written or both[12:] in written]
    learned, known = dsi.read(RUNS / "learned.jsonl.gz"), load(tmp_path).learned
    assert sorted(find_seen(known, learned)) == sorted(dialogue.id for dialogue in learned)
    assert not find_seen(known, scored)


def test_a_fit_with_no_record_of_its_dialogues_says_so(scored, caplog):
    assert dsi.compare([dsi.load(RUNS / "hmm")], scored).dialogues == len(scored)
    assert "don't record their dialogues" in caplog.text


def test_a_review_in_place_needs_no_torch_and_leaves_a_whole_run(tmp_path, scored):
    run = shutil.copytree(RUNS / "reviewed", tmp_path / "run")
    for arguments in (["slots", run], ["review", run, "--undo"], ["review", run, "--reset"]):
        command = [sys.executable, "-X", "importtime", "-m", "dsi_pyro.cli", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True, encoding="utf-8").stderr
        assert " numpy\n" in imports and " torch\n" not in imports
    fit, (fitted, named, _) = dsi.load(run), expected("reviewed")["reviews"]
    assert reviews(fit) == [fitted, named, fitted]
    assert fit.predict(scored) == dsi.load(RUNS / "hmm").predict(scored)
    assert len(list(tmp_path.rglob("*"))) == 1 + len(list((RUNS / "reviewed").iterdir()))
