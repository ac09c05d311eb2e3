"""Run the encoder and SVI on a simulated accelerator, and compare them with the CPU.

It computes on the CPU, but like a GPU it refuses to mix its tensors with others, or to give them to NumPy.
A backend can't be unregistered, so this is a program of its own.
"""

import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
_setup_privateuseone_for_python_backend("simulated")
DEVICE, CPU = torch.device("simulated", 0), torch.device("cpu")
vars(torch.simulated).update(
    manual_seed=lambda seed: seen.seeds.append(seed),
    device=lambda device: nullcontext(),
    get_rng_state=lambda device: None,
    set_rng_state=lambda state, device: None,
)
seen = SimpleNamespace(operations=0, seeds=[])


class Remote(torch.Tensor):
    @staticmethod
    def __new__(cls, local):
        layout = {"strides": local.stride(), "storage_offset": local.storage_offset(), "dtype": local.dtype}
        remote = torch.Tensor._make_wrapper_subclass(cls, local.shape, device=DEVICE, **layout)
        remote.local = local
        return remote

    __torch_function__ = torch._C._disabled_torch_function_impl

    def tolist(self):
        return self.local.tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return compute(function, *args, **kwargs or {})


def compute(function, *args, **kwargs):
    seen.operations += 1
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    may_mix = function is aten.copy_.default or (
        function is aten.index.Tensor and isinstance(args[0], Remote)
    )
    if (
        not may_mix
        and function is not aten._to_copy.default
        and any(x.dim() and not isinstance(x, Remote) for x in tensors)
    ):
        raise RuntimeError(f"{function} got tensors on two devices")
    leaving = kwargs.get("device") == CPU
    if kwargs.get("device") is not None:
        kwargs["device"] = CPU
    args, kwargs = tree_map(lambda x: x.local if isinstance(x, Remote) else x, (args, kwargs))
    given = {id(x.local if isinstance(x, Remote) else x): x for x in tensors}
    result = function(*args, **kwargs)
    if leaving:
        return result
    return tree_map(
        lambda x: given.get(id(x)) if id(x) in given else Remote(x) if isinstance(x, torch.Tensor) else x,
        result,
    )


library = torch.library.Library("aten", "IMPL")
for factory in (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.default,
    aten.arange.start_step,
):
    library.impl(factory, partial(compute, factory), "PrivateUse1")
library.impl(
    aten._copy_from.default,
    lambda source, target, *_: compute(aten.copy_.default, target, source),
    "PrivateUse1",
)


def move(module, function, recurse=True):
    """Do what `Module.to` does for a GPU, where a parameter stays the same object."""
    for child in module.children():
        move(child, function)
    for parameter in module.parameters(recurse=False):
        vars(parameter).pop("unconstrained", None)
        moved = torch.nn.Parameter(function(parameter.detach()), parameter.requires_grad)
        torch.utils.swap_tensors(parameter, moved)
    for name, buffer in module.named_buffers(recurse=False):
        setattr(module, name, function(buffer))
    return module


torch.nn.Module._apply = move


def check_that_the_seed_reaches_the_device():
    from dsi_pyro.core.randomness import seeded
    from dsi_pyro.training import Schedule, train

    def seeds(seed):
        seen.seeds = []
        with seeded(seed):
            network = torch.nn.Linear(2, 2).to(DEVICE)
            optimizers = [torch.optim.SGD(network.parameters())]
            train(network, lambda _: network.weight.sum(), lambda: [0], optimizers, Schedule(3), inputs=[])
        return seen.seeds

    first = seeds(0)
    assert seeds(0) == first and len({*first, *seeds(1)}) == 6


def main(folder):
    import dsi_pyro as dsi
    from dsi_pyro.features.settings import ENGLISH_ENCODER
    from dsi_pyro.inference import placement, start_model, svi, train
    from dsi_pyro.models.amortized import start as initialization
    from dsi_pyro.text import encoder

    text = (["To Leeds", "A ferry to York"], [[(3, 8)], [(2, 7), (0, 0)]])
    here, there = (encoder.Encoder(ENGLISH_ENCODER, 2, place).encode(*text) for place in (CPU, DEVICE))
    np.testing.assert_allclose(there, here, atol=1e-5)
    assert seen.operations

    initialization.PRETRAINING_STEPS = 2
    placement.draw_seed = lambda: 0  # so that both devices make the same draws
    svi.choose_device = lambda device: device
    features, priors = dsi.featurize(dsi.sample(24)), dsi.priors
    small = {"slots": 20, "latent": 4, "dropout": 0.0}
    for spec in (
        dsi.DSIHMM(),
        dsi.DSIBase(prior=priors.StudentT(), **small),
        dsi.DSIBase.paper(**small),
        dsi.DSIGM(prior=priors.StickBreaking(3), **small),
    ):
        curves = []
        for place in (CPU, DEVICE):
            seen.operations, model = 0, start_model(spec, features.sizes, features.training)
            settings, checkpoint = dsi.Training(steps=4, check_every=2), folder / "checkpoint"
            history = train(model, features.training, settings=settings, device=place, checkpoint=checkpoint)
            curves.append(history.training["elbo"])
            assert bool(seen.operations) == (place == DEVICE)
            assert all(type(x) is torch.Tensor and x.device == CPU for x in model.state_dict().values())
        np.testing.assert_allclose(*curves, rtol=1e-3)
        assert curves[1][-1] != curves[1][0]
    dsi.Fit.from_model(model, features).save(folder / "run")


if __name__ == "__main__":
    check_that_the_seed_reaches_the_device()
    main(Path(sys.argv[1]))
