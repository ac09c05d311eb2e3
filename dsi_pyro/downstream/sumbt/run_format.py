"""The tracker's kind of run, and its migrations."""

from dsi_pyro.downstream.common.migrations import renamed, with_signatures
from dsi_pyro.runs.kinds import Kind, register
from dsi_pyro.runs.run import Run


def _to_version_2(run: Run) -> Run:
    """Version 1 named weights by their attributes, and had the whitening and any tuned encoder among them."""
    arrays = run.tensors["model"]
    names = {
        "network.reader.token": "token_input",
        "network.reader.speaker": "speaker",
        "network.reader.layers.0": "convolution_0",
        "network.reader.layers.1": "convolution_1",
        "network.query": "query",
        "network.key_value": "key_value",
        "network.gain_shift": "slot_gain_shift",
        "network.memory.lstm": "lstm",
        "network.memory.write": "register_gates",
        "network.memory.choose": "mixture_weights",
        "network.memory.make": "generated_value",
        "network.memory.unset": "unset_value",
        "network.correction": "output_correction",
        "network.norm": "output_norm",
    }
    tuned = {name.removeprefix("tuned."): x for name, x in arrays.items() if name.startswith("tuned.")}
    gold_names = bool(run.documents["model"]["data"]["learned"])  # only gold dialogues were recorded
    return with_signatures(run, gold_names=gold_names, copying=[], public=None).with_tensors(
        model=renamed(arrays, names),
        whitening={"mean": arrays["mean"], "axes": arrays["axes"]},
        **({"tuned_encoder": tuned} if tuned else {}),
    )


TRACKER = register(Kind("tracker", "dsi_pyro.downstream.sumbt.model:from_run", {1: _to_version_2}))
