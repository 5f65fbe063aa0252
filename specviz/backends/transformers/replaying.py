"""Recurrent models whose state is of their own making and cannot be rolled back: RWKV, xLSTM and MiniMax.

It is copied before any drafts. If one is rejected, the tokens that were kept run again from the copy.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from specviz.backends.base import KVCache, LayerIds, Pass
from specviz.backends.ops import Array
from specviz.backends.transformers.kv_cache import TransformersKVCache
from specviz.backends.transformers.model import TransformersModel


@dataclass
class _Own:
    """Holds whatever the model handed back last. We know nothing of its layers."""

    state: Any = None
    layers: tuple[()] = ()


class Replaying(TransformersModel):
    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self.supports_trees = False

    def empty_cache(self) -> _Own:
        return _Own()

    def new_kv_cache(self, capacity: int) -> KVCache:
        return _KVCache(self)

    def _call(self, kv_cache: _Own, inputs: dict[str, Any]) -> Any:
        output = super()._call(kv_cache.state, inputs)
        kv_cache.state = output[self._cache_name]
        return output


class _KVCache(TransformersKVCache):
    _before: _Own
    _pending: list[int]

    def _record(self) -> None:
        if not self._recording:
            self._before, self._pending, self._recording = copy.deepcopy(self._kv_cache), [], True

    def _forward(self, tokens: Sequence[int], attention_mask: Array, layer_ids: LayerIds, num_logits: int) -> Pass:
        if self._recording:
            self._pending += tokens
        return super()._forward(tokens, attention_mask, layer_ids, num_logits)

    def _keep(self, rows: Sequence[int], num_pending: int) -> None:
        if self._recording and len(rows) < num_pending:
            self._kv_cache = self._before
            if kept := self._pending[: len(rows)]:
                places = self._model.ops.upload([range(self.length, self.length + len(kept))])
                self._model.run([kept], self._kv_cache, (), 0, position_ids=places)
        self._recording = False
