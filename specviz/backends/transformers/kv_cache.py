"""transformers' KV cache behind our interface, with what some kinds of layer need in order to stay exact."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import numpy as np
import torch

from specviz.backends.base import PROMPT_CHUNK, KVCache, LayerIds, Logits, Pass
from specviz.backends.ops import Array
from specviz.backends.torch_ops import TorchOps


class CachedModel(Protocol):
    """What a KV cache needs of `TransformersModel`."""

    source: Any
    ops: TorchOps
    dtype: torch.dtype
    context: int
    num_cache_layers: int | None

    def empty_cache(self) -> Any: ...

    def run(self, tokens: Any, kv_cache: Any, layer_ids: LayerIds, num_logits: int, **inputs: Any) -> Pass: ...


class TransformersKVCache(KVCache):
    """A sliding window or a recurrent layer forgets as it goes, so while tokens are pending it must record its past.

    A recurrent layer then takes them one by one and keeps its state after each. Known text is spared that.
    """

    def __init__(self, model: CachedModel) -> None:
        super().__init__()
        self._model, self._kv_cache, self._recording = model, model.empty_cache(), False

    def forward(self, tokens: Sequence[int], parents: Sequence[int] | None = None, layer_ids: LayerIds = ()) -> Pass:
        self._record()
        return super().forward(tokens, parents, layer_ids)

    def step(self, token: int) -> Logits:
        return self.prefill([token], logits=True).logits

    def copy(self, capacity: int) -> KVCache:
        return copy.deepcopy(self, {id(self._model): self._model})

    @property
    def _layers(self) -> list[Any]:
        """The layers in use. A model that exits early still has the whole model's KV cache."""
        return self._kv_cache.layers[: self._model.num_cache_layers]

    def _record(self) -> None:
        if not self._recording:
            self._kv_cache.activate_past_recording(recurrent_states_to_keep=self._model.context)
            self._recording = True

    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass:
        model, depths = self._model, attention_mask.sum(1)
        inputs = {"position_ids": model.ops.upload((self.length + depths - 1)[None])}
        if depths[-1] < attention_mask.shape[1]:  # the last token does not see all the others: a tree
            masked = model.ops.upload(np.pad(~attention_mask, ((0, 0), (self.length, 0))))
            mask = torch.zeros_like(masked, dtype=model.dtype).masked_fill(masked, torch.finfo(model.dtype).min)
            inputs["attention_mask"] = mask[None, None]
        return model.run([list(tokens)], self._kv_cache, layer_ids, num_logits, **inputs)

    def _keep(self, rows: Sequence[int], num_pending: int) -> None:
        if not self._recording:
            return
        if list(rows) != list(range(len(rows))):
            sources, targets = self._model.ops.upload(rows) + self.length, slice(self.length, self.length + len(rows))
            for layer in (layer for layer in self._layers if layer.is_initialized):  # text skips cross-attention
                layer.keys[:, :, targets] = layer.keys[:, :, sources]
                layer.values[:, :, targets] = layer.values[:, :, sources]
        for layer in self._layers:
            layer.crop(len(rows) - num_pending)
            layer.record_past = False
        self._recording = False


class MambaKVCache(TransformersKVCache):
    """For the first Mamba's layers, whose scan over many tokens always starts from an empty state.

    So all text but the first is recorded too, which makes them step through it. That works in place, and spoils
    the record of the state that it started from.
    """

    @property
    def max_advance(self) -> int:
        return 32 if self.length else super().max_advance  # the record holds a state for each token

    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass:
        if len(tokens) == 1 or not self.length:
            return super()._forward(tokens, attention_mask, layer_ids, num_logits)
        self._record()
        layers = [layer for layer in self._layers if hasattr(layer, "recurrent_states")]
        before = [layer.recurrent_states[0].clone() for layer in layers]
        result = super()._forward(tokens, attention_mask, layer_ids, num_logits)
        for layer, state in zip(layers, before, strict=True):
            layer.recurrent_states_history[0][-len(tokens)] = state
        return result


class LongRopeKVCache(TransformersKVCache):
    """LongRoPE has short and long frequencies, and picks one set for a whole pass by the furthest position in it.

    So no pass may straddle the switch. As in transformers' `generate`, a prompt that goes past it is long from its
    first token, and the Phi models read their text again, long, when they come to it.
    """

    def __init__(self, model: CachedModel, switch: int) -> None:
        super().__init__(model)
        config, self._switch, self._long = model.source.config, switch, False
        self._rereads = config.model_type.startswith("phi") and hasattr(config, "original_max_position_embeddings")
        self._tokens: list[int] = []
        """The committed tokens, then the pending ones."""

    @property
    def max_advance(self) -> int:
        return super().max_advance if self._long or self.length >= self._switch else self._switch - self.length

    def expect(self, prompt_length: int) -> None:
        self._long = prompt_length > self._switch

    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass:
        arrives = self.length + attention_mask.sum(1).max() > self._switch and len(self._tokens) == self.length
        if arrives and self._rereads and not self._long:
            self._reread()
        self._tokens += tokens
        with self._frequencies():
            return super()._forward(tokens, attention_mask, layer_ids, num_logits)

    def _keep(self, rows: Sequence[int], num_pending: int) -> None:
        self._tokens[self.length :] = [self._tokens[self.length + row] for row in rows]
        super()._keep(rows, num_pending)

    def _reread(self) -> None:
        again = LongRopeKVCache(self._model, self._switch)
        again._long = True
        for start in range(0, self.length, PROMPT_CHUNK):
            again.prefill(self._tokens[start : start + PROMPT_CHUNK])
        if self._recording:
            again._record()
        self._kv_cache, self._long = again._kv_cache, True

    @contextmanager
    def _frequencies(self) -> Iterator[None]:
        """A long text's early passes get the long ones by showing the rotary embedding one more, far, position."""

        def long(rotary: Any, args: Any, options: Any, _: Any) -> Any:
            inputs = inspect.signature(rotary.forward).bind(*args, **options).arguments
            inputs["position_ids"] = torch.nn.functional.pad(inputs["position_ids"], (0, 1), value=self._switch)
            return tuple(table[..., :-1, :] for table in rotary.forward(**inputs))

        with ExitStack() as hooks:
            for module in self._model.source.modules() if self._long and self.length < self._switch else ():
                if hasattr(module, "rope_type"):
                    hooks.enter_context(module.register_forward_hook(long, with_kwargs=True))
            yield
