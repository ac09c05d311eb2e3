import os
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[2] / "scripts" / "setup.sh"

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the scripts need bash")


def set_up(venv, status):
    """Set up an environment that has no torch, and whose pip is talkative and ends with this status."""
    (venv / "bin").mkdir()
    for name in "python", "pip":
        program = venv / "bin" / name
        program.write_text(
            f'#!/bin/sh\necho Collecting\necho WARNING >&2\n[ "$3" = show ] && exit 1\nexit {status}\n'
        )
        program.chmod(0o700)
    return subprocess.run(
        ["bash", SETUP], env=os.environ | {"VENV": str(venv)}, capture_output=True, text=True
    )


def test_it_names_its_steps_and_hides_the_output_of_pip(tmp_path):
    done = set_up(tmp_path, 0)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["Installing", "Installing"]


def test_it_stops_at_a_failure_and_shows_the_output_of_pip(tmp_path):
    done = set_up(tmp_path, 3)
    assert done.returncode == 3
    assert "Collecting\nWARNING" in done.stderr and "pip install torch" in done.stderr
    assert "dsi-pyro" not in done.stdout
