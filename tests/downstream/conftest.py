import pytest

from dsi_pyro.training import trainer


@pytest.fixture
def stop_at_third_step(monkeypatch):
    """Checkpoint every step, and interrupt the third call of a loss. Returns a list that counts its calls."""

    def patch(owner, name):
        loss, calls = getattr(owner, name), []

        def stopping(*arguments):
            calls.append(None)
            if len(calls) == 3:
                raise KeyboardInterrupt
            return loss(*arguments)

        monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
        monkeypatch.setattr(owner, name, stopping)
        return calls

    return patch
