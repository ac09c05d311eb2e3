from functools import partial
from itertools import count

import pytest
import torch
from torch import nn

from dsi_pyro import DSIError
from dsi_pyro.core.randomness import seeded
from dsi_pyro.training import Muon, Schedule, epoch_of, train, trainer
from dsi_pyro.training.muon import orthogonalized

STEPS, EPOCH = 12, 5


def regression(checkpoints=None, stop_at=None, seed=0, slope=2.0, rate=0.05, steps=STEPS):
    """Fit a line with dropout, a buffer and two optimisers. Return the network and the batches seen."""
    x = torch.linspace(-1, 1, 4 * EPOCH)[:, None]
    y, seen = slope * x, []

    def loss(rows):
        if len(seen) == stop_at:
            raise KeyboardInterrupt
        seen.append(rows.tolist())
        return (network(x[rows]) - y[rows]).square().mean()

    with seeded(seed):
        network = nn.Sequential(nn.Linear(1, 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, 1))
        matrix, *others = network.parameters()
        optimizers = [Muon([matrix], rate, 0.01), torch.optim.AdamW(others, rate, fused=True)]
        epoch = partial(epoch_of, torch.arange(len(x)), 4)
        options = {"inputs": [x, y], "max_norm": 1.0, "checkpoints": checkpoints}
        train(network, loss, epoch, optimizers, Schedule(steps), **options)
    return network, seen


def weights(network):
    return torch.cat([x.flatten() for x in network.state_dict().values()])


def stop(checkpoints, step):
    with pytest.raises(KeyboardInterrupt):
        regression(checkpoints, stop_at=step)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder that gets a checkpoint after every step."""
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    return tmp_path / "checkpoints"


def test_it_learns_and_sees_each_example_once_an_epoch():
    network, seen = regression(steps=200)
    assert not network.training
    assert network(torch.tensor([[0.5]])).item() == pytest.approx(1, abs=0.2)
    first, second = ([row for batch in seen[i : i + EPOCH] for row in batch] for i in (0, EPOCH))
    assert sorted(first) == sorted(second) == list(range(4 * EPOCH)) and first != second


@pytest.mark.parametrize("stops", [[1], [EPOCH], [EPOCH + 2], [3, 1, 1, 4]])
def test_a_stopped_training_ends_as_an_unbroken_one(folder, stops):
    unbroken, batches = regression()
    for step in stops:
        stop(folder, step)
    resumed, seen = regression(folder)
    assert seen == batches[sum(stops) :]
    assert torch.equal(weights(resumed), weights(unbroken))


def test_a_stop_loses_only_the_steps_since_the_last_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "monotonic", partial(next, count(step=trainer.CHECKPOINT_SECONDS / 4)))
    stop(tmp_path, 7)
    (resumed, seen), (unbroken, batches) = regression(tmp_path), regression()
    assert seen == batches[4:] and torch.equal(weights(resumed), weights(unbroken))


def test_a_finished_training_is_not_done_again(tmp_path):
    (first, _), (again, seen) = regression(tmp_path), regression(tmp_path)
    assert not seen and torch.equal(weights(first), weights(again))


@pytest.mark.parametrize("change", [{"seed": 1}, {"slope": 3.0}, {"rate": 0.01}, {"steps": STEPS + 1}])
def test_another_training_starts_afresh_and_leaves_the_checkpoint(folder, change):
    stop(folder, 3)
    assert regression(folder, **change)[1] == regression(**change)[1]
    assert len(regression(folder)[1]) == STEPS - 3


def test_a_damaged_checkpoint_is_not_used(folder, caplog):
    stop(folder, 3)
    (file,) = folder.iterdir()
    content = bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)
    assert torch.equal(weights(regression(folder)[0]), weights(regression()[0]))
    assert "is damaged" in caplog.text


def test_a_loss_that_is_not_finite_is_an_error():
    with pytest.raises(DSIError, match="diverged"):
        regression(slope=float("nan"))


def test_the_rates_rise_hold_and_fall():
    factors = list(map(Schedule(10, warmup=0.2, decay=0.4).factor, range(10)))
    assert factors == pytest.approx([0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25])


def test_examples_of_like_length_share_a_batch():
    lengths = torch.arange(40) % 4
    with seeded(0):
        batches = epoch_of(torch.arange(40), 10, lengths)
    assert sorted(lengths[batch].unique().tolist() for batch in batches) == [[0], [1], [2], [3]]


def test_muon_evens_out_singular_values():
    with seeded(0):
        left, right = torch.linalg.qr(torch.randn(40, 3)).Q, torch.linalg.qr(torch.randn(8, 3)).Q
    evened = left.T @ orthogonalized(left * torch.tensor([20.0, 3.0, 1.0]) @ right.T) @ right
    assert torch.allclose(evened, torch.eye(3), atol=0.35)


@pytest.mark.parametrize(
    ("asked", "instructions", "products"),
    [(True, True, torch.bfloat16), (True, False, torch.float32), (False, True, torch.float32)],
)
def test_mixed_precision_needs_the_cpu_s_instructions(monkeypatch, asked, instructions, products):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": instructions}, raising=False)
    x, kinds = torch.linspace(-1, 1, 16)[:, None], set()

    def loss(_):
        kinds.add((predicted := line(x)).dtype)
        return (predicted - 2 * x).square().mean()

    with seeded(0):
        line = nn.Linear(1, 1)
        optimizers = [torch.optim.AdamW(line.parameters(), 0.2)]
        train(line, loss, lambda: [None], optimizers, Schedule(100), inputs=[x], mixed_precision=asked)
    assert kinds == {products} and line(x).dtype == torch.float32
    assert line.weight.item() == pytest.approx(2, abs=0.1)
