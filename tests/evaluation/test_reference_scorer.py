"""Our figures equal those of an independent scorer, the script that DSI_PYRO_YARDSTICK names."""

import json
import os
import random
import subprocess
import sys
from dataclasses import replace

import pytest

from dsi_pyro.corpus import Corpus, read, write
from dsi_pyro.evaluation import score
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction

SCORER = os.environ.get("DSI_PYRO_YARDSTICK")
pytestmark = pytest.mark.skipif(not SCORER, reason="set DSI_PYRO_YARDSTICK to compare with that scorer")


def misspell(value, rng):
    cut = rng.randrange(len(value) + 1)
    typos = [value[:cut] + value[cut + 1 :], value + "s", f"The {value.upper()}", value.replace("2", "two")]
    return rng.choice([value] * 6 + typos + [value.replace(" ", ""), value.lstrip("0"), "no", "please", None])


def perturb(corpus, rng, induce):
    """Predict the gold with misses, repeats, typos, clearings and junk, and unlabel some turns."""
    gold, predicted = [], []
    for dialogue in corpus:
        held, guesses = {}, []
        for turn in dialogue.user_turns:
            pairs = [
                (induce(slot), misspell(rng.choice(spellings), rng))
                for slot, spellings in (turn.state or {}).items()
                for _ in range(2)
                if rng.random() < (0.1 if held.get(slot) == spellings else 0.6)
            ]
            pairs += [(f"junk{rng.randrange(5)}", rng.choice(turn.text.split()))] * rng.randrange(2)
            rng.shuffle(pairs)
            guesses.append(TurnPrediction(dict(pairs), {}))
            held = turn.state or {}
        turns = (replace(turn, state=None) if rng.random() < 0.05 else turn for turn in dialogue.turns)
        gold.append(replace(dialogue, turns=tuple(turns)))
        predicted.append(DialoguePrediction(dialogue.id, guesses))
    return Corpus(gold), predicted


def reference(folder, *flags, **parts):
    command = [sys.executable, SCORER, *flags]
    for option, (gold, predicted) in parts.items():
        paths = folder / f"{option}-gold.jsonl", folder / f"{option}-predicted.jsonl"
        write(gold, paths[0])
        paths[1].write_text("\n".join(json.dumps(dialogue.to_json()) for dialogue in predicted))
        command += ["--" + option.replace("_", "-"), *paths]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


@pytest.mark.parametrize("name", ["multiwoz/dev", "sgd/dev-a", "woz/en-dev", "woz/it-dev"])
def test_figures_equal_the_reference(corpora, tmp_path_factory, name):
    rng = random.Random(name)
    dialogues = rng.sample(read(corpora / f"{name}.jsonl.gz"), 200)

    def induce(slot):  # splits each slot, and merges those that share an ending, so that ties are common
        return rng.choice([f"{slot}/0", f"{slot}/1", slot[-3:]])

    name_on, scored = perturb(dialogues[:120], rng, induce), perturb(dialogues[120:], rng, induce)
    summary = score(*scored, name_on).summary()
    assert 20 < summary["strict"]["turn_f1"] < 90
    expected = reference(tmp_path_factory.mktemp("induced"), score=scored, name_on=name_on)
    assert json.dumps(summary) == json.dumps(expected)

    single = score(*scored, name_on, one_to_one=True).summary()
    assert single["named_slots"] == single["gold_slots_found"] < summary["named_slots"]
    expected = reference(tmp_path_factory.mktemp("single"), "--one-to-one", score=scored, name_on=name_on)
    assert json.dumps(single) == json.dumps(expected)

    named = perturb(dialogues[:40], rng, lambda slot: slot)
    assert score(*named).summary() == reference(tmp_path_factory.mktemp("named"), score=named)
