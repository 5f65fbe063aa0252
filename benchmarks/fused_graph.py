"""The quickest graph that we know for one token on ONNX Runtime Web, to hold a site's plain decoding to.

It is built by hand from the runtime's fused ops, and keeps its embedding and its argmax inside.
"""

from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from specviz.backends import family


def save(source: Any, path: Path, context: int = 2048) -> None:
    """`source` is a Llama from transformers. The weights go beside `path`, with `.weights` added to its name."""
    config, nodes, weights = source.config, list[onnx.NodeProto](), list[TensorProto]()
    epsilon, heads = {"epsilon": config.rms_norm_eps}, config.num_attention_heads

    def constant(tensor: torch.Tensor) -> str:
        weights.append(numpy_helper.from_array(tensor.detach().contiguous().numpy(), f"weight_{len(weights)}"))
        return weights[-1].name

    def op(kind: str, *inputs: str, outputs: tuple[str, ...] = ("out",), **attributes: Any) -> Any:
        names = [name and f"{name}_{len(nodes)}" for name in outputs]
        nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0] if len(names) == 1 else [name for name in names if name]

    def product(x: str, *linears: Any) -> str:
        return op("MatMul", x, constant(torch.cat([linear.weight for linear in linears]).T))

    def add_and_norm(x: str, change: str, norm: Any) -> list[str]:
        kind, outputs = "SkipSimplifiedLayerNormalization", ("normed", "", "", "sum")
        return op(kind, x, change, constant(norm.weight), outputs=outputs, domain="com.microsoft", **epsilon)

    layers, rotary = source.model.layers, [constant(table) for table in family.rotary_tables(source, context)]
    x = op("Gather", constant(source.model.embed_tokens.weight), "token")
    normed = op("SimplifiedLayerNormalization", x, constant(layers[0].input_layernorm.weight), **epsilon)
    norms = [*(layer.input_layernorm for layer in layers[1:]), source.model.norm]
    outputs = []
    for index, (layer, next_norm) in enumerate(zip(layers, norms, strict=True)):
        qkv, out, (gate, up), down = family.linears(layer)
        given = product(normed, *qkv), "", "", f"past_{2 * index}", f"past_{2 * index + 1}", "cached", "total", *rotary
        sizes = {"num_heads": heads, "kv_num_heads": config.num_key_value_heads, "do_rotary": 1}
        names = "mixed", "keys", "values"
        mixed, *present = op("GroupQueryAttention", *given, outputs=names, domain="com.microsoft", **sizes)
        outputs += present
        normed, x = add_and_norm(x, product(mixed, *out), layer.post_attention_layernorm)
        gated = op("QuickGelu", product(normed, gate), alpha=1.0, domain="com.microsoft")  # which is then SiLU
        normed, x = add_and_norm(x, product(op("Mul", gated, product(normed, up)), *down), next_norm)
    choice = op("ArgMax", product(normed, source.lm_head), axis=-1)

    value, past = helper.make_tensor_value_info, [1, config.num_key_value_heads, "slots", config.head_dim]
    inputs = [
        value(name, TensorProto.INT32, shape) for name, shape in [("token", [1, 1]), ("cached", [1]), ("total", [])]
    ]
    inputs += [value(f"past_{index}", TensorProto.FLOAT, past) for index in range(2 * len(layers))]
    outputs = [value(choice, TensorProto.INT64, None), *(value(name, TensorProto.FLOAT, None) for name in outputs)]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(
        helper.make_graph(nodes, "fused", inputs, outputs, weights), opset_imports=opsets, ir_version=10
    )
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.weights")
