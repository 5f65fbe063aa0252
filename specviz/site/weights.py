"""What a visitor downloads: weights in bfloat16 wherever that loses nothing, in shards named by their hash."""

import base64
import hashlib
from typing import Any

import torch
from onnxscript import ir
from torch import Tensor

SHARD_BYTES = 4 * 2**20
_SMALL = 1024  # numbers; a smaller tensor stays in its graph
_MATRIX = 2**16  # numbers; of a head's tensors, only the larger ones are rounded


def stored(tensor: Tensor) -> tuple[str, bytes]:
    """A float32 tensor's suffix and bytes. A `.bf16` file holds the upper half of each, and the browser widens it."""
    suffix, kept = (".bf16", tensor.bfloat16()) if torch.equal(tensor.bfloat16().float(), tensor) else (".f32", tensor)
    return suffix, kept.contiguous().view(torch.uint8).numpy().tobytes()


def files_of(embedding: Tensor, target: ir.Model, **heads: ir.Model) -> dict[str, bytes]:
    """The graphs, with their weights as ONNX's *external data*. Drafts need not be exact, so heads' are rounded."""
    suffix, table = stored(embedding)
    files = {f"embedding{suffix}": bytearray(table)}
    for name, model in {"target": target, **heads}.items():
        for value in model.graph.initializers.values():
            constant = value.const_value
            if constant is None or constant.dtype != ir.DataType.FLOAT or constant.size < _SMALL:
                continue
            tensor = torch.tensor(constant.numpy())
            suffix, data = stored(tensor.bfloat16().float() if name in heads and constant.size >= _MATRIX else tensor)
            starts = range(0, len(table), len(table) // len(embedding))  # a tied lm_head is sent once
            file, start = f"embedding{suffix}", next((at for at in starts if table.startswith(data, at)), None)
            if file not in files or start is None:
                file = f"weights{suffix}"
                start = len(files.setdefault(file, bytearray()))
                files[file] += data
            offset, shape = start * tensor.nbytes // len(data), ir.Shape(tensor.shape)  # as if the file were widened
            value.const_value = ir.ExternalTensor(
                file, offset, tensor.nbytes, constant.dtype, shape=shape, name=str(value.name)
            )
        for part in (model.graph, *model.graph, *model.graph.inputs, *model.graph.outputs):
            part.metadata_props.clear()  # stack traces, which hold the paths of this machine
        files[f"{name}.onnx"] = bytearray(ir.to_proto(model).SerializeToString())
    return {name: bytes(data) for name, data in files.items()}


def shard(files: dict[str, bytes]) -> tuple[dict[str, list[dict[str, Any]]], dict[str, bytes]]:
    """Return each file's list of shards, which the page checks them against, and the shards' bytes by path."""
    lists: dict[str, list[dict[str, Any]]] = {name: [] for name in files}
    shards = {}
    for name, whole in files.items():
        for start in range(0, len(whole), SHARD_BYTES):
            data = whole[start : start + SHARD_BYTES]
            digest = hashlib.sha256(data).digest()
            path = f"shards/{digest.hex()[:20]}.bin"
            shards[path] = data
            lists[name].append({"path": path, "bytes": len(data), "sha256": base64.b64encode(digest).decode()})
    return lists, shards
