"""The two clocks: a stopwatch for a round's phases, and plain decoding run beside the rounds."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from specviz.backends.base import KVCache, Logits, Model
from specviz.decoding.graph.speculation import GraphSpeculation
from specviz.decoding.round import plain_step
from specviz.decoding.rules import Choice, rule_for
from specviz.decoding.text import Text
from specviz.inputs.settings import Settings
from specviz.loading.setup import LoadedModel
from specviz.system import collector
from specviz.traces.trace import Divergence

_ONE_AT_A_TIME = threading.RLock()
"""Held during timed work. It is reentrant, because a user's drafter may itself call an engine."""


@contextmanager
def undisturbed() -> Iterator[None]:
    """For timed work: no other thread's step runs beside it, and, as in `timeit`, the garbage collector rests.

    With torch imported, a full collection takes as long as dozens of passes.
    """
    with _ONE_AT_A_TIME, collector.paused():
        yield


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
    """The time of each token's plain step."""
    matches: bool | None
    divergence: Divergence | None


class Baseline:
    """Plain decoding of the same text, on a KV cache and a sampler of its own.

    It really chooses each token, which is then compared. But it always goes on from the committed
    token, so that both clocks time the same text even after a near-tie has flipped.
    """

    def __init__(self, target: LoadedModel, text: Text, kv_cache: KVCache, settings: Settings, graphs: bool) -> None:
        """With `graphs` each token is one replay, as each round then is."""
        self._model, self._text, self._compare = target.model, text.copy(), settings.repeats_plain_text
        sampler, kv_cache = target.sampler(settings, len(text.prompt)), kv_cache.copy(text.capacity)
        self._step: Callable[[Text], tuple[Choice, Logits]]
        if graphs:
            plain = GraphSpeculation(target.model, None, sampler)
            plain.attach(text, kv_cache)
            self._step = plain.plain_step
        else:
            self._step = partial(plain_step, kv_cache=kv_cache, rule=rule_for(sampler, len(text.tokens)))

    def follow(self, committed: Sequence[int]) -> PlainStretch:
        seconds, divergence = [], None
        for token in committed:
            watch = Stopwatch(self._model)
            choice, logits = self._step(self._text)
            self._text.append(token)
            watch.lap("plain")
            seconds.append(watch.total)
            if self._compare and choice.token != token and divergence is None:
                (row,) = logits.on_host()
                margin = float(row[choice.token] - row[token])
                divergence = Divergence(len(self._text.new_tokens) - 1, margin)
        return PlainStretch(seconds, divergence is None if self._compare else None, divergence)
