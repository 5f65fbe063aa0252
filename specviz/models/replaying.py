"""Recurrent models whose state is of their own making and cannot be rolled back: RWKV, xLSTM and MiniMax.

It is copied before any drafts. If one is rejected, the tokens that were kept run again from the copy.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from specviz.models.base import Cache, Pass, Taps
from specviz.models.ops import Array
from specviz.models.stock import Stock
from specviz.models.stock_cache import StockCache


@dataclass
class _Own:
    """Holds whatever the model handed back last. We know nothing of its layers."""

    state: Any = None
    layers: tuple[()] = ()


class Replaying(Stock):
    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self.branches = False

    def empty_cache(self) -> _Own:
        return _Own()

    def new_cache(self, capacity: int) -> Cache:
        return _Cache(self)

    def _call(self, cache: _Own, inputs: dict[str, Any]) -> Any:
        output = super()._call(cache.state, inputs)
        cache.state = output[self._cache_name]
        return output


class _Cache(StockCache):
    _before: _Own
    _pending: list[int]

    def _record(self) -> None:
        if not self._recording:
            self._before, self._pending, self._recording = copy.deepcopy(self._cache), [], True

    def _forward(self, tokens: Sequence[int], visible: Array, taps: Taps, num_logits: int) -> Pass:
        if self._recording:
            self._pending += tokens
        return super()._forward(tokens, visible, taps, num_logits)

    def _keep(self, rows: Sequence[int], num_pending: int) -> None:
        if self._recording and len(rows) < num_pending:
            self._cache = self._before
            if kept := self._pending[: len(rows)]:
                places = self._model.ops.upload([range(self.length, self.length + len(kept))])
                self._model.run([kept], self._cache, (), 0, position_ids=places)
        self._recording = False
