"""Any causal language model on any device, through transformers' own forward."""

import copy
import inspect
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, LinearAttentionLayer

from specviz.backends import checks, positions
from specviz.backends.base import LAST, Batch, KVCache, LayerIds, Model, Pass
from specviz.backends.torch_logits import TorchLogits
from specviz.backends.torch_ops import TorchOps
from specviz.backends.transformers.kv_cache import LongRopeKVCache, MambaKVCache, TransformersKVCache


def cut_layers(source: Any, count: int) -> Any:
    """A transformers model that shares the weights of `source`, but runs only its first layers.

    Its configuration is still the whole model's, since masks and per-layer inputs are shaped by that.
    """
    shared = {id(tensor): tensor for tensor in (*source.parameters(), *source.buffers())}
    shallow = copy.deepcopy(source, shared)
    del _layer_stack(shallow)[count:]
    return shallow


def _layer_stack(source: Any) -> Any:
    num_layers = source.config.get_text_config(decoder=True).num_hidden_layers
    for module in (*source.get_decoder().modules(), *source.modules()):  # a wrapper's encoder may be as deep
        if isinstance(module, torch.nn.ModuleList) and len(module) == num_layers:
            return module
    raise LookupError("they are not one stack")


def _bytes_read(layers: Any, config: Any) -> float:
    """The bytes of weights that one token reads in these layers. Of a mixture's experts it reads only its own."""
    chosen = getattr(config, "num_experts_per_tok", None)
    total = 0.0
    for name, weight in layers.named_parameters():
        is_experts = isinstance(chosen, int) and "experts" in name.split(".")  # stacked, as [experts, ...]
        total += weight.nbytes * (chosen / len(weight) if chosen and is_experts else 1)
    return total


class TransformersModel(Model):
    backend = "transformers"
    ops: TorchOps

    def __init__(self, source: Any) -> None:
        self.source = source
        config = source.config.get_text_config(decoder=True)
        super().__init__(config, source.dtype.itemsize)
        self.device, self.dtype, self.ops = source.device, source.dtype, TorchOps(source.device)
        self.embedding = source.get_input_embeddings().weight.detach()
        self.lm_head = source.get_output_embeddings().weight.detach()
        self._accepts = set(inspect.signature(source.forward).parameters)
        layers = self.empty_cache().layers
        self._cache_name = next((name for name in ("cache", "state") if name in self._accepts), "past_key_values")
        self.num_cache_layers: int | None = None
        """How many of a cache's layers are used, if not all."""
        self.attends = any(type(layer) is not LinearAttentionLayer for layer in layers)
        scans = any(hasattr(each, "A_log") and each.A_log.ndim > 1 and hasattr(each, "D") for each in source.modules())
        self._cache_type = MambaKVCache if scans else TransformersKVCache
        self._switch = positions.longrope_switch(config)
        # A tree needs our own mask, which would override a sliding window, and keys that can be moved.
        plain_layers = all(type(layer) is DynamicLayer for layer in layers)
        local = "local" in getattr(config, "attention_layers", ())
        self.supports_trees = plain_layers and not local and "position_ids" in self._accepts
        # Only a layer that attends keeps keys and values for each token.
        num_attending = sum(type(layer) is not LinearAttentionLayer for layer in layers)
        self._attending_share = num_attending / len(layers) if layers else 0.0
        self._state_bytes = self._measure_states() if any(hasattr(each, "conv_states") for each in layers) else 0

    @property
    def kv_bytes_per_token(self) -> int:
        return round(self.bytes_per_token * self._attending_share)

    def _measure_states(self) -> int:
        """The bytes that the recurrent layers keep, however long the text."""
        kv_cache = self.empty_cache()
        self.run([[0]], kv_cache, (), 0)
        kept = [getattr(layer, name, {}) for layer in kv_cache.layers for name in ("conv_states", "recurrent_states")]
        return sum(state.nbytes for states in kept for state in states.values() if state is not None)

    @cached_property
    def layer_bytes(self) -> int:
        config = self.source.config.get_text_config(decoder=True)
        try:
            return round(_bytes_read(_layer_stack(self.source), config) / config.num_hidden_layers)
        except LookupError:  # then the layers are taken to be all but the embedding and the lm_head
            ends = {weight.data_ptr(): weight.nbytes for weight in (self.embedding, self.lm_head)}
            return round((_bytes_read(self.source, config) - sum(ends.values())) / config.num_hidden_layers)

    def cache_bytes(self, capacity: int) -> int:
        return super().cache_bytes(capacity) + self._state_bytes

    def empty_cache(self) -> Any:
        with torch.device(self.device):
            return DynamicCache(config=self.source.config)

    def new_kv_cache(self, capacity: int) -> KVCache:
        return LongRopeKVCache(self, self._switch) if self._switch else self._cache_type(self)

    def new_batch(self, prompts: Sequence[Sequence[int]], max_new_tokens: int, layer_ids: LayerIds) -> Batch:
        return (_Batch if self._pads else _OneByOne)(self, prompts, layer_ids)

    @cached_property
    def _pads(self) -> bool:
        """Some models count padding among a text's positions, or let it into their state."""
        try:
            return checks.batch_works(lambda prompts: _Batch(self, prompts, (LAST,)), self.source)
        except Exception:  # each architecture fails in its own way
            return False

    @cached_property
    def _last_layer(self) -> Any:
        return _layer_stack(self.source)[-1]

    def first_layers(self, count: int) -> Model:
        shallow = type(self)(cut_layers(self.source, count))
        shallow.num_layers = shallow.num_cache_layers = min(count, self.num_layers)
        shallow.supports_trees = self.supports_trees
        if not checks.chain_works(shallow, checks.expected_logits(shallow.source)):
            raise ArithmeticError("they do not roll back exactly")
        return shallow

    def now(self) -> float:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)
        return super().now()

    @torch.no_grad()
    def run(self, tokens: Any, kv_cache: Any, layer_ids: LayerIds, num_logits: int, **inputs: Any) -> Pass:
        """One forward pass over [texts, tokens]. Its results hold the texts' rows end to end."""
        inputs["logits_to_keep"] = max(num_logits, 1)
        inputs = {name: value for name, value in inputs.items() if name in self._accepts}
        inputs |= {"input_ids": self.ops.upload(tokens), "use_cache": True, "output_hidden_states": bool(layer_ids)}
        before_norm: list[Any] = []  # transformers gives the last layer's output only after the final norm
        with ExitStack() as hooks:
            if self.num_layers in layer_ids:
                hooks.enter_context(self._last_layer.register_forward_hook(lambda *call: before_norm.append(call[-1])))
            output = self._call(kv_cache, inputs)
        logits = TorchLogits(output.logits[:, output.logits.shape[1] - num_logits :].flatten(0, 1), self.ops)
        if not layer_ids:
            return Pass(logits, None)
        given = output.hidden_states  # LongCat counts two layers for each hidden state that it gives
        by_layer = {layer_id: given[min(layer_id, len(given) - 1)] for layer_id in (*layer_ids, LAST)}
        for given in before_norm:
            by_layer[self.num_layers] = given[0] if isinstance(given, tuple) else given
        *hidden_states, last = (self._one_stream(by_layer[layer_id]) for layer_id in (*layer_ids, LAST))
        # The last stands in for a hidden state of another width, as in some OPT models.
        hidden_states = [each.to(last) if each.shape == last.shape else last for each in hidden_states]
        return Pass(logits, torch.stack(hidden_states, 2).flatten(0, 1))  # [texts * tokens, layers, width]

    def _call(self, kv_cache: Any, inputs: dict[str, Any]) -> Any:
        return self.source(**inputs, **{self._cache_name: kv_cache})

    def _one_stream(self, hidden_states: torch.Tensor) -> torch.Tensor:
        """Some models carry several residual streams side by side. Gemma 3n stacks its own before the texts."""
        if hidden_states.ndim == 3:
            return hidden_states
        return hidden_states.mean(0 if self.source.config.model_type.startswith("gemma3n") else 2)


class _Batch:
    """Prompts padded on the left, so that all rows end together."""

    def __init__(self, model: TransformersModel, prompts: Sequence[Sequence[int]], layer_ids: LayerIds) -> None:
        self._layer_ids = layer_ids
        self._model, self._kv_cache, self._rows = model, model.empty_cache(), list(range(len(prompts)))
        known = [list(prompt[:-1]) for prompt in prompts]
        width = max(1, *map(len, known))
        self._mask = model.ops.upload([[0] * (width - len(tokens)) + [1] * len(tokens) for tokens in known])
        padded = [[0] * (width - len(tokens)) + tokens for tokens in known]
        hidden_states = self._run(padded, 0).hidden_states.split(width)
        self.prompt_hidden_states = [
            row[width - len(tokens) :].cpu() for row, tokens in zip(hidden_states, known, strict=True)
        ]

    def step(self, rows: Sequence[int], tokens: Sequence[int]) -> Pass:
        if len(rows) < len(self._rows):
            kept = self._model.ops.upload([self._rows.index(row) for row in rows])
            self._kv_cache.reorder_cache(kept)
            self._mask, self._rows = self._mask[kept], list(rows)
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        return self._run([[token] for token in tokens], 1)

    def _run(self, tokens: list[list[int]], num_logits: int) -> Pass:
        places = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -len(tokens[0]) :]
        mask = self._mask if self._model.attends else self._mask[:, -len(tokens[0]) :]
        return self._model.run(
            tokens, self._kv_cache, self._layer_ids, num_logits, attention_mask=mask, position_ids=places
        )


class _OneByOne:
    """A batch with a KV cache and a pass for each text, for models that padding disturbs."""

    def __init__(self, model: TransformersModel, prompts: Sequence[Sequence[int]], layer_ids: LayerIds) -> None:
        self._ops, self._layer_ids = model.ops, layer_ids
        self._caches = [model.new_kv_cache(model.context) for _ in prompts]
        nothing = torch.empty(0, len(layer_ids), model.lm_head.shape[1], dtype=model.dtype, device="cpu")
        self.prompt_hidden_states = [
            kv_cache.prefill(prompt[:-1], layer_ids).hidden_states.cpu() if prompt[:-1] else nothing
            for kv_cache, prompt in zip(self._caches, prompts, strict=True)
        ]

    def step(self, rows: Sequence[int], tokens: Sequence[int]) -> Pass:
        passes = [
            self._caches[row].prefill([token], self._layer_ids, logits=True)
            for row, token in zip(rows, tokens, strict=True)
        ]
        logits = torch.from_numpy(np.concatenate([each.logits.on_host() for each in passes]))
        hidden_states = torch.cat([each.hidden_states for each in passes])
        return Pass(TorchLogits(logits.to(hidden_states.device), self._ops), hidden_states)
