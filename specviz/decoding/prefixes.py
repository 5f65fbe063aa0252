"""Reading a prompt, and keeping those read lately, so that restarting a run at another draft length is quick."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Generator
from dataclasses import dataclass

from specviz.models.base import PROMPT_CHUNK, Cache, Logits, Model, Taps
from specviz.models.ops import Rows


@dataclass(frozen=True)
class Prefix:
    """Text that the model has read."""

    cache: Cache
    chunks: list[tuple[int, Rows]]
    """How many tokens each pass read, and their states."""
    logits: Logits
    """For the next token."""
    seconds: float


def read(model: Model, cache: Cache, tokens: list[int], taps: Taps) -> Generator[None, None, Prefix]:
    """Yield before each chunk."""
    chunks, seconds = [], 0.0
    if not cache.length:
        cache.expect(len(tokens))
    while tokens:
        yield
        started, size = model.now(), min(PROMPT_CHUNK, cache.reach)
        chunk, tokens = tokens[:size], tokens[size:]
        result = cache.read(chunk, taps, logits=not tokens)
        chunks.append((len(chunk), result.states))
        seconds += model.now() - started
    return Prefix(cache, chunks, result.logits, seconds)


class Prefixes:
    def __init__(self, max_bytes: float) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[tuple[Model, Taps, tuple[int, ...]], Prefix] = OrderedDict()

    def read(self, model: Model, capacity: int, prompt: list[int], taps: Taps) -> Generator[None, None, Prefix]:
        """The prompt in a cache of the caller's own."""
        key = (model, taps, tuple(prompt))
        if kept := self._entries.get(key):
            self._entries.move_to_end(key)
            return _copy(kept, capacity)
        prefix = yield from read(model, model.new_cache(capacity), prompt, taps)
        if model.cache_bytes(len(prompt)) <= self._max_bytes:
            self._entries[key] = _copy(prefix, len(prompt))
            while sum(owner.cache_bytes(len(tokens)) for owner, _, tokens in self._entries) > self._max_bytes:
                self._entries.popitem(last=False)
        return prefix

    def clear(self) -> None:
        self._entries.clear()


def _copy(prefix: Prefix, capacity: int) -> Prefix:
    return Prefix(prefix.cache.copy(capacity), prefix.chunks, prefix.logits, prefix.seconds)
