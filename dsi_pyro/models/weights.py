"""A model's tensors under the names that runs store them by, and copying them between models."""

from collections.abc import Mapping

from torch import Tensor, nn

from dsi_pyro.core.errors import DSIError
from dsi_pyro.models.abilities import NamesWeights, Resizes
from dsi_pyro.models.interface import SlotModel
from dsi_pyro.models.priors import Global
from dsi_pyro.models.priors.automatic import AutoNumbers


def stored_names(model: SlotModel) -> dict[str, str]:
    """Map each key of the model's ``state_dict`` to a name that outlasts changes in the code.

    A global's tensors go by its site, as in ``site.slot_values.loc``, and a network's by the role that
    `NamesWeights` gives it. Any other tensor keeps its attribute path.
    """
    roles = {id(site): f"site.{name}" for name, site in model.all_globals().items()}
    if isinstance(model, NamesWeights):
        roles |= {id(part): role for role, part in model.weight_roles().items()}
    names = {}
    for path, tensor in model.state_dict(keep_vars=True).items():
        owner, _, leaf = path.rpartition(".")
        layer = roles.get(id(model.get_submodule(owner)))
        names[path] = roles.get(id(tensor), f"{layer}.{leaf}" if layer else path)
    return names


def stored_tensors(model: SlotModel) -> dict[str, Tensor]:
    """Return the model's parameters and buffers by their stored names. They are not copies."""
    state = model.state_dict()
    return {name: state[path] for path, name in stored_names(model).items()}


def load_tensors(model: SlotModel, tensors: Mapping[str, Tensor]) -> None:
    """Set a model to what `stored_tensors` returned.

    Raises
    ------
    DSIError
        If a tensor is missing, is left over, or has another shape.
    """
    if isinstance(model, Resizes) and tensors.keys() >= stored_tensors(model).keys():
        model.resize_for(tensors)
    ours = stored_tensors(model)
    for name in sorted(ours.keys() | tensors.keys()):
        stored, wanted = (tuple(held[name].shape) if name in held else "absent" for held in (tensors, ours))
        if stored != wanted:
            raise DSIError(f"{name} is {stored} in the stored weights, and {wanted} in the model")
    model.load_state_dict({path: tensors[name] for path, name in stored_names(model).items()})


def copy_weights(source: nn.Module, target: nn.Module) -> None:
    """Copy the weights that two modules share. The target keeps its priors and its fixed values.

    Raises
    ------
    DSIError
        If they share none, or a shared one differs in shape.
    """
    ours, theirs = target.state_dict(), source.state_dict()
    sites = {path: m for path, m in target.named_modules() if isinstance(m, Global)}
    kept = {f"{path}.{name}" for path in sites for name in ("concentration", "pseudo_counts")}
    kept |= {f"{path}.loc" for path, site in sites.items() if site.pinned}
    kept |= {name for name in ours if ".parents." in name}  # another prior has other hyperparameters
    if ours and not ours.keys() & theirs.keys():
        raise DSIError("cannot start from that fit: its model shares no weights with this one")
    shared = {name: theirs[name] for name in ours if name in theirs and name not in kept}
    for name, weight in shared.items():
        if weight.shape != ours[name].shape:
            shapes = f"{tuple(weight.shape)} there and {tuple(ours[name].shape)} here"
            raise DSIError(f"cannot start from that fit: {name} has shape {shapes}")
    for path, site in sites.items():
        other = dict(source.named_modules()).get(path)
        # The space of an AutoNumbers' loc depends on its prior.
        if f"{path}.loc" in shared and isinstance(other, Global) and AutoNumbers in (type(site), type(other)):
            shared[f"{path}.loc"] = site.unconstrained(other.value.detach())
    target.load_state_dict(shared, strict=False)
