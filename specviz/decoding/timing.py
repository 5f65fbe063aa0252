"""The two clocks: a stopwatch for a round's phases, and plain decoding run beside the rounds."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from specviz.decoding.round import plain_step
from specviz.decoding.rules import Rule
from specviz.decoding.text import Text
from specviz.models.base import Cache, Model
from specviz.trace import Divergence


@contextmanager
def collector_paused() -> Iterator[None]:
    """As in `timeit`. With torch imported, a full collection takes as long as dozens of passes, on either clock."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Stopwatch:
    def __init__(self, model: Model) -> None:
        self._model, self.laps, self._last = model, dict[str, float](), model.now()

    def lap(self, name: str) -> None:
        now = self._model.now()
        self.laps[name], self._last = now - self._last, now

    @property
    def total(self) -> float:
        return sum(self.laps.values())


@dataclass(frozen=True)
class PlainStretch:
    seconds: list[float]
    """One for each token."""
    matches: bool | None
    divergence: Divergence | None


class Baseline:
    """Plain decoding of the same text, on a cache and a sampler of its own.

    It really chooses each token, which is then compared. But it always goes on from the committed
    token, so that both clocks time the same text even after a near-tie has flipped.
    """

    def __init__(self, model: Model, text: Text, cache: Cache, rule: Rule, compare: bool) -> None:
        self._model, self._text, self._cache, self._rule, self._compare = model, text, cache, rule, compare

    def follow(self, committed: Sequence[int]) -> PlainStretch:
        seconds, divergence = [], None
        for token in committed:
            watch = Stopwatch(self._model)
            choice, logits = plain_step(self._text, self._cache, self._rule)
            self._text.append(token)
            watch.lap("plain")
            seconds.append(watch.total)
            if self._compare and choice.token != token and divergence is None:
                (row,) = logits.on_host()
                margin = float(row[choice.token] - row[token])
                divergence = Divergence(len(self._text.new_tokens) - 1, margin)
        return PlainStretch(seconds, divergence is None if self._compare else None, divergence)
