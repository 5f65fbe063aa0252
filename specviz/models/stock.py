"""Any causal language model on any device, through transformers' own forward."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from specviz.models.base import LAST, Batch, Cache, Model, Pass, Taps
from specviz.models.ops import Array
from specviz.models.torch_logits import TorchLogits
from specviz.models.torch_ops import TorchOps


def cut_layers(source: Any, count: int) -> Any:
    """A transformers model that shares the weights of `source`, but runs only its first layers."""
    shared = {id(tensor): tensor for tensor in (*source.parameters(), *source.buffers())}
    shallow = copy.deepcopy(source, shared)
    config = shallow.config.get_text_config(decoder=True)
    for module in shallow.modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == config.num_hidden_layers:
            del module[count:]
            break
    config.num_hidden_layers = min(count, config.num_hidden_layers)
    if "layer_types" in vars(config) and config.layer_types:
        config.layer_types = config.layer_types[:count]
    return shallow


class Stock(Model):
    backend = "transformers"
    ops: TorchOps

    def __init__(self, source: Any) -> None:
        self.source = source
        config = source.config.get_text_config(decoder=True)
        super().__init__(config, source.dtype.itemsize)
        self.device, self.dtype, self.ops = source.device, source.dtype, TorchOps(source.device)
        self.embedding = source.get_input_embeddings().weight.detach()
        self.unembedding = source.get_output_embeddings().weight.detach()
        self._accepts = set(inspect.signature(source.forward).parameters)
        # A tree needs our own mask, which would override a sliding window, and keys that can be moved.
        plain_layers = all(type(layer) is DynamicLayer for layer in self.empty_cache().layers)
        local = "local" in getattr(config, "attention_layers", ())
        self.branches = plain_layers and not local and "position_ids" in self._accepts

    def empty_cache(self) -> Any:
        with torch.device(self.device):
            return DynamicCache(config=self.source.config)

    def new_cache(self, capacity: int) -> Cache:
        cache = self.empty_cache()
        cache.activate_past_recording()  # lets sliding-window layers roll back
        return _Cache(self, cache)

    def new_batch(self, prompts: Sequence[Sequence[int]], max_new_tokens: int, taps: Taps) -> Batch:
        return _Batch(self, prompts, taps)

    def first_layers(self, count: int) -> Model:
        shallow = Stock(cut_layers(self.source, count))
        shallow.branches = self.branches
        return shallow

    def now(self) -> float:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)
        return super().now()

    @torch.no_grad()
    def run(self, tokens: Any, cache: Any, taps: Taps, num_logits: int, **inputs: Any) -> Pass:
        """For [texts, tokens]. The pass lays the texts' rows end to end."""
        inputs["logits_to_keep"] = max(num_logits, 1)
        inputs["cache" if "cache" in self._accepts else "past_key_values"] = cache
        inputs = {name: value for name, value in inputs.items() if name in self._accepts}
        output = self.source(
            input_ids=self.ops.upload(tokens), use_cache=True, output_hidden_states=bool(taps), **inputs
        )
        logits = TorchLogits(output.logits[:, output.logits.shape[1] - num_logits :].flatten(0, 1), self.ops)
        if not taps:
            return Pass(logits, None)
        last = output.hidden_states[LAST]  # it stands in for a state of another width, as in some OPT models
        states = [state.to(last) if state.shape == last.shape else last for state in output.hidden_states]
        return Pass(logits, torch.stack([states[tap] for tap in taps], 2).flatten(0, 1))


class _Cache(Cache):
    def __init__(self, model: Stock, cache: Any) -> None:
        super().__init__()
        self._model, self._cache = model, cache

    def copy(self, capacity: int) -> Cache:
        other = _Cache(self._model, copy.deepcopy(self._cache))
        other.length = self.length
        return other

    def _forward(self, tokens: Sequence[int], visible: Array, taps: Taps, num_logits: int) -> Pass:
        model, depths = self._model, visible.sum(1)
        inputs = {"position_ids": model.ops.upload((self.length + depths - 1)[None])}
        if depths[-1] < visible.shape[1]:  # the last token does not see all the others: a tree
            hidden = model.ops.upload(np.pad(~visible, ((0, 0), (self.length, 0))))
            mask = torch.zeros_like(hidden, dtype=model.dtype).masked_fill(hidden, torch.finfo(model.dtype).min)
            inputs["attention_mask"] = mask[None, None]
        return model.run([list(tokens)], self._cache, taps, num_logits, **inputs)

    def _keep(self, rows: Sequence[int], num_pending: int) -> None:
        if list(rows) != list(range(len(rows))):
            sources, targets = self._model.ops.upload(rows) + self.length, slice(self.length, self.length + len(rows))
            for layer in self._cache.layers:
                layer.keys[:, :, targets] = layer.keys[:, :, sources]
                layer.values[:, :, targets] = layer.values[:, :, sources]
        self._cache.crop(len(rows) - num_pending)


class _Batch:
    """Prompts padded on the left, so that all rows end together."""

    def __init__(self, model: Stock, prompts: Sequence[Sequence[int]], taps: Taps) -> None:
        self._taps = taps
        self._model, self._cache, self._rows = model, model.empty_cache(), list(range(len(prompts)))
        known = [list(prompt[:-1]) for prompt in prompts]
        width = max(1, *map(len, known))
        self._mask = model.ops.upload([[0] * (width - len(tokens)) + [1] * len(tokens) for tokens in known])
        states = self._run([[0] * (width - len(tokens)) + tokens for tokens in known], 0).states.split(width)
        self.prompt_states = [row[width - len(tokens) :].cpu() for row, tokens in zip(states, known, strict=True)]

    def step(self, rows: Sequence[int], tokens: Sequence[int]) -> Pass:
        if len(rows) < len(self._rows):
            kept = self._model.ops.upload([self._rows.index(row) for row in rows])
            self._cache.batch_select_indices(kept)
            self._mask, self._rows = self._mask[kept], list(rows)
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        return self._run([[token] for token in tokens], 1)

    def _run(self, tokens: list[list[int]], num_logits: int) -> Pass:
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -len(tokens[0]) :]
        return self._model.run(
            tokens, self._cache, self._taps, num_logits, attention_mask=self._mask, position_ids=positions
        )
