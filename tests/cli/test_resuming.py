"""A ``train-*`` command that is stopped carries on to the run that an unbroken one saves."""

from pathlib import Path

import pytest

import dsi_pyro as dsi
from dsi_pyro.training import Schedule, trainer

COMMANDS = [
    "train-tracker few.jsonl --layers 1 --steps 6",
    "train-tracker few.jsonl --layers 1 --steps 4 --tune-encoder",
    "train-acts few.jsonl --states gold --epochs 2",
    "train-responses few.jsonl --epochs 2",
]


class Steps:
    """Records the steps that are taken, and presses Ctrl-C in the middle of one."""

    def __init__(self):
        self.taken, self.stop_at = set(), None

    def __call__(self, step):
        if step == self.stop_at:
            self.stop_at, self.taken = None, set()
            raise KeyboardInterrupt
        self.taken.add(step)


@pytest.fixture
def steps(cli, monkeypatch):
    dsi.write(dsi.sample(4), "few.jsonl")
    steps, factor = Steps(), Schedule.factor
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Schedule, "factor", lambda self, step: steps(step) or factor(self, step))
    return steps


def contents(run):
    return {file.name: file.read_bytes() for file in Path(run).iterdir()}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_stopped_command_carries_on_to_the_same_run(cli, steps, command):
    cli(f"{command} --out unbroken")
    every, steps.stop_at = set(steps.taken), 3
    assert "carries on" in cli(f"{command} --out resumed", status=130).stderr
    assert not Path("resumed").exists()
    assert "Carrying on from step 3" in cli(f"{command} --out resumed").stderr
    assert steps.taken == every - {0, 1, 2}
    assert contents("resumed") == contents("unbroken")
    assert sorted(path.name for path in Path().iterdir()) == ["few.jsonl", "resumed", "unbroken"]


@pytest.mark.parametrize("command", [COMMANDS[0], *COMMANDS[2:]])
def test_other_dialogues_start_afresh_and_the_stopped_command_can_still_carry_on(cli, steps, command):
    steps.stop_at = 3
    cli(f"{command} --out run", status=130)
    dsi.write(dsi.sample(4)[::-1], "reversed.jsonl")
    assert "Carrying on" not in cli(f"{command.replace('few', 'reversed')} --out run").stderr
    assert "Carrying on" in cli(f"{command} --out run --overwrite").stderr


def test_a_stopped_comparison_carries_on_and_deletes_only_its_checkpoints(cli, steps):
    dsi.write(dsi.sample(3, seed=1), "scored.jsonl")
    command = "compare-states few.jsonl --score scored.jsonl --seeds 1 --epochs 2"
    unbroken, steps.stop_at = cli(command).stdout, 3
    cli(f"{command} --checkpoints kept", status=130)
    Path("kept/notes.finished").touch()
    resumed = cli(f"{command} --checkpoints kept")
    assert "Carrying on from step 3" in resumed.stderr and resumed.stdout == unbroken
    assert list(contents("kept")) == ["notes.finished"]


def test_a_stopped_label_curve_carries_on_within_a_point(cli, steps, state_fit):
    state_fit.save("run")
    dsi.write(dsi.sample(2, seed=1), "scored.jsonl")
    command, steps.stop_at = "label-curve run few.jsonl --score scored.jsonl --steps 2 --out curve", 1
    cli(command, status=130)
    assert "Carrying on from step 1" in cli(command).stderr
    assert sorted(contents("curve")) == ["label-curve.csv", "label-curve.png"]


@pytest.mark.parametrize("command", ["train-rewriter", "train-tone --label team"])
def test_a_training_on_labels_in_metadata_carries_on_too(cli, steps, command):
    turns = dsi.Turn("user", "Is it far?", metadata={"rewrite": "Is Leeds far?"}), dsi.Turn("system", "No.")
    dsi.write((dsi.Dialogue(str(i), turns, {"team": i % 2}) for i in range(6)), "few.jsonl")
    line = f"{command} few.jsonl --epochs 3 --out"
    cli(f"{line} unbroken")
    steps.stop_at = 2
    cli(f"{line} run", status=130)
    cli(f"{line} run")
    assert min(steps.taken) == 2 and contents("run") == contents("unbroken")
