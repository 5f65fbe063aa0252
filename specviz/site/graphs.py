"""The target model and its chained head as ONNX graphs, traced from the modules that run them in Python.

Two things stay outside the graphs. The browser looks embeddings up itself, so that one table serves all three. And it
owns the KV caches: a graph reads the slots so far, and returns the entries for its own rows.
"""

import copy
import logging
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from onnxscript import ir, opset23
from torch import Tensor

from specviz.backends.base import LAST
from specviz.backends.static.llama import StaticLlama, linear
from specviz.drafters.heads import Heads
from specviz.heads.chained import HEAD_SIZE

aten = torch.ops.aten
op: Any = opset23  # while tracing, its ops also take lists and tensors that its types leave out
# Any sizes will do for tracing, if they are above 1 and differ from each other.
_EXAMPLE_SIZES = {"rows": 3, "slots": 5, "seen": 8, "wanted": 2}
_LM_HEAD_ROWS = 4096  # the runtime copies a matrix as it loads it, and WebAssembly never gives that memory back
Shape = tuple[int | str, ...]
"""A name stands for a size that varies from call to call."""


class _Appending:
    """Stands in for one layer's KV cache. It appends what the layer writes, where the real one writes in place."""

    def __init__(self, *past: Tensor) -> None:
        """`past` is the keys and the values so far, each [heads, slots, head size]."""
        self._past = past

    def index_copy_(self, dimension: int, slots: Tensor, entries: Tensor) -> None:
        self.entries = entries  # [key heads then value heads, rows, head size]

    def chunk(self, count: int) -> list[Tensor]:
        return [torch.cat(pair, 1) for pair in zip(self._past, self.entries.chunk(count), strict=True)]


def target_model(model: StaticLlama, heads: Heads, context: int) -> ir.Model:
    """One pass. Prefill, verification and plain decoding all run this graph."""

    def forward(embeddings: Tensor, places: Tensor, mask: Tensor, wanted: Tensor, *past: Tensor) -> Any:
        traced: Any = copy.copy(model)
        traced.embedding, traced._rotary = embeddings, rotary
        layers = [_Appending(*past[index : index + 2]) for index in range(0, len(past), 2)]
        _, hidden_states = traced.forward(layers, places.long(), mask, (*heads.layer_ids, LAST), False)
        last = hidden_states[:, -1].index_select(0, wanted)
        logits = torch.cat([linear(last, part) for part in lm_head], 1)
        return logits, hidden_states[:, :-1], torch.cat([layer.entries for layer in layers])

    rotary = model._rotary[:context].clone()
    lm_head = [part.clone() for part in model.lm_head.detach().split(_LM_HEAD_ROWS)]
    inputs: dict[str, tuple[torch.dtype, Shape]] = {
        "embeddings": (torch.float32, ("rows", model.embedding.shape[1])),
        "places": (torch.int32, ("rows", 3)),
        "mask": (torch.bool, ("rows", "seen")),
        "wanted": (torch.int32, ("wanted",)),
    }
    for index in range(2 * model.num_layers):  # as one input, the cache would be copied again to take it apart
        inputs[f"past_{index}"] = torch.float32, (model.num_key_heads, "slots", model.head_size)
    return _export(forward, inputs, ["logits", "hidden_states", "entries"])


def head_observe(model: StaticLlama, heads: Heads) -> ir.Model:
    """The head reads pairs of a hidden state and the token after it."""

    def observe(hidden_states: Tensor, embeddings: Tensor, positions: Tensor) -> Any:
        network: Any = copy.copy(heads.network)
        network._embedding, kv_cache = embeddings, _Appending()
        x = network.compute_kv(kv_cache, hidden_states, torch.arange(embeddings.shape[0]), positions)
        return x[-1:], kv_cache.entries

    width = model.embedding.shape[1]
    inputs: dict[str, tuple[torch.dtype, Shape]] = {
        "hidden_states": (torch.float32, ("rows", len(heads.layer_ids), width)),
        "embeddings": (torch.float32, ("rows", width)),
        "positions": (torch.int32, ("rows",)),
    }
    return _export(observe, inputs, ["first_input", "entries"])


def head_step(model: StaticLlama, heads: Heads) -> ir.Model:
    """One draft. A round's first has its token in `x` already, and passes an embedding of zeros."""

    def step(x: Tensor, embedding: Tensor, position: Tensor, past: Tensor, matches: Tensor, columns: Tensor) -> Any:
        network: Any = copy.copy(heads.network)
        network._embedding = embedding
        x, rotation = network.next_input(x, torch.arange(1)), network.rotations(position)[0]
        carried, probs, copied = network.step(past, x, rotation, matches.long(), columns.long())
        best = probs.topk(heads.num_candidates)
        return carried, best.values, best.indices.int(), copied

    inputs: dict[str, tuple[torch.dtype, Shape]] = {
        "x": (torch.float32, (1, heads.network.size)),
        "embeddings": (torch.float32, (1, model.embedding.shape[1])),
        "position": (torch.int32, (1,)),
        "past_0": (torch.float32, (len(heads.network.new_kv_cache(1)), "slots", HEAD_SIZE)),
        "matches": (torch.int32, (1, "slots")),
        "columns": (torch.int32, ("slots",)),
    }
    return _export(step, inputs, ["carried", "probs", "best_columns", "copied"])


def _export(
    function: Callable[..., Any], inputs: Mapping[str, tuple[torch.dtype, Shape]], outputs: list[str]
) -> ir.Model:
    class Traced(torch.nn.Module):
        def forward(self, *tensors: Tensor) -> Any:
            return function(*tensors)

    examples, varying = [], []
    for dtype, shape in inputs.values():
        examples.append(torch.zeros([_EXAMPLE_SIZES.get(str(size)) or int(size) for size in shape], dtype=dtype))
        varying.append({axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(shape) if isinstance(size, str)})
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            Traced().eval(),
            tuple(examples),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=(tuple(varying),),
            custom_translation_table={aten.slice_scatter.default: _replace_start, aten.rms_norm.default: _rms_norm},
            opset_version=op.version,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return program.model


def _replace_start(whole: Any, part: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    """The model rotates queries and keys in place. As a join that is two ops, where the stock scatter is a dozen."""
    assert not start
    return op.Concat(part, op.Slice(whole, [end], [2**31], [dim]), axis=dim)


def _rms_norm(x: Any, shape: list[int], gain: Any = None, epsilon: float = 0.0) -> Any:
    """With no gain, the stock translation gives one of x's whole shape, which the runtime refuses on WebGPU."""
    gain = op.Constant(value=ir.tensor([1.0] * shape[-1], ir.DataType.FLOAT)) if gain is None else gain
    return op.RMSNormalization(x, gain, axis=-1, epsilon=epsilon)
