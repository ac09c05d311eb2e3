"""Running an encoder's layers over inputs of several lengths, with no padding."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import gelu, layer_norm, linear, scaled_dot_product_attention


class Pack(NamedTuple):
    """Inputs that are run together.

    Attributes
    ----------
    inputs : list of list of int
        Each one's token ids, in order of length.
    wanted : ndarray, shape (n,)
        The tokens whose vectors are needed, numbered through all the inputs.
    """

    inputs: list[list[int]]
    wanted: NDArray[np.int64]


def runner(network: Any) -> Callable[[Pack], Tensor]:
    """Return the function that gives a pack's wanted vectors, shape (n, H), on the network's device."""
    config = network.config
    plain_bert = config.model_type == "bert" and config.hidden_act == "gelu" and not config.is_decoder
    return PackedBert(network) if plain_bert else partial(run_by_length, network)


def run_by_length(network: Any, pack: Pack) -> Tensor:
    """Run any `transformers` encoder, on the inputs of one length at a time."""
    batches = (torch.tensor(list(ids), device=network.device) for _, ids in groupby(pack.inputs, len))
    return torch.cat([network(input_ids=ids).last_hidden_state.flatten(0, 1) for ids in batches])[pack.wanted]


class PackedBert:
    """A forward pass of BERT that gives the vectors of `transformers` in less time, for prediction only.

    All tokens go through each matrix product together. The first layer's queries, keys and values depend on
    a token and its position alone, so each such pair is computed once. The last feed-forward block runs only
    on the wanted tokens. ``docs/systems.md`` has the timings.
    """

    def __init__(self, network: Any) -> None:
        embeddings, config = network.embeddings, network.config
        self._words = embeddings.word_embeddings.weight
        self._positions = embeddings.position_embeddings.weight + embeddings.token_type_embeddings.weight[0]
        self._first_norm = _norm(embeddings.LayerNorm)
        self._layers = [_Layer.of(layer) for layer in network.encoder.layer]
        self._heads = config.num_attention_heads

    def __call__(self, pack: Pack) -> Tensor:
        """Return the last layer's vectors for the wanted tokens, shape (n, H)."""
        on_device = partial(torch.tensor, dtype=torch.long, device=self._words.device)
        pairs: dict[tuple[int, int], int] = {}
        rows = on_device(
            [pairs.setdefault(pair, len(pairs)) for ids in pack.inputs for pair in enumerate(ids)]
        )
        position, word = on_device(list(zip(*pairs, strict=True)))
        runs = [(len(list(inputs)), length) for length, inputs in groupby(pack.inputs, len)]
        x = self._first_norm(self._words.index_select(0, word) + self._positions.index_select(0, position))
        for layer in self._layers:
            projected = layer.query_key_value(x)
            if layer is self._layers[0]:
                x, projected = x.index_select(0, rows), projected.index_select(0, rows)
            attended = self._attend(projected, runs)
            if layer is self._layers[-1]:
                wanted = on_device(pack.wanted)
                x, attended = x.index_select(0, wanted), attended.index_select(0, wanted)
            x = layer.attention_norm(layer.attention_output(attended).add_(x))
            x = layer.output_norm(layer.output(gelu(layer.intermediate(x))).add_(x))
        return x

    def _attend(self, projected: Tensor, runs: list[tuple[int, int]]) -> Tensor:
        """Map queries, keys and values, shape (tokens, 3H), to (tokens, H). A run is (inputs, length)."""
        attended = []
        for part, (inputs, length) in zip(projected.split([n * m for n, m in runs]), runs, strict=True):
            query, key, value = part.view(inputs, length, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
            attended.append(
                scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(len(part), -1)
            )
        return torch.cat(attended)


Map = Callable[[Tensor], Tensor]


class _Layer(NamedTuple):
    """The maps of one Transformer layer, in the order of their use."""

    query_key_value: Map
    attention_output: Map
    attention_norm: Map
    intermediate: Map
    output: Map
    output_norm: Map

    @classmethod
    def of(cls, layer: Any) -> _Layer:
        heads, attended, output = layer.attention.self, layer.attention.output, layer.output
        return cls(
            _dense(heads.query, heads.key, heads.value),
            _dense(attended.dense),
            _norm(attended.LayerNorm),
            _dense(layer.intermediate.dense),
            _dense(output.dense),
            _norm(output.LayerNorm),
        )


def _dense(*modules: Any) -> Map:
    """Return one linear map whose outputs are those of these modules, side by side."""
    weight, bias = (torch.cat([getattr(module, name) for module in modules]) for name in ("weight", "bias"))
    return partial(linear, weight=weight, bias=bias)


def _norm(module: Any) -> Map:
    shape, weight, bias = module.normalized_shape, module.weight, module.bias
    return partial(layer_norm, normalized_shape=shape, weight=weight, bias=bias, eps=module.eps)
